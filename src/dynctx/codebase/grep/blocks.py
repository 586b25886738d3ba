"""A file as ripgrep will see it, cut into blocks of whole lines."""

import codecs
import os
import stat
from typing import NamedTuple

import stringzilla

from dynctx.codebase.grep import grams, shapes
from dynctx.workspace.text import SAFELY, is_utf16

BLOCK = 16_384
LARGEST_FILE = 100_000_000
_SURELY_IN_THE_FIRST_BUFFER = 32_768
_FIRST_READ = 3
"""ripgrep first reads this many bytes, to look for a byte order mark."""

PLAIN, UNUSUAL, BINARY, UNREAD = range(4)
"""The kinds of file. Only ripgrep verifies a file that is not plain. An unread one is a candidate for every search."""


class Block(NamedTuple):
    """A run of whole lines: its place in bytes, the number of its first line, and its features."""

    offset: int
    length: int
    line: int
    features: grams.Bitmap


class Cut(NamedTuple):
    """A file's kind, its size in bytes, and its blocks."""

    kind: int
    size: int
    blocks: list[Block]


def cut(path: str) -> Cut:
    """Read a file and cut it into blocks of about equal size."""
    try:
        size, data = _read(path)
    except OSError:
        return Cut(UNREAD, 0, [])
    if data is None:
        return Cut(UNREAD, size, [])
    kind = PLAIN
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    if is_utf16(data):
        kind = UNUSUAL
        data = data.decode("utf-16", errors="replace").encode()
    if (nul := data.find(b"\0")) >= 0:
        # ripgrep stops at the read that brings a NUL, so only the lines before that read can match.
        early = nul < _SURELY_IN_THE_FIRST_BUFFER and kind == PLAIN and not start
        searched = min(_FIRST_READ, nul) if early else nul
        kind = BINARY
        data = data[: data.rfind(b"\n", 0, searched) + 1]
    if kind == PLAIN and grams.has_lookalikes(data):
        kind = UNUSUAL
    blocks = []
    line = 1
    block_size = len(data) // (len(data) // BLOCK + 1)
    while start < len(data):
        end = data.find(b"\n", start + block_size) + 1 or len(data)
        block = data[start:end]
        blocks.append(Block(start, len(block), line, grams.of_block(block + b"\n" + shapes.labels(block))))
        start = end
        line += stringzilla.count(block, b"\n")
    return Cut(kind, size, blocks)


def has_nul(path: str) -> bool:
    """Return whether the file holds a NUL byte, or is too large to tell."""
    data = _read(path)[1]
    return data is None or b"\0" in data


def _read(path: str) -> tuple[int, bytes | None]:
    """Return a file's size and bytes. The bytes are None if it is too large or not a regular file.

    Of a file that is plainly binary, only the start is read.
    """
    with os.fdopen(os.open(path, SAFELY), "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            return 0, None
        data = file.read(_SURELY_IN_THE_FIRST_BUFFER)
        if b"\0" in data and not is_utf16(data) and not data.startswith(codecs.BOM_UTF8):
            return status.st_size, data
        if status.st_size > LARGEST_FILE:
            return status.st_size, None
        return status.st_size, data + file.readall()
