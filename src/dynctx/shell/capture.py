"""Moving a command's output from its pipe to a file, without ever holding much of it."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from dynctx.errors import DynctxError
from dynctx.shell.plaintext import PlainText
from dynctx.store.capped import CappedFile

_READ_SIZE = 1 << 16
_READS_TO_DRAIN = 16  # Linux lets a pipe hold 1 MB at most.
_FLUSH_SECONDS = 0.1
_FLOOD_PAUSE = 0.02


class Capture:
    """Reads a pipe or a terminal on the event loop, and writes it to a file as plain, redacted text."""

    def __init__(self, fd: int, file: CappedFile, redact: Callable[[str], str]) -> None:
        self.file = file
        self.throttled = False
        """Whether to slow a writer that is past the quota. Set for jobs, so that `yes` can't take a core."""
        self.listener: Callable[[bytes], None] | None = None
        """Called with whatever goes to the file."""
        self.ended = asyncio.Event()
        self._fd = fd
        self._redact = redact
        self._text = PlainText()
        self._loop = asyncio.get_running_loop()
        self._flush_timer: asyncio.TimerHandle | None = None
        os.set_blocking(fd, False)
        self._listen()

    def drain(self) -> None:
        """Take what is in the pipe now. Bounded, as something in the background may go on writing."""
        for _ in range(_READS_TO_DRAIN):
            if self.ended.is_set() or not self._read():
                return

    def flush(self) -> None:
        """Bring the file up to date, an unfinished line such as a prompt included."""
        if self._flush_timer:
            self._flush_timer.cancel()
            self._flush_timer = None
        if not self.ended.is_set():
            self._write(self._text.pause())
            self.file.flush()

    def type(self, keys: bytes) -> None:
        """Send keys to the command. This works only if it runs on a terminal."""
        with suppress(BlockingIOError):
            keys = keys[os.write(self._fd, keys) :]
        if keys:
            raise DynctxError(f"It is not reading its input: the last {len(keys):,} bytes were not sent.")

    def switch(self, file: CappedFile) -> None:
        """Close the file, and send what comes later to another."""
        self._close_file()
        self.file = file

    def close(self) -> None:
        if not self.ended.is_set():
            self.ended.set()
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._close_file()

    def _listen(self) -> None:
        if not self.ended.is_set():
            self._loop.add_reader(self._fd, self._on_readable)

    def _on_readable(self) -> None:
        if self._read() and self.throttled and self.file.overflowing:
            self._loop.remove_reader(self._fd)
            self._loop.call_later(_FLOOD_PAUSE, self._listen)

    def _read(self) -> bool:
        """Move one chunk to the file, and return whether there was one."""
        try:
            data = os.read(self._fd, _READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:  # How a terminal says that its other side has closed.
            data = b""
        if not data:
            self.close()
            return False
        self._write(self._text.feed(data))
        self._flush_timer = self._flush_timer or self._loop.call_later(_FLUSH_SECONDS, self.flush)
        return True

    def _write(self, data: bytes) -> None:
        data = self._redact(data.decode()).encode()
        self.file.write(data)
        if data and self.listener:
            self.listener(data)

    def _close_file(self) -> None:
        self.flush()
        self._write(self._text.finish())
        self.file.close()
