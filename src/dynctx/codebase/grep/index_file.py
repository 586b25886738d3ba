"""The index on disk: one file, replaced whole and never changed, so that any number of processes can map it.

    rows of the tiles | places | slots | files | the tree's snapshot | trailer

A file's number is its place among the snapshot's files, which are sorted by path.
"""

import marshal
import mmap
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dynctx.codebase.grep.signatures import PLACE, SLOT_FIELDS, WORDS, Rows, Slots, Tiles
from dynctx.config.paths import owner_only

FILE = np.dtype([("kind", "<u8"), ("size", "<u8")])

_MAGIC = b"dynctx-grep-2\0\0\0"
_TRAILER = struct.Struct("<5Q16s")
_CHECKSUM_BYTES = 8
_MARSHAL_VERSION = 4
_TILES_IN_A_SLAB = 8


class Damaged(Exception):
    """The index file is incomplete, corrupt, or of another version."""


class Base:
    """An index file, checked and mapped into memory."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size < _TRAILER.size + _CHECKSUM_BYTES:
                raise Damaged
            flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
            data = memoryview(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))
        *ends, magic = _TRAILER.unpack(data[-_TRAILER.size - _CHECKSUM_BYTES : -_CHECKSUM_BYTES])
        if magic != _MAGIC or xxhash.xxh3_64_digest(data[:-_CHECKSUM_BYTES]) != data[-_CHECKSUM_BYTES:]:
            raise Damaged
        rows, places, slots, files, snapshot = (data[start:end] for start, end in zip([0, *ends], ends, strict=False))
        self.identity = identity(status)
        self.size = status.st_size
        self.tiles = Tiles(
            np.frombuffer(rows, np.uint64).reshape(-1, WORDS),
            np.frombuffer(places, PLACE),
            np.frombuffer(slots, np.int32).reshape(-1, SLOT_FIELDS),
        )
        self.files = np.frombuffer(files, FILE)
        self.snapshot: dict[str, Any] = marshal.loads(snapshot)
        self.stamps: dict[str, int] = self.snapshot["files"]
        self.paths = tuple(self.stamps)  # The garbage collector would go through a list on each full pass.


def identity(status: os.stat_result) -> tuple[int, ...]:
    """Return a value that differs once the file has been replaced or changed."""
    return status.st_ino, status.st_size, status.st_mtime_ns


class BaseWriter:
    """Writes a new index file, streaming its tiles to a draft. The caller must hold the build lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._draft = path.with_suffix(".draft")
        self._file = open(self._draft, "wb", opener=owner_only)  # noqa: SIM115
        self._checksum = xxhash.xxh3_64()
        self._waiting: dict[int, list[tuple[Rows, Slots]]] = {}
        """The tiles of each height that do not fill a slab yet."""
        self._rows_written = 0
        self._places: list[tuple[int, int, int]] = []
        self._slots: list[bytes] = []

    def add(self, tiles: Iterable[tuple[Rows, Slots]]) -> None:
        for rows, slots in tiles:
            slab = self._waiting.setdefault(len(rows), [])
            slab.append((rows, slots))
            if len(slab) == _TILES_IN_A_SLAB:
                self._write_slab(len(rows))

    def finish(self, files: NDArray[np.void], snapshot: dict[str, Any]) -> None:
        """Write the remaining sections and the checksum, and move the draft into place."""
        for height in list(self._waiting):
            self._write_slab(height)
        sections = (
            b"",  # The rows are written already, and only their end is needed.
            np.array(self._places, PLACE).tobytes(),
            b"".join(self._slots),
            files.tobytes(),
            marshal.dumps(snapshot, _MARSHAL_VERSION),
        )
        ends = [self._write(section) for section in sections]
        self._write(_TRAILER.pack(*ends, _MAGIC))
        self._file.write(self._checksum.digest())
        self._file.close()  # No fsync: after a power cut the checksum tells.
        self._draft.replace(self._path)

    def close(self) -> None:
        """Delete the draft, if it was not finished."""
        self._draft.unlink(missing_ok=True)
        self._file.close()

    def _write_slab(self, height: int) -> None:
        """Write the waiting tiles of one height: the first row of each, then the second row of each, and so on."""
        slab = self._waiting.pop(height)
        self._write(np.stack([rows for rows, _ in slab], axis=1).tobytes())
        for number, (_, slots) in enumerate(slab):
            self._places.append((self._rows_written + number, height, len(slab)))
            self._slots.append(slots.tobytes())
        self._rows_written += height * len(slab)

    def _write(self, data: bytes) -> int:
        """Append `data`, and return the offset of its end."""
        self._checksum.update(data)
        self._file.write(data)
        return self._file.tell()
