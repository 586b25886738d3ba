"""A table with a vector for each token, in model2vec's format. A text's vector is its distinct tokens' sum."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from dynctx.codebase.embedders.base import Vectors, normalised
from dynctx.codebase.embedders.files import fingerprint, model_file
from dynctx.errors import DynctxError
from dynctx.workspace.text import runs

_WORD = re.compile(r"[^\W\d_]{2,40}")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WHOLE_WORD = re.compile("[Ġ▁]?([a-z]{3,})")  # Some vocabularies mark the start of a word.
_MOST_REMEMBERED = 300_000


class Static:
    """An embedder that looks tokens up in a table."""

    is_quick = True

    def __init__(self, model: str, *, fetch: bool) -> None:
        files = [model_file(model, name, fetch=fetch) for name in ("model.safetensors", "tokenizer.json")]
        try:
            tensors = load_file(files[0])
            self._tokenizer = Tokenizer.from_file(str(files[1]))
            table = tensors["embeddings" if "embeddings" in tensors else "embedding.weight"].astype(np.float32)
        except Exception as error:  # Both libraries raise plain exceptions.
            raise DynctxError(f"it is no static model ({error!r})") from error
        if "mapping" in tensors:
            table = table[tensors["mapping"]]
        if "weights" in tensors:
            table = table * tensors["weights"][:, None].astype(np.float32)
        self._table = table
        unknown = self._tokenizer.token_to_id(getattr(self._tokenizer.model, "unk_token", None) or "")
        if unknown is not None:
            self._table[unknown] = 0
        self._tokenizer.no_padding()
        self._tokens: dict[bytes, list[int]] = {}
        self.identity = f"static-{fingerprint(*files)}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Return the texts' vectors. Each word is tokenised only once, which saves most of the tokeniser's time."""
        words = [set(runs(text)) for text in texts]
        if len(self._tokens) >= _MOST_REMEMBERED:
            self._tokens = {}
        known = self._tokens
        new = list(set().union(*words).difference(known))
        split_words = [_CAMEL_CASE_BOUNDARY.sub(" ", " ".join(_WORD.findall(word.decode()))) for word in new]
        encoded = self._tokenizer.encode_batch_fast(split_words, add_special_tokens=False)
        known.update((word, each.ids) for word, each in zip(new, encoded, strict=True))
        vectors = np.zeros((len(texts), self._table.shape[1]), np.float32)
        for vector, text_words in zip(vectors, words, strict=True):
            tokens = np.fromiter(set(chain.from_iterable(map(known.__getitem__, text_words))), np.intp)
            tokens.sort()  # So that a sum repeats exactly.
            np.add.reduce(self._table.take(tokens, axis=0), out=vector)
        return normalised(vectors)

    def neighbours(self, words: Sequence[str], count: int) -> dict[str, list[tuple[str, float]]]:
        """Return the `count` whole words of the vocabulary that are nearest to each of `words`, the nearest first."""
        known, table = self._whole_words
        found = {}
        for word, similarities in zip(words, self.embed(words) @ table.T, strict=True):
            best = np.argpartition(-similarities, count)[:count] if len(known) > count else range(len(known))
            found[word] = sorted(((known[at], float(similarities[at])) for at in best), key=lambda each: -each[1])
        return found

    @cached_property
    def _whole_words(self) -> tuple[list[str], Vectors]:
        """The tokens that are words, and their vectors."""
        vocabulary = sorted(self._tokenizer.get_vocab().items())
        whole = {found[1]: number for token, number in vocabulary if (found := _WHOLE_WORD.fullmatch(token))}
        return list(whole), normalised(self._table[list(whole.values())])
