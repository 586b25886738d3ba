"""Finding and ending what a shell started.

A process is ours if it is in a command's Unix session, carries the shell's marker variable, or descends
from one that does. So neither `setsid` nor `env -i` gets away alone.

Run as a script, this file cleans up after a dynctx that was killed.
"""

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

SESSIONS_FILE = "sessions.json"

_GRACE_SECONDS = 1.0
_POLL_SECONDS = 0.005
_CLOCK_SLACK_SECONDS = 2
_ROUNDS = 5


def end_processes(sessions: Mapping[int, float], marker: str, value: str | None = None) -> None:
    """End the processes that are in `sessions` or carry the variable `marker`, and their descendants.

    `sessions` maps a Unix session's id to when it began. With `value`, only that value of the marker counts.
    """
    for attempt in range(_ROUNDS):  # Something may fork while we look.
        found = _find(sessions, marker, value)
        if not found:
            return
        if attempt == 0:
            _signal(found, signal.SIGTERM)
        _signal(found, signal.SIGKILL)


def clean_up(scratch: Path, marker: str) -> None:
    """End everything that the shell with this scratch folder started, and delete the folder."""
    if not scratch.exists():
        return
    sessions = {}
    with suppress(OSError, ValueError):
        sessions = {int(sid): began for sid, began in json.loads((scratch / SESSIONS_FILE).read_text()).items()}
    end_processes(sessions, marker)
    shutil.rmtree(scratch, ignore_errors=True)


def _find(sessions: Mapping[int, float], marker: str, value: str | None) -> set[psutil.Process]:
    ours = {sid for sid, began in sessions.items() if not _reused(sid, began)}
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in found and (os.getsid(process.pid) in ours or _marked(process, marker, value)):
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if process.pid != os.getpid() and _alive(process)}


def _marked(process: psutil.Process, marker: str, value: str | None) -> bool:
    mark = process.environ().get(marker)
    return mark is not None and value in (None, mark)


def _reused(pid: int, began: float) -> bool:
    """Return whether `pid` now belongs to a process that started well after `began`."""
    try:
        return psutil.Process(pid).create_time() > began + _CLOCK_SLACK_SECONDS
    except psutil.Error:
        return False


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _signal(processes: set[psutil.Process], number: int) -> None:
    """Signal the processes, and give them a moment to end.

    This polls instead of waiting, because reaping our own children here would hide their exit from asyncio.
    """
    for process in sorted(processes, key=lambda each: each.pid):  # A shell first, or it reports its child's end.
        with suppress(psutil.Error):
            process.send_signal(number)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    clean_up(Path(sys.argv[1]), sys.argv[2])
