"""The form of a terminal's log: each command with its folder, its output and its exit code."""

from contextlib import suppress
from pathlib import Path

from dynctx.store.capped import CappedFile

COMMAND_QUOTA = 1_000_000
_LONGEST_LOG = 20_000_000


def opening_lines(command: str, folder: Path) -> str:
    return f"[in {folder}]\n$ {command}\n"


def closing_line(exit_code: int | None, output: CappedFile, detail: str = "") -> bytes:
    """Return the line that ends a command's section, after a line break if `output` ends without one."""
    outcome = "ended" if exit_code is None else f"exit code {exit_code}"
    line = f"[{outcome}{detail}]\n".encode(errors="replace")
    return b"\n" + line if output.mid_line else line


def next_section(log: Path, quota: int) -> CappedFile:
    """Open the log for the next command's output.

    Each command has its own quota, so one flood doesn't push out the rest. A log that has grown long is first renamed
    to `.earlier.log`, which replaces the previous one.
    """
    with suppress(FileNotFoundError):
        if log.stat().st_size > min(quota, _LONGEST_LOG):
            earlier = log.with_suffix(".earlier.log")
            lost = f" The {earlier.stat().st_size:,} bytes before that were dropped." if earlier.exists() else ""
            log.replace(earlier)
            log.touch(0o600)
            log.write_text(f"[dynctx: what came before is in {earlier.name}.{lost}]\n")
    return CappedFile(log, min(quota, COMMAND_QUOTA), append=True)
