"""The ranking's weights on the disk: those that we ship, and a project's own."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from dynctx.codebase.search.fit import Weights
from dynctx.codebase.search.query import KINDS
from dynctx.codebase.search.signals import SIGNALS
from dynctx.config.paths import private_folder, project_folder
from dynctx.errors import DynctxError
from dynctx.store.atomic import write_atomically

VERSION = 1
_SUCCESSORS = {"file": "wide_file", "title_file": "title_wide_file"}
"""Signals that stored files may name, and those that have taken their places. Other unknown names are passed over."""


@cache
def shipped() -> Weights:
    """Return the weights that come with dynctx."""
    return _read(Path(__file__).with_name("weights.json"), {kind: np.zeros(len(SIGNALS)) for kind in KINDS})


def project_file(root: Path) -> Path:
    return project_folder(root) / "ranking.json"


def for_project(root: Path) -> Weights:
    """Return the project's own fitted weights if it has any, and otherwise the shipped ones."""
    return _read(file, shipped()) if (file := project_file(root)).exists() else shipped()


def save(weights: Weights, file: Path) -> None:
    named = {kind: dict(zip(SIGNALS, weights[kind].round(3).tolist(), strict=True)) for kind in KINDS}
    private_folder(file.parent)
    write_atomically(file, json.dumps({"version": VERSION, "weights": named}, indent=2).encode() + b"\n")


def _read(file: Path, defaults: Weights) -> Weights:
    """Read a weights file. A signal that the file lacks gets its default."""
    try:
        stored = json.loads(file.read_text("utf-8-sig"))
        if stored["version"] != VERSION:
            raise DynctxError(f"{file} has version {stored['version']!r}, and this dynctx reads version {VERSION}.")
        weights = {}
        for kind in KINDS:
            named = stored["weights"][kind]
            named = {new: named[old] for old, new in _SUCCESSORS.items() if old in named} | named
            values = [named.get(signal, default) for signal, default in zip(SIGNALS, defaults[kind], strict=True)]
            weights[kind] = np.array(values, float)
        return weights
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DynctxError(f"{file} is damaged. Delete it, or run `dynctx fit --forget`.") from error
