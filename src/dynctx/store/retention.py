"""Bounds on the disk that context files and checkpoints take. Journals stay until the user prunes them."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dynctx.config.paths import home
from dynctx.store.checkpoints import CheckpointFolder, list_checkpoint_folders
from dynctx.store.sessions import SessionFolder, list_sessions

SECONDS_PER_DAY = 86400

_SWEEP_SECONDS = 3600
_STUB_SIZE = 200


def folder_size(path: Path) -> int:
    """Return the bytes in all files under `path`, without following links."""
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(f"{folder}/{name}").st_size
    return total


def trim_files(paths: Iterable[Path], quota: int) -> list[tuple[Path, int]]:
    """Replace the oldest files by a line that says so, until all fit the quota. The newest always stays.

    Return each file that was replaced, with its former size.
    """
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
    """Delete idle data that is past the age or, oldest first, past the quota. This acts at most hourly.

    That data is the `$CTX` of sessions and the checkpoints of projects. Indexes go by age alone.
    """
    stamp = home() / "swept"
    if stamp.exists() and time.time() - stamp.stat().st_mtime < _SWEEP_SECONDS:
        return
    stamp.touch()
    for index in (home() / "cache" / "indexes").glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - index.stat().st_mtime > days * SECONDS_PER_DAY:
                shutil.rmtree(index, ignore_errors=True)
    holders: list[SessionFolder | CheckpointFolder] = [*list_sessions(None), *list_checkpoint_folders()]
    total = 0
    for holder in sorted(holders, key=_last_used, reverse=True):
        with suppress(FileNotFoundError):  # Another process is pruning too.
            total += folder_size(holder.context if isinstance(holder, SessionFolder) else holder.path)
            idle = time.time() - holder.last_used()
            expired = total > quota or idle > days * SECONDS_PER_DAY
            if isinstance(holder, SessionFolder):
                if expired:
                    _remove_context(holder)
            elif expired or (idle > _SWEEP_SECONDS and not holder.sessions()):
                holder.remove()


def _last_used(holder: SessionFolder | CheckpointFolder) -> float:
    with suppress(FileNotFoundError):
        return holder.last_used()
    return 0


def _remove_context(session: SessionFolder) -> None:
    """Delete a session's `$CTX` and its index, unless the session is running."""
    if session.context.exists() and (lock := session.try_lock()):
        for folder in (session.context, session.path / "index"):
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
