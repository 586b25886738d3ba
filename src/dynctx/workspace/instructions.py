"""Finding instruction files, such as AGENTS.md, and loading them with what they import."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import bracex
from pathspec import GitIgnoreSpec

from dynctx.errors import DynctxError
from dynctx.workspace.text import decode, require_text

FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)

_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s\0])+)")
_IMPORT_LINE = re.compile(r"^@(\S+)[ \t]*$", re.MULTILINE)
_MAX_IMPORT_DEPTH = 10
_MOST_ALTERNATIVES = 200

_Test = Callable[[Path], bool]


@dataclass(frozen=True)
class InstructionFile:
    """A file of instructions, and when it applies. With neither `globs` nor a `description`, it always does."""

    path: Path
    within: Path
    """Links and imports that lead outside this folder are not followed, or a cloned repository could have the user's
    other files sent to the provider."""
    has_front_matter: bool = False
    globs: tuple[str, ...] = ()
    """It applies once a file that matches one of these is touched."""
    base: Path = Path("/")
    """The folder that the globs are written for."""
    description: str | None = None
    """The model is given only this and the path, and reads the file if it fits the task."""

    def covers(self, path: Path) -> bool:
        """Return whether one of the globs matches a path."""
        if not path.is_relative_to(self.base):
            return False
        lines = []
        for glob in self.globs:
            with suppress(bracex.ExpansionLimitException):
                lines += bracex.expand(re.sub(r"^\./", "/", glob), keep_escapes=True, limit=_MOST_ALTERNATIVES)
        try:
            return GitIgnoreSpec.from_lines(lines).match_file(path.relative_to(self.base))
        except ValueError:  # To send a rule needlessly is better than to lose it.
            return True


@dataclass(frozen=True)
class Instructions:
    """The text of one instruction file, or the reason why it could not be loaded."""

    path: Path
    text: str = ""
    cut: bool = False
    """Whether the text was cut short."""
    problem: str | None = None
    """Why the file could not be loaded."""
    is_outside: bool = False
    """Whether that is only because it lies outside the project."""


def folders_down_to(folder: Path, top: Path) -> list[Path]:
    """Return the folders from `top` down to `folder`, or none if `folder` is outside `top`."""
    return [step for step in (*reversed(folder.parents), folder) if step.is_relative_to(top)]


def files_named(folder: Path, *names: str) -> list[Path]:
    """Return the entries of a folder that have these lower-case names, in any letter case and in that order."""
    with suppress(OSError):
        found = [folder / name for name in sorted(os.listdir(folder)) if name.lower() in names]  # noqa: PTH208
        return sorted(found, key=lambda path: names.index(path.name.lower()))
    return []


def own_instruction_files(folder: Path, within: Path) -> list[InstructionFile]:
    """Return a folder's AGENTS.md and CLAUDE.md."""
    return [InstructionFile(path, within) for path in files_named(folder, "agents.md", "claude.md")]


def load_instructions(
    files: Iterable[InstructionFile], conceals: _Test, most_chars: int, trusts: _Test = lambda _: False
) -> list[Instructions]:
    """Load files, and those that they import with `@path`. Each text appears once.

    A file outside the project is loaded only if the user `trusts` that.
    """
    found: dict[str, Instructions] = {}
    visited: set[Path] = set()
    for file in files:
        for item in _load(file, conceals, trusts, most_chars, visited):
            found.setdefault(item.problem or item.text, item)
    return [item for key, item in found.items() if key]


def _load(
    source: InstructionFile, conceals: _Test, trusts: _Test, most_chars: int, visited: set[Path], depth: int = 0
) -> Iterator[Instructions]:
    """Yield the instructions of one file, then those of the files that it imports."""
    file = source.path
    if not os.path.exists(file) or (target := file.resolve()) in visited:  # noqa: PTH110
        return
    visited.add(target)
    if not (target.is_relative_to(source.within) or conceals(target) or trusts(target)):
        yield Instructions(
            target, problem=f"{file} leads outside the project, and needs `dynctx trust`.", is_outside=True
        )
        return
    try:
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
    is_cut = len(text) > most_chars
    text = text[:most_chars]
    if source.has_front_matter and (front := FRONT_MATTER.match(text)):
        text = text[front.end() :]
    imports = _imports(text, [file.parent, source.base] if source.has_front_matter else [file.parent])
    own = _IMPORT_LINE.sub(lambda match: "" if match[1] in imports else match[0], text)
    yield Instructions(file, own.strip(), cut=is_cut)
    for path in imports.values():
        yield from _load(
            replace(source, path=path, has_front_matter=False), conceals, trusts, most_chars, visited, depth + 1
        )


def _imports(text: str, folders: list[Path]) -> dict[str, Path]:
    """Return the files that `@path` names outside of code, by how each is written. Other `@words` are just text."""
    found = {}
    for written in _IMPORT.findall(_CODE.sub("", text)):
        name = os.path.expanduser(written.replace("\\ ", " "))  # noqa: PTH111
        for folder, candidate in product(folders, (name, name.partition("#")[0].rstrip(".,;:!?)*'\""))):
            if os.path.isfile(path := Path(os.path.normpath(folder / candidate))):  # noqa: PTH113
                found[written] = path
                break
    return found
