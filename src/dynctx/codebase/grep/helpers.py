"""Processes that stay, and scan a share of a search's candidates on other cores. Run as a program, it is one of them.

Threads would not help: scanning a block takes less time than handing over Python's lock.
"""

import marshal
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from typing import IO

from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.scan import Candidate, Scanned, scan_files
from dynctx.workspace.workers import cores

_MOST_HELPERS = 3
_MOST_STARTS = 100
_SECONDS_TO_START = 1
_READY = b"!"


class Helper:
    """One process. It takes one job at a time."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", "dynctx.codebase.grep.helpers"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert self._process.stdin
        assert self._process.stdout
        self._jobs = self._process.stdin
        self._answers = self._process.stdout
        self._has_started = False
        self.owes_an_answer = False

    def is_ready(self, patience: float = 0) -> bool:
        """Return whether it can take a job, waiting up to `patience` seconds for that."""
        if not self._has_started:
            waiting = select.poll()
            waiting.register(self._answers)
            self._has_started = bool(waiting.poll(patience * 1000)) and self._answers.read(1) == _READY
        return self._has_started

    def is_spent(self) -> bool:
        """Return whether it has died, or has an answer in its pipe that the next search must not take for its own."""
        return self.owes_an_answer or self._process.poll() is not None

    def give(self, root: str, pattern: Pattern, files: list[Candidate]) -> None:
        self.owes_an_answer = True
        with suppress(OSError):  # `answer` finds that it has died.
            _send(self._jobs, (root, astuple(pattern), files))

    def answer(self) -> list[Scanned] | None:
        """Wait for the job's result. Return None if the process has died."""
        with suppress(OSError, EOFError, ValueError):
            found: list[Scanned] = marshal.loads(_receive(self._answers))
            self.owes_an_answer = False
            return found
        return None

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.__exit__(None, None, None)


class Helpers:
    """A helper for each spare core, up to a few. One search at a time has their use."""

    def __init__(self) -> None:
        self._all: list[Helper] = []
        self._in_use = threading.Lock()
        self._closed = False
        self._starts_left = _MOST_STARTS
        with self.borrowed(_SECONDS_TO_START):
            pass

    @contextmanager
    def borrowed(self, patience: float = 0) -> Iterator[list[Helper]]:
        """Yield the helpers that are ready, which may be none. Start any that are missing, for later searches."""
        if not self._in_use.acquire(blocking=False):
            yield []
            return
        try:
            with suppress(OSError):
                while not self._closed and self._starts_left and len(self._all) < min(cores() - 1, _MOST_HELPERS):
                    self._starts_left -= 1
                    self._all.append(Helper())
            yield [each for each in self._all if each.is_ready(patience)]
        finally:
            for each in [each for each in self._all if each.is_spent() or self._closed]:
                self._all.remove(each)
                each.close()
            self._in_use.release()

    def close(self) -> None:
        self._closed = True
        with self.borrowed():
            pass


def _send(stream: IO[bytes], value: object) -> None:
    data = marshal.dumps(value, 2)  # type: ignore[arg-type]  # Later versions spend time looking for shared objects.
    stream.write(len(data).to_bytes(8) + data)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    return stream.read(int.from_bytes(stream.read(8)))


def main() -> None:
    """Answer jobs until standard input ends, as it does when the parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout.buffer.write(_READY)
    sys.stdout.buffer.flush()
    while job := _receive(sys.stdin.buffer):
        root, pattern, files = marshal.loads(job)
        _send(sys.stdout.buffer, list(scan_files(root, Pattern(*pattern), files)))


if __name__ == "__main__":
    main()
