"""A model's files, from a folder or from the Hugging Face hub."""

import os
from contextlib import suppress
from pathlib import Path

import xxhash

from dynctx.errors import DynctxError

_READ_BYTES = 1 << 22


def model_file(model: str, *names: str, fetch: bool) -> Path:
    """Return the first of `names` that the model has. The hub is asked only for what is not in its cache."""
    if (folder := Path(model).expanduser()).is_dir() or model.startswith(("/", ".", "~")):
        if found := next((folder / name for name in names if (folder / name).is_file()), None):
            return found
        raise DynctxError(f"{folder} has no {names[0]}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download

    reason = "it has not been downloaded"
    for cached in [True, False] if fetch else [True]:
        for name in names:
            try:
                return Path(hf_hub_download(model, name, local_files_only=cached))
            except Exception as error:  # The hub's client raises many kinds.
                cause = " ".join(str(error.__cause__ or error).split())[:120]
                if not cached:
                    reason = f"not to be had from the hub ({cause})"
    raise DynctxError(reason)


def kind_of(model: str, *, fetch: bool) -> str:
    """Return "static" or "onnx", going by the model's files."""
    with suppress(DynctxError):
        if "model2vec" in model_file(model, "config.json", fetch=fetch).read_text().lower():
            return "static"
    with suppress(DynctxError):
        model_file(model, "onnx/model.onnx", "model.onnx", fetch=fetch)
        return "onnx"
    return "static"


def fingerprint(*files: Path) -> str:
    """Return a hash of the files' contents."""
    checksum = xxhash.xxh3_64()
    for file in files:
        with file.open("rb") as stream:
            while piece := stream.read(_READ_BYTES):
                checksum.update(piece)
    return checksum.hexdigest()
