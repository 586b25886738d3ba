"""A page of a text file, bounded in lines and in bytes, in constant memory whatever the file's size."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dynctx.workspace.text import decode

_BLOCK = 1 << 20
_LARGEST_COUNTED = 200_000_000
_NUMBER_WIDTH = 6
"""The room that a line's number takes when the page is shown."""
_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Page:
    """Some consecutive lines of a file. `more` says whether anything follows them."""

    lines: list[str]
    total: int | None
    """Lines in the file; None when it is too large to count."""
    more: bool
    cut_at: int | None = None
    """If the page is only part of one long line, the byte of that line where it stops."""


def read_page(path: Path, first: int, most_lines: int, most_bytes: int, column: int = 0) -> Page:
    """Read a page that starts at line number `first`, `column` bytes into that line."""
    with path.open("rb") as file:
        total = count_lines(file) if path.stat().st_size <= _LARGEST_COUNTED else None
        file.seek(0)
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        _skip_lines(file, first - 1)
        _skip_bytes(file, column)
        lines: list[str] = []
        room = most_bytes
        while len(lines) < most_lines and (raw := file.readline(most_bytes + 1)):
            line = decode(raw.removesuffix(b"\n").removesuffix(b"\r")).replace("\0", "\\x00")
            room -= len(line.encode()) + _NUMBER_WIDTH
            if room < 0 and lines:
                return Page(lines, total, more=True)
            if len(raw) > most_bytes and not raw.endswith(b"\n"):
                text, used = codecs.utf_8_decode(raw[:most_bytes], "backslashreplace", False)
                return Page([text.replace("\0", "\\x00")], total, more=True, cut_at=column + used)
            lines.append(line)
        return Page(lines, total, more=bool(file.read(1)))


def count_lines(file: BinaryIO) -> int:
    """Count the lines from the current position, including a last line that has no line end."""
    count = 0
    last = b"\n"
    while block := file.read(_BLOCK):
        count += block.count(b"\n")
        last = block[-1:]
    return count if last == b"\n" else count + 1


def _skip_lines(file: BinaryIO, count: int) -> None:
    while count and (block := file.read(_BLOCK)):
        here = block.count(b"\n")
        if here >= count:
            file.seek(-len(block.split(b"\n", count)[-1]), os.SEEK_CUR)
            return
        count -= here


def _skip_bytes(file: BinaryIO, count: int) -> None:
    """Skip `count` bytes, but not past the end of the line. Then move on to the start of a character."""
    if not count:
        return
    while count and (piece := file.readline(min(count, _BLOCK))):
        if piece.endswith(b"\n"):
            file.seek(-1, os.SEEK_CUR)
            return
        count -= len(piece)
    ahead = file.read(3)  # A character has at most three continuation bytes.
    file.seek(-len(ahead.lstrip(_UTF8_CONTINUATION_BYTES)), os.SEEK_CUR)
