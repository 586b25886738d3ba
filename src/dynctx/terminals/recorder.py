"""Turning what a terminal shows into a log. Keystrokes never come here, so what is not echoed is not recorded."""

import re
from collections.abc import Callable
from pathlib import Path

from dynctx.shell.logs import closing_line, next_section
from dynctx.shell.plaintext import PlainText, plain_text

_MARK_START = b"\x1b]7717;"
_LONGEST_MARK = 1 << 16
_LONGEST_COMMAND = 500
# The shell's report before each prompt, or a full-screen program's start or end.
_SIGNAL = re.compile(
    rb"\x1b\]7717;(?P<code>\d+);(?P<folder>[^\x1f\x07]*)\x1f(?P<command>[^\x07]*)\x07"
    rb"|\x1b\[\?(?:1049|1047|47)(?P<screen>[hl])"
)
# What zsh prints before a prompt. It would pass for a redraw of an unfinished last line of output.
_ZSH_LINE_END = re.compile(rb"(?:(?:\x1b\[\d*m)+[%#](?:\x1b\[\d*m)+|[%#]) {20,}\r \r")
_UNFINISHED = re.compile(rb"\x1b(?:\]7717;[^\x07]*|\]7?7?1?7?|\[\??\d{0,4})?\Z")


class Recorder:
    """Writes a terminal's output to a log, with a closing line for each command that the shell reports."""

    def __init__(self, log: Path, quota: int, redact: Callable[[str], str]) -> None:
        self._log = log
        self._quota = quota
        self._redact = redact
        self._file = next_section(log, quota)
        self._text = PlainText()
        self._held = b""
        self._full_screen = False
        self._folder: str | None = None
        self._code = 0

    def feed(self, data: bytes) -> bytes:
        """Record `data`, and return what the user should see: everything but the shell's reports to us."""
        data = self._held + data
        self._held = b""
        if unfinished := _UNFINISHED.search(data, max(0, len(data) - _LONGEST_MARK)):
            self._held = unfinished[0]
            data = data[: unfinished.start()]
        shown = []
        position = 0
        for signal in _SIGNAL.finditer(data):
            shown.append(self._record(data[position : signal.start()]))
            position = signal.end()
            if signal["screen"]:
                self._full_screen = signal["screen"] == b"h"
                shown.append(signal[0])
            else:
                folder = signal["folder"].decode(errors="replace")
                command = signal["command"].decode(errors="replace")
                self._on_prompt(int(signal["code"]), folder, command)
        return b"".join([*shown, self._record(data[position:])])

    def pause(self) -> bytes:
        """Bring the log up to date, and return anything held back that was not a report after all."""
        self._file.flush()
        held = b"" if self._held.startswith(_MARK_START) else self._held
        self._held = self._held.removeprefix(held)
        return self._record(held)

    def close(self) -> None:
        self._write(self._text.finish())
        self._file.close()

    def _record(self, data: bytes) -> bytes:
        """Log `data` unless a full-screen program is running, and return it unchanged."""
        if not self._full_screen:
            self._write(self._text.feed(_ZSH_LINE_END.sub(b"", data)))
        return data

    def _write(self, data: bytes) -> None:
        self._file.write(self._redact(data.decode()).encode())

    def _on_prompt(self, code: int, folder: str, command: str) -> None:
        """Close the log's section for the command that has just ended, if one ran."""
        self._full_screen = False
        self._write(self._text.finish().rstrip())
        ran_in = self._folder
        self._folder = folder
        same_code = code == self._code
        self._code = code
        # With no command, no output and the same exit code, Enter was pressed on an empty line.
        if ran_in is not None and (command or self._file.lines > 1 or not same_code):
            detail = f" in {ran_in}"
            if command:
                detail += f": {' '.join(command.split())[:_LONGEST_COMMAND]}"
            self._write(closing_line(code, self._file, plain_text(detail).replace("\n", " ")))
            self._file.close()
            self._file = next_section(self._log, self._quota)
