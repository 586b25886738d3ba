"""Telling from `stat` alone that a file is as it was."""

import os
import time

UNSETTLED = 0
"""Changed so lately that another change could leave the same times. Equal to no stamp, not even itself."""
ABSENT = 1

TICK_NS = 20_000_000
_WHOLE_SECONDS_TICK_NS = 2_100_000_000


def stamp_of(status: os.stat_result) -> int:
    changed = status.st_ctime_ns
    if abs(time.time_ns() - changed) < (TICK_NS if changed % 10**7 else _WHOLE_SECONDS_TICK_NS):
        return UNSETTLED
    return hash((status.st_size, status.st_mtime_ns, changed, status.st_ino))


def stamp(path: str) -> int:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return ABSENT


def differing(root: str, stamps: dict[str, int]) -> list[str]:
    """The sweep. It is `stamp` written out, since calls are a third of its time."""
    found, folder, stat = [], os.open(root, os.O_RDONLY), os.stat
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
    return one == other != UNSETTLED
