"""A transformer in ONNX, on the CPU, with its token vectors averaged."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dynctx.codebase.embedders.base import Vectors, in_batches
from dynctx.codebase.embedders.files import fingerprint, model_file
from dynctx.errors import DynctxError

_MOST_TOKENS = 256
_BATCH = 8


class Transformer:
    """An embedder that runs an ONNX model."""

    is_quick = False

    def __init__(self, model: str, *, fetch: bool) -> None:
        files = (
            model_file(model, "onnx/model.onnx", "model.onnx", fetch=fetch),
            model_file(model, "tokenizer.json", fetch=fetch),
        )
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(str(files[0]), providers=["CPUExecutionProvider"])
            self.tokenizer = Tokenizer.from_file(str(files[1]))
        except Exception as error:  # Both libraries raise plain exceptions.
            raise DynctxError(f"it is no ONNX model ({error!r})") from error
        self.tokenizer.enable_truncation(_MOST_TOKENS)
        self.tokenizer.enable_padding()
        self._document_prefix = ""
        self._query_prefix = ""
        if "e5-" in model.lower():  # These models were trained with prefixes.
            self._document_prefix = "passage: "
            self._query_prefix = "query: "
        self.identity = f"onnx-{fingerprint(*files)}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        prefix = self._query_prefix if query else self._document_prefix
        return in_batches([prefix + text for text in texts], _BATCH, self._embed_batch)

    def _embed_batch(self, texts: list[str]) -> Vectors:
        batch = self.tokenizer.encode_batch(texts)
        return self.pooled(np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch]))

    def pooled(self, tokens: NDArray[np.int64], mask: NDArray[np.int64]) -> Vectors:
        """Run the model on a batch of token sequences, and return one vector for each."""
        given = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
        output = self._session.run(None, {each.name: given[each.name] for each in self._session.get_inputs()})[0]
        if output.ndim == 3:
            output = (output * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
        return np.asarray(output, np.float32)
