"""Terminal output as plain, valid UTF-8, a piece at a time and in bounded memory."""

import codecs
import re

_ESCAPE = re.compile(
    rb"\x1b(?:\[[0-?]*[ -/]*[@-~]"  # colours and cursor movement
    rb"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles and links
    rb"|[ -/]*[0-~])"
)
_OPEN_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z")
_PROMPT = re.compile(rb"[:>?$#] (?:\x1b\[[0-?]*[@-~])*\Z")
_CONTROLS = bytes({*range(32), 127} - {9, 10})
_PRINTABLE = bytes(set(range(256)) - set(_CONTROLS))
_LONGEST_HELD = 1 << 16
_LONGEST_ESCAPE = 4096


class PlainText:
    """Drops escape codes, and keeps the final state of a line that was redrawn after `\\r`."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """Return the lines that `data` completes. The rest is held, as it may yet be redrawn."""
        lines, newline, self._held = (self._held + data).rpartition(b"\n")
        text = _clean(lines + newline)
        if len(self._held) > _LONGEST_HELD:
            self._held = self._held[self._held.rfind(b"\r", 0, -_LONGEST_ESCAPE) + 1 :]
        if len(self._held) > _LONGEST_HELD:  # Dropping what was redrawn was not enough.
            text += self._release()
        return text

    def pause(self) -> bytes:
        """Return the unfinished line, such as a prompt, unless it is a progress bar."""
        is_progress_bar = b"\r" in self._held and not _PROMPT.search(self._held)
        return b"" if is_progress_bar else self._release()

    def finish(self) -> bytes:
        """Return all that is still held."""
        held = self._held
        self._held = b""
        return _clean(held)

    def _release(self) -> bytes:
        """Return what is held, except for an unfinished escape code or character at its end."""
        unfinished = _OPEN_ESCAPE.search(self._held, max(0, len(self._held) - _LONGEST_ESCAPE))
        end = unfinished.start() if unfinished else codecs.utf_8_decode(self._held, "ignore", False)[1]
        ready = self._held[:end]
        self._held = self._held[end:]
        return _clean(ready)


def plain_text(text: str) -> str:
    """Return a whole text without escape codes, control characters and redrawn parts."""
    return _clean(text.encode(errors="replace")).decode()


def _clean(data: bytes) -> bytes:
    if data.translate(None, _PRINTABLE):  # It has control characters.
        data = _ESCAPE.sub(b"", data).replace(b"\r\n", b"\n")
        if b"\r" in data or b"\b" in data:
            data = b"\n".join(map(_redrawn, data.split(b"\n")))
        data = data.replace(b"\0", rb"\0").translate(None, _CONTROLS)
    return data if data.isascii() else data.decode(errors="backslashreplace").encode()


def _redrawn(line: bytes) -> bytes:
    """Return a line as it looks after its carriage returns and backspaces."""
    line = line.rstrip(b"\r").rpartition(b"\r")[2]
    if b"\b" not in line:
        return line
    first, *rest = line.decode(errors="backslashreplace").split("\b")
    shown = list(first)
    for piece in rest:
        shown[-1:] = piece
    return "".join(shown).encode()
