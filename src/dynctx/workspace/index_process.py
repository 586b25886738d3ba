"""Building an index in a process of its own, which neither holds up this one's threads nor keeps its memory."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

from dynctx.errors import DynctxError

Progress = Callable[[int, int], None]
"""A callback that takes the amount of work done and the total."""

# Each worker has one core, and glibc should not hand back memory that the next file will need.
_TUNING = {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
_TUNING |= {"MALLOC_TRIM_THRESHOLD_": str(2**26), "MALLOC_MMAP_THRESHOLD_": str(2**24)}


def in_background(work: Callable[[], object], name: str) -> threading.Thread:
    """Run `work` on a daemon thread. The thread has started when it is returned, so any other thread may join it."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


class IndexProcess:
    """Runs one of our modules as a program, which prints `done total` as it goes."""

    def __init__(self, module: str, *arguments: str) -> None:
        self.progress: tuple[int, int] | None = None
        self.listener: Progress | None = None
        # -P: the project may have a numpy.py of its own.
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted: object = None
        self._lock = threading.Lock()
        self._cancelled = False

    def run(self, given: bytes = b"") -> None:
        """Run the program to its end, with `given` as its standard input. Raise `DynctxError` if it fails."""
        with tempfile.TemporaryFile() as errors, tempfile.TemporaryFile() as source:
            source.write(given)
            source.seek(0)
            with self._lock:
                if self._cancelled:
                    raise DynctxError("Indexing was stopped.")
                process = self._process = self._start(source, subprocess.PIPE, errors)
            with process:
                try:
                    for line in process.stdout or ():
                        if not line.endswith(b"\n"):  # It was stopped in the middle of this line.
                            break
                        done, total = map(int, line.split()[:2])
                        self.progress = (done, total)
                        if listener := self.listener:
                            listener(done, total)
                except BaseException:
                    self._kill()
                    raise
                finally:
                    self.progress = None
            if process.returncode and process is not self._interrupted:
                errors.seek(0)
                last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                reason = last_line or f"its process ended with status {process.returncode}"
                raise DynctxError(f"Indexing failed: {reason}")

    def detach(self, given: bytes = b"", unless_locked: Path | None = None) -> None:
        """Start the program to outlive this process, unless another process holds the lock file `unless_locked`."""
        from filelock import FileLock, Timeout

        with suppress(Timeout), tempfile.TemporaryFile() as source:
            with FileLock(unless_locked, timeout=0, mode=0o600) if unless_locked else nullcontext():
                source.write(given)
                source.seek(0)
            self._start(source, subprocess.DEVNULL, subprocess.DEVNULL)

    def interrupt(self) -> None:
        """Stop the current run, without counting that as a failure."""
        with self._lock:
            self._interrupted = self._process
            self._kill()

    def cancel(self) -> None:
        """Stop the build and prevent restarts."""
        with self._lock:
            self._cancelled = True
            self._kill()

    def _start(self, source: int | IO[bytes], output: int, errors: int | IO[bytes]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self._command, stdin=source, stdout=output, stderr=errors, env=os.environ | _TUNING, start_new_session=True
        )

    def _kill(self) -> None:
        if self._process and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
