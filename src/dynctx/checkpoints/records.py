"""What a snapshot knows about a path: its saved content, that it was there and not saved, or that it was absent."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

from dynctx.errors import DynctxError

VERSION = 1
LINK_MODE = "120000"
EXECUTABLE_MODE = "100755"

Stamp = tuple[int, ...]
"""A file's size and the nanosecond of its last write. It is empty if they are not known."""
SIZE = 0
MTIME_NS = 1
"""The places of those two in a stamp."""


class Saved(NamedTuple):
    """The state of a file whose content is in the store."""

    blob: str
    git_mode: str
    permissions: int | None
    """None if they are what the umask gives a new file."""


class Unsaved(NamedTuple):
    """The state of a path that existed, but whose content is not in the store."""

    stamp: Stamp


State = Saved | Unsaved | None


@dataclass
class Remarks:
    """What a snapshot records beside its git tree. It is stored as JSON in the commit's message.

    A name that ends in a slash stands for a folder whose files were not looked at one by one.
    """

    left_out: list[str] = field(default_factory=list)
    """What existed and was not saved, where nothing more is known of it."""
    stamps: dict[str, Stamp] = field(default_factory=dict)
    """What existed and was not saved, with a stamp that shows whether it changes."""
    exceptions: list[str] = field(default_factory=list)
    """Files that were left out at first, and whose content or absence was recorded later."""
    moved_in: list[str] = field(default_factory=list)
    """Paths at which a tool later found a file that is older than the snapshot, and whose content it lacks."""
    modes: dict[str, int] = field(default_factory=dict)
    """The permissions of those saved files that have unusual ones."""
    folders: dict[str, int] = field(default_factory=dict)
    """The permissions of empty folders, and of those that have unusual ones."""
    branch: str = ""
    """The branch that the project's own repository was on, if any."""
    time: float = 0
    version: int = VERSION

    @classmethod
    def parse(cls, text: str) -> "Remarks":
        values = json.loads(text)
        if values.get("version", VERSION) > VERSION:
            raise DynctxError("The checkpoint was made by a newer dynctx. Upgrade dynctx.")
        remarks = cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})
        remarks.stamps = {path: tuple(stamp) for path, stamp in remarks.stamps.items()}
        return remarks

    def as_json(self) -> str:
        return json.dumps(vars(self))


@dataclass
class Snapshot:
    """The project at one moment: the files that were saved, and remarks on the rest."""

    files: dict[str, Saved]
    remarks: Remarks

    @cached_property
    def unsaved(self) -> dict[str, Stamp]:
        """Return all that existed and was not saved."""
        found = dict.fromkeys(self.remarks.left_out, ()) | self.remarks.stamps
        exceptions = set(self.remarks.exceptions)
        return {path: stamp for path, stamp in found.items() if path not in self.files and path not in exceptions}

    @cached_property
    def folders(self) -> set[str]:
        """Return the folders that are known to have existed."""
        return folders_of([*self.files, *self.unsaved, *(f"{folder}/" for folder in self.remarks.folders)])

    def state(self, path: str) -> State:
        """Return whether `path` was saved, or there but unsaved. None means that it was absent."""
        if path in self.files:
            return self.files[path]
        if path in self.unsaved:
            return Unsaved(self.unsaved[path])
        if path in self.remarks.exceptions:
            return None
        if any(f"{folder}/" in self.unsaved for folder in parents(path)):
            return Unsaved(())
        return None


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def current_stamp(path: str | os.PathLike[str]) -> Stamp | None:
    """Return the stamp of what is at `path` now, or None if nothing can be seen there."""
    try:
        return stamp_of(os.lstat(path))
    except OSError:
        return None


def parents(path: str) -> Iterator[str]:
    """Yield the folders that hold a relative path, nearest first, without the project's own."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder that holds one of `paths`."""
    found: set[str] = set()
    for path in paths:
        for folder in parents(path):
            if folder in found:
                break
            found.add(folder)
    return found


def untouched_since(root: os.PathLike[str], path: str, moment: float) -> bool:
    """Return whether the file system shows that `path` has been as it is, or absent, since `moment`."""
    seen = False
    for step in (path, *parents(path)):
        try:
            if os.lstat(f"{root}/{step}").st_ctime >= moment:
                return False
            seen = True
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return False
    return seen or os.lstat(root).st_ctime < moment
