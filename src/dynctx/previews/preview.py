"""What the model is sent in the place of a long result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from dynctx.previews.json import reformat_json
from dynctx.previews.text import error_lines, preview_lines
from dynctx.store.capped import CappedFile
from dynctx.text import counted

_PREVIEW_TOKENS = 420
_SHARE_BESIDE_A_SHAPE = 160


@dataclass(frozen=True)
class LongOutput:
    """Text too long to send, already in a file. The `outputs` strategy or its control says what is sent."""

    path: Path
    lines: int
    size: int
    status: str = ""
    """How the command ended."""
    loss: str | None = None
    """What a quota or a full disk left out of the file."""


def save_output(text: str, path: Path, quota: int) -> LongOutput:
    file = CappedFile(path, quota)
    file.write(text.encode())
    file.close()
    return LongOutput(file.path, file.lines, file.received, loss=file.loss)


def preview(output: LongOutput, pointer: Callable[[Path], str], *, is_log: bool = True) -> str:
    """Return where the output is and a sample of it. JSON is first indented, in a file that replaces the original."""
    indented = output.path.with_suffix(".json")
    strings = output.path.with_suffix(".strings.txt")
    if output.loss or not (found := reformat_json(output.path, indented, strings)):
        parts = "Start, error-like lines and end" if is_log else "Too long to send, so read a part. Start and end"
        lines = preview_lines(output.path, _PREVIEW_TOKENS, with_errors=is_log)
        return f"{_heading(output, 'Output', pointer)} {parts}:\n{lines}"
    output.path.unlink()
    shape, line_count = found
    more = []
    if strings.exists():
        more = [
            f"Its long strings are in {pointer(strings)} as plain lines:",
            preview_lines(strings, _SHARE_BESIDE_A_SHAPE),
        ]
    elif errors := error_lines(indented, _SHARE_BESIDE_A_SHAPE):
        more = ["Error-like lines:", *errors]
    heading = _heading(replace(output, path=indented, lines=line_count), "Indented JSON", pointer)
    described = shape.describe(_PREVIEW_TOKENS - _SHARE_BESIDE_A_SHAPE if more else _PREVIEW_TOKENS)
    return "\n".join(
        [f"{heading} read gives a field, as FILE:a.b[0].c or a[*].c. Its shape, with samples:", described, *more]
    )


def _heading(output: LongOutput, what: str, pointer: Callable[[Path], str]) -> str:
    size = f"{counted(output.lines, 'line')}, {output.size:,} bytes"
    kept = f"but {output.loss}" if output.loss else "in full"
    return f"{output.status} {what} ({size}) is in {pointer(output.path)} {kept}.".lstrip()
