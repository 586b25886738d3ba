"""What the model is sent in the place of a long result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from dynctx.previews.json import reformat_json
from dynctx.previews.text import error_lines, preview_lines
from dynctx.store.capped import CappedFile
from dynctx.text import counted

_PREVIEW_TOKENS = 420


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


def preview(output: LongOutput, pointer: Callable[[Path], str]) -> str:
    """Return where the output is and a sample of it. JSON is first indented, in a file that replaces the original."""
    indented = output.path.with_suffix(".json")
    strings = output.path.with_suffix(".strings.txt")
    if output.loss or not (found := reformat_json(output.path, indented, strings)):
        heading = _heading(output, "Output", pointer)
        return f"{heading} Start, error-like lines and end:\n{preview_lines(output.path, _PREVIEW_TOKENS)}"
    output.path.unlink()
    shape, lines = found
    heading = _heading(replace(output, path=indented, lines=lines), "Indented JSON", pointer)
    rows = [f"{heading} Its shape, with sample values:", shape.describe(_PREVIEW_TOKENS // 2)]
    if strings.exists():
        rows.append(f"Its long strings are in {pointer(strings)} as plain lines:")
        rows.append(preview_lines(strings, _PREVIEW_TOKENS // 2))
    elif errors := error_lines(indented, _PREVIEW_TOKENS // 2):
        rows += ["Error-like lines:", *errors]
    return "\n".join(rows)


def _heading(output: LongOutput, what: str, pointer: Callable[[Path], str]) -> str:
    size = f"{counted(output.lines, 'line')}, {output.size:,} bytes"
    kept = f"but {output.loss}" if output.loss else "in full"
    return f"{output.status} {what} ({size}) is in {pointer(output.path)} {kept}.".lstrip()
