"""A file that takes any amount of text and stays within a quota."""

import os
from pathlib import Path

_MOST_TAIL = 1_000_000
_MARKER_ROOM = 200


class CappedFile:
    """Keeps every byte up to the quota. Past it, keeps the head, a line that counts what is gone, and the tail.

    The tail waits in memory until `flush`, so a flood costs no disk traffic.
    """

    def __init__(self, path: Path, quota: int, *, append: bool = False) -> None:
        """Open the file. With `append`, its content stays and the quota applies to what is added."""
        self.path = path
        self.received = 0
        self.quota = quota
        self._tail_size = min(_MOST_TAIL, quota // 4)
        self._head_size = quota - self._tail_size - _MARKER_ROOM
        self._head_end: int | None = None
        self._tail = bytearray()
        self._newlines = 0
        self.mid_line = False
        self._failure: str | None = None
        self._kept = 0
        flags = os.O_WRONLY | os.O_CREAT
        if not append:
            flags |= os.O_TRUNC
        self._fd = os.open(path, flags, 0o600)
        self._base = os.fstat(self._fd).st_size

    @property
    def lines(self) -> int:
        """Return how many lines were received, the dropped ones included."""
        return self._newlines + 1 if self.mid_line else self._newlines

    @property
    def overflowing(self) -> bool:
        """Return whether the head is full, so that new text goes to the tail."""
        return self._head_end is not None

    @property
    def loss(self) -> str | None:
        """Return words that say what was missing from the file at the last flush, or None if nothing was."""
        if self._kept == self.received:
            return None
        reason = self._failure or f"over the {self.quota:,}-byte quota"
        return f"{self.received - self._kept:,} bytes were dropped: {reason}"

    def write(self, data: bytes) -> None:
        """Write as much as fits in the head, and keep the end of the rest in memory."""
        if not data:
            return
        start = self.received
        self.received += len(data)
        self._newlines += data.count(b"\n")
        self.mid_line = not data.endswith(b"\n")
        if self._head_end is None:
            cut = len(data)
            if self.received > self._head_size:
                room = self._head_size - start
                # End the head at a line's end, or failing that between two characters.
                cut = data.rfind(b"\n", 0, room) + 1 or _character_start(data, room)
                self._head_end = start + cut
            self._kept += self._put(data[:cut], start)
            data = data[cut:]
        self._tail += data
        del self._tail[: -self._tail_size]

    def flush(self) -> None:
        """Write the tail after the head, with a line between them if anything was dropped."""
        if self._head_end is None or self._failure:
            return
        tail = bytes(self._tail)
        if self._head_end + len(tail) < self.received:  # Its start was dropped, so begin at a whole line.
            tail = tail[tail.find(b"\n", 0, -1) + 1 :].decode(errors="ignore").encode()
        self._kept = self._head_end + len(tail)
        marker = f"\n[dynctx: here {self.loss}]\n".encode() if self.loss else b""
        written = self._put(marker + tail, self._head_end)
        self._kept = self._head_end + max(0, written - len(marker))
        os.ftruncate(self._fd, self._base + self._head_end + written)

    def close(self) -> None:
        self.flush()
        os.close(self._fd)

    def _put(self, data: bytes, offset: int) -> int:
        """Write at `offset`, and return how many bytes were written.

        A full disk must not stop the command whose output this is, so a failure is only counted as a loss.
        """
        done = 0
        try:
            while done < len(data) and not self._failure:
                done += os.pwrite(self._fd, data[done:], self._base + offset + done)
        except OSError as error:
            self._failure = error.strerror
        return done


def _character_start(data: bytes, index: int) -> int:
    """Return where the UTF-8 character that includes byte `index` starts."""
    while index and data[index] & 0xC0 == 0x80:  # A continuation byte.
        index -= 1
    return index
