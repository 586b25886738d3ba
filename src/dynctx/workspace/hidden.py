"""Files that the user has hidden from the agent, in gitignore syntax."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from dynctx.config.files import is_there, read_text
from dynctx.errors import DynctxError

IGNORE_FILES = (".dynctxignore", ".cursorignore")
_LARGEST = 100_000


def repository_top(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


@dataclass(frozen=True)
class _Line:
    file: Path
    regex: re.Pattern[str]
    hides: bool
    folders_only: bool

    def names(self, path: Path, is_folder: bool) -> bool:
        """Whether it matches `path` itself. pathspec's regex marks a match of a parent with the group `ps_d`."""
        match = self.regex.search(str(path.relative_to(self.file.parent)))
        return bool(match and not match.groupdict().get("ps_d") and (is_folder or not self.folders_only))


class HiddenFiles:
    """A view of the ignore files for one question or one listing: each folder's are looked up once."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._lines: dict[Path, list[_Line]] = {}
        self._named: dict[str, bool] = {}
        self._folders: dict[Path, Path | None] = {}

    def hider(self, path: Path, is_folder: bool = False) -> Path | None:
        """The ignore file that hides `path`, if any does. Links are not followed."""
        if path == self._top or not path.is_relative_to(self._top):
            return None
        if path.parent not in self._folders:
            self._folders[path.parent] = self.hider(path.parent, True)
        if hider := self._folders[path.parent]:
            return hider
        line = next((line for line in self._lines_in(path.parent) if line.names(path, is_folder)), None)
        return line.file if line and line.hides else None

    def reach(self, folder: Path) -> bool:
        """Whether any ignore file applies in `folder`."""
        return folder.is_relative_to(self._top) and bool(self._lines_in(folder))

    def reaches_by_name(self, folder: str) -> bool:
        """False only if no ignore file lies in `folder` or above it. It makes no `Path`, which costs more."""
        if (known := self._named.get(folder)) is None:
            own = any(os.access(f"{folder}/{name}", os.F_OK) for name in IGNORE_FILES)
            known = self._named[folder] = own or (bool(folder) and self.reaches_by_name(folder.rpartition("/")[0]))
        return known

    def _lines_in(self, folder: Path) -> list[_Line]:
        """Those that win first: the nearest file's, from its end."""
        if folder not in self._lines:
            exists = is_there if folder == self._top else os.path.exists  # The first lists the folder.
            files = (file for name in IGNORE_FILES if exists(file := folder / name))
            own = [line for file in files for line in _parsed(read_text(file, _LARGEST), file)]
            self._lines[folder] = own + ([] if folder == self._top else self._lines_in(folder.parent))
        return self._lines[folder]


@lru_cache(64)
def _parsed(text: str, file: Path) -> list[_Line]:
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        folders_only = line.rstrip().endswith("/")
        try:
            pattern = GitIgnoreSpecPattern(line.rstrip().removesuffix("/") if folders_only else line)
        except ValueError as error:
            raise DynctxError(f"{file}:{number}: {error}") from error
        if pattern.regex:
            lines.append(_Line(file, pattern.regex, bool(pattern.include), folders_only))
    return lines[::-1]
