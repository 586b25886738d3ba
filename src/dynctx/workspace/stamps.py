"""Stamps: hashes of a file's `stat`, which tell whether it has changed without reading it."""

import os
import time

UNSETTLED = 0
"""The stamp of a file that changed so recently that another change could leave the same times.

`same` treats it as equal to no stamp, not even itself.
"""
ABSENT = 1
"""The stamp of a file that does not exist."""

TICK_NS = 20_000_000
"""Two changes that are closer together than this may get the same time."""
_WHOLE_SECONDS_TICK_NS = 2_100_000_000
"""The same, on a file system that keeps coarse times."""
_COARSE_TIME_NS = 10**7
"""A time that is a multiple of this is taken to come from such a file system."""


def stamp_of(status: os.stat_result) -> int:
    """Return the stamp for a `stat` result."""
    changed = status.st_ctime_ns
    tick = TICK_NS if changed % _COARSE_TIME_NS else _WHOLE_SECONDS_TICK_NS
    if abs(time.time_ns() - changed) < tick:
        return UNSETTLED
    return hash((status.st_size, status.st_mtime_ns, changed, status.st_ino))


def stamp(path: str) -> int:
    """Return the stamp of the file at `path`, following links."""
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return ABSENT


def differing(root: str, stamps: dict[str, int]) -> list[str]:
    """Return the paths under `root` that no longer match their stamps.

    `stamp` is inlined here, because the calls would take a third of the time.
    """
    found = []
    folder = os.open(root, os.O_RDONLY)
    stat = os.stat
    try:
        for path, known in stamps.items():
            try:
                status = stat(path or ".", dir_fd=folder)
            except OSError:
                found.append(path)
                continue
            if known != hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)):
                found.append(path)
    finally:
        os.close(folder)
    return found


def same(one: int | None, other: int | None) -> bool:
    """Return whether two stamps prove that the file has not changed."""
    return one == other != UNSETTLED
