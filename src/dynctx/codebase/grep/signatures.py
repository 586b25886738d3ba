"""Bit-sliced signatures: a Bloom filter for each block, stored transposed so that a query reads a few short rows.

Blocks with about as many features share a tile. A tile has a column for each block and as many rows as they need.
Tiles of one height are stored in slabs, with their rows interleaved, so that a query's reads lie close together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynctx.codebase.grep import grams
from dynctx.codebase.grep.plan import AllOf, Need

COLUMNS = 512
"""The blocks in a tile. With this many, a row is one cache line."""
WORDS = COLUMNS // 64
_ROWS_A_FEATURE = 2.14
_HEIGHTS = [int(15 * 1.2**step) | 1 for step in range(24)]
"""The heights that a tile may have, in units of 64 rows.

They are odd because a gram's last byte reaches only the high bits of its hash, which an even height would fold away.
"""
_SAMPLED_TILES = 4
"""How many tiles are read to tell which hashes are rare."""
_FIRST_ROUND = 9
_MOST_PROBES = 32

Slots = NDArray[np.int32]
"""For each column: its block's file, offset, length and first line."""
SLOT_FIELDS = 4
NO_FILE = -1
"""The file of an empty column. As an index it picks an array's last item."""

Rows = NDArray[np.uint64]
PLACE = np.dtype([("start", "<i8"), ("height", "<u4"), ("stride", "<u4")])
"""Where a tile is among all the rows: its first row, its number of rows, and the distance from each to the next."""
Probes = list[int] | tuple[bool, list["Probes"]]
"""Either a list of hashes that must all be set, or a pair: True for all or False for any, and the parts."""


def probes(need: Need) -> Probes | None:
    """Return the hashes to look up for `need`, or None if any block may match."""
    if isinstance(need, str):
        return grams.of_string(need) or None
    parts = [probes(part) for part in need.parts]
    known = [part for part in parts if part is not None]
    if not isinstance(need, AllOf):
        return (False, known) if known and len(known) == len(parts) else None
    hashes = [each for part in known if isinstance(part, list) for each in part]
    merged: list[Probes] = [hashes] if hashes else []
    merged += [part for part in known if not isinstance(part, list)]
    return (True, merged) if merged else None


def evaluate(wanted: Probes, having: Callable[[NDArray[np.uint32]], NDArray[Any]]) -> NDArray[Any]:
    """Return a bit for each block: whether it may match. `having` gives the same for a plain list of hashes."""
    if isinstance(wanted, list):
        return having(np.array(wanted, np.uint32))
    every, parts = wanted
    return reduce(np.bitwise_and if every else np.bitwise_or, (evaluate(part, having) for part in parts))


def tile(columns: Sequence[grams.Bitmap]) -> Rows:
    """Fold and transpose some blocks' bitmaps into the rows of one tile. A hash's row is the hash modulo the height."""
    bitmaps = np.stack(columns).view(np.uint64)
    width = bitmaps.shape[1]
    ideal = _ROWS_A_FEATURE * np.bitwise_count(bitmaps).sum() / len(columns) / 64
    words = min(_HEIGHTS, key=lambda height: abs(height - ideal))
    folded = np.zeros((COLUMNS, words), np.uint64)
    for start in range(0, width, words):
        folded[: len(columns), : width - start] |= bitmaps[:, start : start + words]
    bits = np.unpackbits(folded.view(np.uint8), axis=1, bitorder="little")
    # Eight columns to a byte before transposing leaves an eighth of the work.
    packed = np.einsum("gbh,b->gh", bits.reshape(-1, 8, words * 64), 1 << np.arange(8, dtype=np.uint8))
    return np.ascontiguousarray(packed.T).view(np.uint64)


@dataclass
class Tiles:
    """All the tiles of an index."""

    rows: Rows
    places: NDArray[np.void]
    """A `PLACE` for each tile."""
    slots: Slots

    def __post_init__(self) -> None:
        self._starts = self.places["start"].copy()
        self._heights = self.places["height"].copy()
        self._strides = self.places["stride"].copy()
        middle = len(self.places) // 2
        self._sample = slice(middle, middle + _SAMPLED_TILES)

    def __iter__(self) -> Iterator[Rows]:
        """Yield the rows of each tile."""
        for start, height, stride in self.places.tolist():
            yield self.rows[start : start + height * stride : stride]

    def select(self, wanted: Probes) -> Slots:
        """Return the slots of the blocks that may match."""
        words = evaluate(wanted, self._having).ravel()
        live = words.nonzero()[0]
        bits = np.unpackbits(words[live].view(np.uint8), bitorder="little").view(bool).nonzero()[0]
        found: Slots = self.slots.take(live[bits >> 6] << 6 | bits & 63, axis=0)
        return found

    def _having(self, hashes: NDArray[np.uint32]) -> Rows:
        """Return a row for each tile, with a bit for each block that has all of the hashes.

        Each row read is a cache miss. So the rarest hashes go first, and the others only to the tiles that still match.
        """
        if len(hashes) <= _FIRST_ROUND:
            return np.bitwise_and.reduce(self._rows(hashes, slice(None)))  # type: ignore[no-any-return]
        hashes = hashes[np.bitwise_count(self._rows(hashes, self._sample)).sum(axis=(1, 2)).argsort()]
        found: Rows = np.bitwise_and.reduce(self._rows(hashes[:_FIRST_ROUND], slice(None)))
        live = (found != 0).view(np.uint64).nonzero()[0]
        found[live] &= np.bitwise_and.reduce(self._rows(hashes[_FIRST_ROUND:_MOST_PROBES], live))
        return found

    def _rows(self, hashes: NDArray[np.uint32], tiles: slice | NDArray[np.intp]) -> Rows:
        """Return each hash's row in each of the given tiles."""
        numbers = hashes[:, None] % self._heights[tiles] * self._strides[tiles] + self._starts[tiles]
        rows: Rows = self.rows.take(numbers, axis=0)
        return rows
