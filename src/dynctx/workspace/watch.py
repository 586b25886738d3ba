"""inotify, read by the thread that asks.

The kernel queues an event before the writer's call returns, so an empty queue proves that nothing has changed.
A thread that forwarded events, as watcher libraries have, could not prove that.
"""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inotify_simple import INotify, flags

_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
_ENTRIES = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
_MASK = int(_ENTRIES | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.ONLYDIR | flags.DONT_FOLLOW)
_LOST = int(flags.Q_OVERFLOW | flags.UNMOUNT)
_ENDED = int(flags.IGNORED)
_IS_FOLDER = int(flags.ISDIR)


class Change(NamedTuple):
    folder: str
    name: str
    is_folder: bool
    came_or_went: bool


class Watch:
    """Once it is not `working`, it never is again, and the caller must look for itself."""

    def __init__(self, root: Path, *, wanted: bool) -> None:
        self._root, self._process = root, os.getpid()
        self._inotify: INotify | None = None
        self._folders: dict[int, str] = {}
        self._numbers: dict[str, int] = {}
        if wanted and sys.platform == "linux" and _is_local(root):
            with suppress(OSError):
                self._inotify = INotify(nonblocking=True)

    @property
    def working(self) -> bool:
        return self._inotify is not None

    def add(self, folder: str) -> None:
        if self._inotify is None:
            return
        try:
            number = self._inotify.add_watch(os.fsencode(f"{self._root}/{folder}"), _MASK)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                self.close()
        else:
            self._folders[number], self._numbers[folder] = folder, number

    def remove(self, folder: str) -> None:
        number = self._numbers.pop(folder, -1)
        if self._inotify is not None and self._folders.get(number) == folder:
            del self._folders[number]
            with suppress(OSError):
                self._inotify.rm_watch(number)

    def drain(self) -> set[Change] | None:
        """What happened since the last call, or None if that is not known."""
        if self._process != os.getpid():
            self.close()  # After a fork the queue is shared, and its events are the parent's.
        if self._inotify is None:
            return None
        events = self._inotify.read(timeout=0)
        root = self._numbers.get("")
        if any(mask & _LOST or (number == root and mask & _ENDED) for number, mask, _, _ in events):
            return None
        return {
            Change(self._folders[number], name, bool(mask & _IS_FOLDER), bool(mask & _ENTRIES))
            for number, mask, _, name in events
            if name and number in self._folders
        }

    def close(self) -> None:
        if self._inotify is not None:
            self._inotify.close()
            self._inotify = None


def _is_local(root: Path) -> bool:
    """On a network or FUSE mount, changes made elsewhere bring no event."""
    import psutil

    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    own = next((kinds[folder] for folder in (root, *root.parents) if folder in kinds), "")
    return {own, *(kind for place, kind in kinds.items() if place.is_relative_to(root))} <= _LOCAL
