"""What an embedder is."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    """Turns texts into vectors."""

    identity: str
    """An identifier that is the same wherever the embedder gives the same vectors."""
    is_quick: bool
    """Whether it is cheap on one core, so that it can run in each worker, and on an edited file before a search."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Return one row for each text, of length 1 or all zeros. Set `query` for a question, as against a document."""


def normalised(vectors: NDArray[np.floating]) -> Vectors:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    result: Vectors = (vectors / lengths).astype(np.float32)
    return result


def in_batches(texts: Sequence[str], size: int, embed: Callable[[list[str]], Vectors]) -> Vectors:
    """Return the normalised vectors of `texts`. Those of like length are embedded together, to spare padding."""
    order = np.argsort([len(text) for text in texts], kind="stable")
    batches = ([texts[at] for at in order[start : start + size]] for start in range(0, len(order), size))
    return normalised(np.concatenate([embed(batch) for batch in batches])[np.argsort(order)])
