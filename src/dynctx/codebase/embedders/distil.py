"""A static table made once from a transformer, by model2vec's method: each token alone, PCA, and Zipf weights."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from filelock import FileLock
from safetensors.numpy import save_file

from dynctx.config.paths import home, private_folder
from dynctx.errors import DynctxError

_WIDTH = 256
_BATCH = 512
_SMOOTHING = 1e-4


def distilled(model: str, *, fetch: bool) -> Path:
    """Return the folder of the table distilled from `model`. Make it first if it is missing and `fetch` is set."""
    folder = home() / "cache" / "models" / f"distilled-{xxhash.xxh3_64_hexdigest(model.encode())}"
    if not folder.exists():
        if not fetch:
            raise DynctxError("it has not been distilled yet")
        with FileLock(private_folder(folder.parent) / "lock", mode=0o600):
            if not folder.exists():
                with suppress(FileNotFoundError), tempfile.TemporaryDirectory(dir=folder.parent) as draft:
                    _distil(model, private_folder(Path(draft, "model")))
                    Path(draft, "model").rename(folder)
    return folder


def _distil(model: str, folder: Path) -> None:
    """Write a static model into `folder`."""
    from dynctx.codebase.embedders.onnx import Transformer

    transformer = Transformer(model, fetch=True)
    sample = transformer.tokenizer.encode("a")
    count = transformer.tokenizer.get_vocab_size()
    tokens = np.tile(sample.ids, (count, 1))  # Each token goes between the model's own special tokens.
    tokens[:, sample.special_tokens_mask.index(0)] = np.arange(count)
    table = np.concatenate(
        [transformer.pooled(some, np.ones_like(some)) for some in np.array_split(tokens, count // _BATCH + 1)]
    )
    table -= table.mean(axis=0)
    axes = np.linalg.eigh(table.T.astype(np.float64) @ table)[1][:, ::-1][:, :_WIDTH]
    # An eigenvector's sign is arbitrary. Fixing it gives the same table everywhere.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
    share = 1 / np.arange(2, count + 2)  # A vocabulary is in order of frequency.
    weights = _SMOOTHING / (_SMOOTHING + share / share.sum())
    save_file({"embeddings": (table @ axes * weights[:, None]).astype(np.float32)}, folder / "model.safetensors")
    transformer.tokenizer.no_padding()
    transformer.tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps({"model_type": "model2vec", "normalize": True, "base": model}))
