"""What an embedder is."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    identity: str
    """The same wherever it gives the same vectors."""
    is_quick: bool
    """Cheap on one core, so that it can run in each worker, and for an edited file before a search."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Rows of length 1, or of zeros."""


def normalised(vectors: NDArray[np.floating]) -> Vectors:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    result: Vectors = (vectors / lengths).astype(np.float32)
    return result
