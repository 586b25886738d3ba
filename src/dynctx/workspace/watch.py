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

_LOCAL_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
_ENTRIES = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
_MASK = int(_ENTRIES | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.ONLYDIR | flags.DONT_FOLLOW)
_LOST = int(flags.Q_OVERFLOW | flags.UNMOUNT)
_ENDED = int(flags.IGNORED)
_IS_FOLDER = int(flags.ISDIR)


class Change(NamedTuple):
    """An event for the entry `name` of `folder`. `came_or_went` means that it was created, deleted or moved."""

    folder: str
    name: str
    is_folder: bool
    came_or_went: bool


class Watch:
    """Watches folders for changes. Once it stops `working` it never works again, and the caller must sweep."""

    def __init__(self, root: Path, *, wanted: bool) -> None:
        self._root = root
        self._process = os.getpid()
        self._inotify: INotify | None = None
        self._folders: dict[int, str] = {}
        self._descriptors: dict[str, int] = {}
        if wanted and sys.platform == "linux" and _is_local(root):
            with suppress(OSError):
                self._inotify = INotify(nonblocking=True)

    @property
    def working(self) -> bool:
        return self._inotify is not None

    def add(self, folder: str) -> None:
        """Watch one folder. If the kernel has no watches left, stop working."""
        if self._inotify is None:
            return
        try:
            descriptor = self._inotify.add_watch(os.fsencode(f"{self._root}/{folder}"), _MASK)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                self.close()
        else:
            self._folders[descriptor] = folder
            self._descriptors[folder] = descriptor

    def remove(self, folder: str) -> None:
        descriptor = self._descriptors.pop(folder, -1)
        if self._inotify is not None and self._folders.get(descriptor) == folder:
            del self._folders[descriptor]
            with suppress(OSError):
                self._inotify.rm_watch(descriptor)

    def drain(self) -> set[Change] | None:
        """Return the changes since the last call, or None if some may have been missed."""
        if self._process != os.getpid():
            self.close()  # After a fork the queue is shared, and its events are the parent's.
        if self._inotify is None:
            return None
        events = self._inotify.read(timeout=0)
        root = self._descriptors.get("")
        if any(mask & _LOST or (descriptor == root and mask & _ENDED) for descriptor, mask, _, _ in events):
            return None
        return {
            Change(self._folders[descriptor], name, bool(mask & _IS_FOLDER), bool(mask & _ENTRIES))
            for descriptor, mask, _, name in events
            if name and descriptor in self._folders
        }

    def close(self) -> None:
        if self._inotify is not None:
            self._inotify.close()
            self._inotify = None


def _is_local(root: Path) -> bool:
    """Return whether all of `root` is on local disks. On a network or FUSE mount, remote changes bring no event."""
    import psutil

    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    at_root = next((kinds[folder] for folder in (root, *root.parents) if folder in kinds), "")
    below_root = {kind for place, kind in kinds.items() if place.is_relative_to(root)}
    return at_root in _LOCAL_FILE_SYSTEMS and below_root <= _LOCAL_FILE_SYSTEMS
