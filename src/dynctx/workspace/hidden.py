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
_LARGEST_IGNORE_FILE = 100_000


def repository_top(root: Path) -> Path:
    """Return the nearest folder at or above `root` that has a `.git`, or else `root`."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def as_file_name(text: str) -> str:
    """Spell a name as Python lists it from the disk. In an ASCII locale, that is as its escaped UTF-8 bytes."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="surrogateescape"))
    return text


@dataclass(frozen=True)
class _Pattern:
    """One pattern of an ignore file."""

    file: Path
    regex: re.Pattern[str]
    hides: bool
    folders_only: bool

    def matches(self, path: Path, is_folder: bool) -> bool:
        """Return whether it matches `path` itself. pathspec's regex marks a match of a parent with the group `ps_d`."""
        match = self.regex.search(str(path.relative_to(self.file.parent)))
        return bool(match and not match.groupdict().get("ps_d") and (is_folder or not self.folders_only))


class HiddenFiles:
    """Tells which paths the ignore files hide.

    Each folder's ignore files are looked up once, so make a new instance for each check or listing.
    """

    def __init__(self, top: Path) -> None:
        self._top = top
        self._lines: dict[Path, list[_Pattern]] = {}
        self._reached_by_name: dict[str, bool] = {}
        self._folders: dict[Path, Path | None] = {}

    def hider(self, path: Path, is_folder: bool = False) -> Path | None:
        """Return the ignore file that hides `path`, if any does. Links are not followed."""
        if path == self._top or not path.is_relative_to(self._top):
            return None
        if path.parent not in self._folders:
            self._folders[path.parent] = self.hider(path.parent, True)
        if hider := self._folders[path.parent]:
            return hider
        line = next((line for line in self._lines_in(path.parent) if line.matches(path, is_folder)), None)
        return line.file if line and line.hides else None

    def reach(self, folder: Path) -> bool:
        """Return whether any ignore file applies in `folder`."""
        return folder.is_relative_to(self._top) and bool(self._lines_in(folder))

    def reaches_by_name(self, folder: str) -> bool:
        """Return False only if no ignore file lies in `folder` or above it.

        This is a quick check on a string, because making a `Path` costs more.
        """
        if (known := self._reached_by_name.get(folder)) is None:
            known = any(os.access(f"{folder}/{name}", os.F_OK) for name in IGNORE_FILES)
            if not known and folder:
                known = self.reaches_by_name(folder.rpartition("/")[0])
            self._reached_by_name[folder] = known
        return known

    def _lines_in(self, folder: Path) -> list[_Pattern]:
        """Return the patterns that apply in `folder` by precedence: the nearest file's first, last line first."""
        if folder not in self._lines:
            exists = is_there if folder == self._top else os.path.exists  # `is_there` lists the folder.
            files = (file for name in IGNORE_FILES if exists(file := folder / name))
            own = [line for file in files for line in _parsed(read_text(file, _LARGEST_IGNORE_FILE), file)]
            inherited = [] if folder == self._top else self._lines_in(folder.parent)
            self._lines[folder] = own + inherited
        return self._lines[folder]


@lru_cache(64)
def _parsed(text: str, file: Path) -> list[_Pattern]:
    """Return the patterns of an ignore file, last line first."""
    lines = []
    for number, line in enumerate(map(as_file_name, text.splitlines()), 1):
        folders_only = line.rstrip().endswith("/")
        try:
            pattern = GitIgnoreSpecPattern(line.rstrip().removesuffix("/") if folders_only else line)
        except ValueError as error:
            raise DynctxError(f"{file}:{number}: {error}") from error
        if pattern.regex:
            lines.append(_Pattern(file, pattern.regex, bool(pattern.include), folders_only))
    return lines[::-1]
