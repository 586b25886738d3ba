"""A file's bytes while several changes are made to them, and where those changes lie in the end."""

from bisect import bisect_right
from itertools import accumulate

from dynctx.errors import DynctxError
from dynctx.workspace.edits import Replacement, Splice, line_numbers, splices_for, with_conventions
from dynctx.workspace.text import LARGEST_EDIT, wide_encoding


class Draft:
    """A file in the making. One in UTF-16 or UTF-32 is edited as UTF-8, and saved as it was."""

    def __init__(self, data: bytes) -> None:
        self._encoding = wide_encoding(data)
        try:
            self._data = data.decode(self._encoding).encode() if self._encoding else data
        except UnicodeError as error:
            raise DynctxError(f"It starts as {self._encoding} but is not valid: {error}") from error
        self._changed: list[tuple[int, int]] = []
        """The start and the end of each change, as offsets into the bytes as they are now."""

    def text(self) -> str:
        return self._data.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def saved(self) -> bytes:
        return self._data.decode().encode(self._encoding) if self._encoding else self._data

    def replace(self, replacement: Replacement) -> None:
        self._splice(splices_for(self._data, replacement))

    def insert(self, text: str, after_line: int | None) -> None:
        """Insert whole lines after a line, or for None at the end."""
        offset = len(self._data)
        if after_line is not None:
            offset = min(offset, sum(len(line) + 1 for line in self._data.split(b"\n", after_line)[:after_line]))
        if not text.endswith("\n"):
            text += "\n"
        if self.text() and self._data[offset - 1 : offset] != b"\n":
            text = f"\n{text}"
        lines = with_conventions(text.encode(), self._data.removeprefix("\ufeff".encode()))
        if len(self._data) + len(lines) > LARGEST_EDIT:
            raise DynctxError(f"The file would be over {LARGEST_EDIT:,} bytes. Change it with a command.")
        self._splice([Splice(offset, offset, lines)])

    def changed_lines(self) -> list[tuple[int, int]]:
        """Return the first and last line of each change, in order. Those that overlap are merged."""
        spans = sorted(self._changed)
        firsts = line_numbers(self._data, [start for start, _ in spans])
        ranges: list[tuple[int, int]] = []
        for first, (start, end) in zip(firsts, spans, strict=True):
            last = first + self._data.count(b"\n", start, max(start, end - 1))
            if ranges and first <= ranges[-1][1]:
                ranges[-1] = (ranges[-1][0], max(last, ranges[-1][1]))
            else:
                ranges.append((first, last))
        return ranges

    def _splice(self, splices: list[Splice]) -> None:
        """Make splices that are in order and don't overlap, and move the earlier changes along."""
        ends = [each.end for each in splices]
        shifts = [0, *accumulate(len(each.data) - (each.end - each.start) for each in splices)]

        def moved(offset: int) -> int:
            before = bisect_right(ends, offset)
            if before < len(splices):
                offset = min(offset, splices[before].start)  # What lay inside a splice is now at its start.
            return offset + shifts[before]

        self._changed = [(moved(start), max(moved(start), moved(end - 1) + 1)) for start, end in self._changed]
        pieces = []
        done = 0
        for splice, shift in zip(splices, shifts, strict=False):
            start, end = _differing(self._data[splice.start : splice.end], splice.data)
            self._changed.append((splice.start + shift + start, splice.start + shift + end))
            pieces += [self._data[done : splice.start], splice.data]
            done = splice.end
        self._data = b"".join([*pieces, self._data[done:]])


def _common_start(one: bytes, other: bytes) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))


def _differing(old: bytes, new: bytes) -> tuple[int, int]:
    """Return the part of `new` that differs from `old`, without the line breaks at its start."""
    start = _common_start(old, new)
    end = len(new) - _common_start(old[start:][::-1], new[start:][::-1])
    return end - len(new[start:end].lstrip(b"\r\n") or new[start:end]), end
