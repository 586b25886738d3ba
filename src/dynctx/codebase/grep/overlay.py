"""Signatures, in memory, of the files that have changed since the base was written."""

import struct

import numpy as np
from numpy.typing import NDArray

from dynctx.codebase.grep import grams
from dynctx.codebase.grep.blocks import PLAIN, UNREAD, Cut
from dynctx.codebase.grep.signatures import Probes, evaluate

SPAN = struct.Struct("3i")
"""A block's offset, length and first line. Spans are kept packed, as a search may pass on many thousands."""

_CAPACITY = 4096


class Overlay:
    """A fixed-size table with one bitmap for each block of the changed files."""

    def __init__(self) -> None:
        self.unread: set[str] = set()
        self._bitmaps = np.zeros((_CAPACITY, (1 << grams.BITS) // 8), np.uint8)
        self._blocks: list[tuple[str, int, bytes] | None] = []
        """For each row in use: its block's file, offset and span."""
        self._free: list[int] = []
        self._rows: dict[str, list[int]] = {}

    def add(self, path: str, cut: Cut) -> bool:
        """Add a file's blocks. Return False, and add nothing, if there is no room."""
        if len(cut.blocks) > _CAPACITY - len(self._blocks) + len(self._free):
            return False
        if cut.kind == UNREAD:
            self.unread.add(path)
        self._rows[path] = []
        for offset, length, line, features in cut.blocks:
            if not self._free:
                self._free.append(len(self._blocks))
                self._blocks.append(None)
            row = self._free.pop()
            self._rows[path].append(row)
            self._bitmaps[row] = features
            span = SPAN.pack(offset, length, line) if cut.kind == PLAIN else b""
            self._blocks[row] = (path, offset, span)
        return True

    def discard(self, path: str) -> None:
        self.unread.discard(path)
        for row in self._rows.pop(path, ()):
            self._blocks[row] = None
            self._free.append(row)

    def select(self, wanted: Probes) -> dict[str, bytes]:
        """Return the files that may match, each with the spans of its blocks that may. Only a plain file has any."""
        found = dict.fromkeys(self.unread, b"")
        if not self._blocks:
            return found
        blocks = (self._blocks[row] for row in evaluate(wanted, self._having).nonzero()[0].tolist())
        for path, _, span in sorted(filter(None, blocks)):
            found[path] = found.get(path, b"") + span
        return found

    def _having(self, hashes: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """Return, for each row, 1 if it has all of the hashes and otherwise 0."""
        bits = self._bitmaps[: len(self._blocks), hashes >> 3] >> (hashes & 7) & 1
        found: NDArray[np.uint32] = np.bitwise_and.reduce(bits, axis=1)
        return found
