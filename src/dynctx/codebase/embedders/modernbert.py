"""A ModernBERT embedder, run with NumPy, since Granite's has no ONNX file and PyTorch is too large to depend on."""

import json
from collections.abc import Sequence

import ml_dtypes  # noqa: F401  It teaches NumPy the bfloat16 that the weights are stored in.
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from dynctx.codebase.embedders.base import Vectors, in_batches
from dynctx.codebase.embedders.files import fingerprint, model_file
from dynctx.errors import DynctxError

_MOST_TOKENS = 128
_BATCH = 8
_TOKEN_TABLE = "embeddings.tok_embeddings.weight"
_UNSEEN = np.float32(-60)
"""The least attention score. Its exponential is nothing beside 1, and yet no slow denormal number."""


class ModernBert:
    """An embedder whose vector for a text is the model's output for its first token."""

    is_quick = False

    def __init__(self, model: str, *, fetch: bool) -> None:
        names = ("config.json", "tokenizer.json", "model.safetensors")
        config, tokenizer, weights = (model_file(model, name, fetch=fetch) for name in names)
        try:
            self._config = json.loads(config.read_bytes())
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            stored = load_file(weights)
            self._table = stored.pop(_TOKEN_TABLE)
        except Exception as error:  # Both libraries raise plain exceptions.
            raise DynctxError(f"it is no ModernBERT model ({error!r})") from error
        self._weights = {name.removesuffix(".weight"): each.astype(np.float32) for name, each in stored.items()}
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._tokenizer.enable_padding()
        self.identity = f"modernbert-{fingerprint(tokenizer, weights)}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        return in_batches(texts, 1 if query else _BATCH, self._embed_batch)

    def _embed_batch(self, texts: list[str]) -> Vectors:
        batch = self._tokenizer.encode_batch(texts)
        return self._run(
            np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch], bool)
        )

    def _run(self, tokens: NDArray[np.int64], is_real: NDArray[np.bool]) -> Vectors:
        """Run the layers on a batch. `state` has a row for each token of each text."""
        state = self._norm(self._table[tokens.ravel()].astype(np.float32), "embeddings.norm")
        for number in range(self._config["num_hidden_layers"]):
            layer = f"layers.{number}"
            given = self._norm(state, f"{layer}.attn_norm") if number else state
            is_global = number % self._config["global_attn_every_n_layers"] == 0
            attended = self._attend(self._linear(given, f"{layer}.attn.Wqkv"), is_real, is_global=is_global)
            state += self._linear(attended, f"{layer}.attn.Wo")
            inner, gate = np.hsplit(self._linear(self._norm(state, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi"), 2)
            state += self._linear(_gelu(inner) * gate, f"{layer}.mlp.Wo")
        return self._norm(state[:: tokens.shape[1]], "final_norm")

    def _attend(self, projected: Vectors, is_real: NDArray[np.bool], *, is_global: bool) -> Vectors:
        """Apply attention with rotary positions. Unless `is_global`, a token sees only its neighbours."""
        texts, length = is_real.shape
        heads = projected.reshape(texts, length, 3, self._config["num_attention_heads"], -1).transpose(2, 0, 3, 1, 4)
        queries, keys = _rotated(heads[:2], self._config["global_rope_theta" if is_global else "local_rope_theta"])
        places = np.arange(length)
        reach = length if is_global else self._config["local_attention"] // 2
        is_seen = is_real[:, None, None, :] & (abs(places[:, None] - places) <= reach)
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.swapaxes(-1, -2)
        scores += np.where(is_seen, np.float32(0), np.float32(-1e4))
        scores -= scores.max(axis=-1, keepdims=True)
        shares = np.exp(np.maximum(scores, _UNSEEN, out=scores), out=scores)
        mixed: Vectors = shares @ heads[2] / shares.sum(axis=-1, keepdims=True)
        return mixed.transpose(0, 2, 1, 3).reshape(texts * length, -1)

    def _linear(self, rows: Vectors, name: str) -> Vectors:
        result: Vectors = rows @ self._weights[name].T
        return result

    def _norm(self, rows: Vectors, name: str) -> Vectors:
        centred = rows - rows.mean(axis=-1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + self._config["norm_eps"])
        result: Vectors = centred / spread * self._weights[name]
        return result


def _rotated(heads: Vectors, theta: float) -> Vectors:
    """Turn each pair of a head's dimensions by an angle that grows with the token's position."""
    first, second = np.split(heads, 2, axis=-1)
    length, pairs = first.shape[-2:]
    angles = (np.arange(length)[:, None] / theta ** (np.arange(pairs) / pairs)).astype(np.float32)
    cos = np.cos(angles)
    sin = np.sin(angles)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _gelu(values: Vectors) -> Vectors:
    """Return the usual tanh approximation of GELU."""
    result: Vectors = 0.5 * values * (1 + np.tanh(values * (0.7978846 + 0.0356774 * values * values)))
    return result
