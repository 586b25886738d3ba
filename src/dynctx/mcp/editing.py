"""Adding a server to a configuration file and taking one out, and the presets that `dynctx mcp add` knows."""

import json
from pathlib import Path
from typing import Any

from dynctx.config.files import read_text
from dynctx.config.paths import private_folder
from dynctx.errors import DynctxError
from dynctx.mcp.config import read_document, server_tables
from dynctx.store.atomic import write_atomically
from dynctx.store.bundled import bundled_folder


def presets() -> dict[str, dict[str, Any]]:
    """Return the bundled presets by name. Each has a `description` and the `server` entry."""
    return {file.stem: json.loads(file.read_bytes()) for file in sorted(bundled_folder("mcp_specs").glob("*.json"))}


def add_server(file: Path, name: str, written: dict[str, Any], *, private: bool) -> None:
    """Add an entry to `file`. With `private`, a new file is readable by its owner only."""
    document = _rewritable(file)
    tables = server_tables(document) or [document.setdefault("mcpServers", {})]
    if any(name in table for table in tables):
        raise DynctxError(f"{file} already has {name!r}. Remove it first, or choose another name.")
    tables[0][name] = written
    private_folder(file.parent)
    _save(file, document, 0o600 if private else 0o666)


def remove_server(file: Path, name: str) -> None:
    document = _rewritable(file)
    for table in server_tables(document):
        table.pop(name, None)
    _save(file, document, 0o600)


def _rewritable(file: Path) -> dict[str, Any]:
    """Read `file`, and raise if writing it back as plain JSON would lose something."""
    document = read_document(file)
    text = read_text(file).strip() if file.exists() else ""
    try:
        json.loads(text or "{}")
    except ValueError as error:
        raise DynctxError(f"{file} has comments or syntax that rewriting it would lose. Edit it by hand.") from error
    return document


def _save(file: Path, document: dict[str, Any], mode: int) -> None:
    write_atomically(file.resolve(), f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode(), mode)
