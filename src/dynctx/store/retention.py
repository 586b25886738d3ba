"""Bounds on the disk that context files take. Journals stay until the user prunes them."""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dynctx.places import home
from dynctx.store.sessions import list_sessions

_SWEEP_SECONDS = 3600
_STUB_SIZE = 200


def folder_size(path: Path) -> int:
    return sum(file.lstat().st_size for file in path.rglob("*"))


def trim_files(paths: Iterable[Path], quota: int) -> list[tuple[Path, int]]:
    """Replace the oldest files, never the newest, by a line saying so. Returns each with its former size."""
    files = sorted(((file.stat(), file) for file in paths), key=lambda item: item[0].st_mtime_ns)
    excess = sum(stat.st_size for stat, _ in files) - quota
    removed = []
    for stat, file in files[:-1]:
        if excess > 0 and stat.st_size > _STUB_SIZE:
            file.unlink()
            file.write_text(f"[dynctx: all {stat.st_size:,} bytes were dropped: over the session's quota]\n")
            excess -= stat.st_size
            removed.append((file, stat.st_size))
    return removed


def expire_context(days: float, quota: int) -> None:
    """Delete the `$CTX` of idle sessions past the age or, oldest first, past the quota; and unused indexes.

    At most hourly.
    """
    stamp = home() / "swept"
    if stamp.exists() and time.time() - stamp.stat().st_mtime < _SWEEP_SECONDS:
        return
    stamp.touch()
    for index in (home() / "cache" / "indexes").glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - index.stat().st_mtime > days * 86400:
                shutil.rmtree(index, ignore_errors=True)
    total = 0
    for session in list_sessions(None):
        with suppress(FileNotFoundError):  # Another process is pruning too.
            total += folder_size(session.context)
            expired = total > quota or time.time() - session.last_used() > days * 86400
            if expired and session.context.exists() and (lock := session.try_lock()):
                for folder in (session.context, session.path / "index"):
                    shutil.rmtree(folder, ignore_errors=True)
                lock.release()
