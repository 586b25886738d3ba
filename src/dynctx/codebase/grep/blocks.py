"""A file as ripgrep will see it, cut into blocks of whole lines."""

import codecs
import os
import stat
from typing import NamedTuple

import stringzilla

from dynctx.codebase.grep import grams
from dynctx.workspace.text import SAFELY, is_utf16

BLOCK = 16_384
LARGEST_FILE = 100_000_000
_SURELY_IN_THE_FIRST_READ = 32_768

PLAIN, UNUSUAL, BINARY, UNREAD = range(4)
"""Only ripgrep verifies a file that is not plain. An unread one is a candidate for every search."""


class Block(NamedTuple):
    offset: int
    length: int
    line: int
    features: grams.Bitmap


class Cut(NamedTuple):
    kind: int
    size: int
    blocks: list[Block]


def cut(path: str) -> Cut:
    try:
        size, data = _read(path)
    except OSError:
        return Cut(UNREAD, 0, [])
    if data is None:
        return Cut(UNREAD, size, [])
    kind, start = PLAIN, len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    if is_utf16(data):
        kind, data = UNUSUAL, data.decode("utf-16", errors="replace").encode()
    if (nul := data.find(b"\0")) >= 0:
        # ripgrep stops at the read that brings a NUL. Its first read is of three bytes.
        early = nul < _SURELY_IN_THE_FIRST_READ and kind == PLAIN and not start
        kind, data = BINARY, data[: data.rfind(b"\n", 0, min(3, nul) if early else nul) + 1]
    if kind == PLAIN and grams.has_lookalikes(data):
        kind = UNUSUAL
    blocks, line = [], 1
    even = len(data) // (len(data) // BLOCK + 1)
    while start < len(data):
        end = data.find(b"\n", start + even) + 1 or len(data)
        block = data[start:end]
        blocks.append(Block(start, len(block), line, grams.of_block(block)))
        start, line = end, line + stringzilla.count(block, b"\n")
    return Cut(kind, size, blocks)


def has_nul(path: str) -> bool:
    """Or is too large to tell."""
    data = _read(path)[1]
    return data is None or b"\0" in data


def _read(path: str) -> tuple[int, bytes | None]:
    with os.fdopen(os.open(path, SAFELY), "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            return 0, None
        data = file.read(_SURELY_IN_THE_FIRST_READ)
        if b"\0" in data and not is_utf16(data) and not data.startswith(codecs.BOM_UTF8):
            return status.st_size, data
        return status.st_size, data + file.readall() if status.st_size <= LARGEST_FILE else None
