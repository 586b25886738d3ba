"""Finding the AGENTS.md and CLAUDE.md files that govern a path."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.workspace.text import decode, require_text

_NAMES = ("agents.md", "claude.md")
_IMPORT = re.compile(r"^@(\S+)[ \t]*$", re.MULTILINE)
_MAX_IMPORT_DEPTH = 10

_Conceals = Callable[[Path], bool]


@dataclass(frozen=True)
class Instructions:
    """The text of one instruction file, or the reason why it could not be loaded."""

    path: Path
    text: str = ""
    cut: bool = False
    """Whether the text was cut short."""
    problem: str | None = None
    """Why the file could not be loaded."""


def folders_down_to(folder: Path, top: Path) -> list[Path]:
    """Return the folders from `top` down to `folder`, or none if `folder` is outside `top`."""
    return [step for step in (*reversed(folder.parents), folder) if step.is_relative_to(top)]


def instructions_in(folder: Path, within: Path, conceals: _Conceals, most_chars: int) -> list[Instructions]:
    """Load a folder's instruction files and those that they import by a line `@path`. Each text appears once.

    Links and imports that lead outside `within` are not followed: a cloned repository must not be able
    to send the user's other files to the provider.
    """
    files: list[Path] = []
    with suppress(OSError):
        files = sorted((p for p in folder.iterdir() if p.name.lower() in _NAMES), key=lambda p: p.name.lower())
    found: dict[str, Instructions] = {}
    visited: set[Path] = set()
    for file in files:
        for item in _load(file, within, conceals, most_chars, visited):
            found.setdefault(item.problem or item.text, item)
    return [item for key, item in found.items() if key]


def _load(
    file: Path, within: Path, conceals: _Conceals, most_chars: int, visited: set[Path], depth: int = 0
) -> Iterator[Instructions]:
    """Yield the instructions of `file`, then those of the files that it imports."""
    if not os.path.exists(file) or (target := file.resolve()) in visited:  # noqa: PTH110
        return
    visited.add(target)
    try:
        if not target.is_relative_to(within):
            raise DynctxError(f"{file} leads outside the project.")
        if conceals(target):
            raise DynctxError(f"{file} is hidden by an ignore file or a deny rule.")
        if depth > _MAX_IMPORT_DEPTH:
            raise DynctxError(f"{file} is more than {_MAX_IMPORT_DEPTH} imports deep.")
        require_text(target, str(file))
        with target.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
            start = stream.read(most_chars + 1)
    except (DynctxError, OSError) as error:
        yield Instructions(file, problem=str(error))
        return
    if (text := decode(start.encode(errors="surrogateescape"))) != start:
        yield Instructions(file, problem=f"some characters of {file}, which is not UTF-8 text. Save it as UTF-8.")
    imports = [name for name in _IMPORT.findall(text) if os.path.isfile(file.parent / name)]  # noqa: PTH113
    own = _IMPORT.sub(lambda match: "" if match[1] in imports else match[0], text[:most_chars])
    yield Instructions(file, own.strip(), cut=len(text) > most_chars)
    for name in imports:
        yield from _load(file.parent / name, within, conceals, most_chars, visited, depth + 1)
