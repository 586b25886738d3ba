"""Many matches as one answer for a model: the telling ones first, exact totals, and all of them in a file."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from dynctx.codebase.definitions import read_source
from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.relevance import Relevance
from dynctx.codebase.symbols.languages import language_of
from dynctx.store.capped import CappedFile
from dynctx.workspace.ripgrep import Found, Line, Ripgrep
from dynctx.workspace.text import decode

PAGE_MATCHES = 100
_MOST_RANKED = 20_000
_WINDOW = 300
_LONGEST_SAVED = 1000
_SHARE_OF_A_FILE = 10
_LARGEST_LABELLED = 500_000


@dataclass(frozen=True, slots=True)
class Hit:
    """A matching line. `file` is its absolute path, and `name` the path that the model is shown."""

    file: str
    name: str
    number: int
    text: str


class Around(NamedTuple):
    """How many lines to show before and after each match."""

    before: int
    after: int

    def lines(self, number: int) -> range:
        return range(number - self.before, number + self.after + 1)


class Matches:
    """The matches of one search.

    `locate` turns ripgrep's path into the absolute one and the model's, or hides the file with None.
    """

    def __init__(
        self, pattern: Pattern, locate: Callable[[str], tuple[str, str] | None], save: Callable[[], CappedFile]
    ) -> None:
        self.total = 0
        self.files: Counter[str] = Counter()
        """How many lines match in each file."""
        self.saved: CappedFile | None = None
        self._pattern = pattern
        self._locate = locate
        self._save = save
        self._kept: dict[tuple[str, str], list[tuple[int, str]]] = {}

    def gather(self, search: Iterable[Found], cancelled: threading.Event) -> None:
        """Past a limit, matches are counted and saved but no longer kept."""
        for path, numbers, texts in search:
            if cancelled.is_set():
                return
            if not (place := self._locate(path)):
                continue
            self.files[place[1]] += len(numbers)
            rows = list(zip(numbers, texts, strict=True))
            if self.total < _MOST_RANKED:
                self._kept.setdefault(place, []).extend((number, text[: _LONGEST_SAVED + 1]) for number, text in rows)
            else:
                self.save().write(_listed(place[1], rows))
            self.total += len(rows)

    def save(self) -> CappedFile:
        if not self.saved:
            self.saved = self._save()
            for (_, name), rows in sorted(self._kept.items()):
                self.saved.write(_listed(name, rows))
        return self.saved

    def ranked(self) -> list[Hit]:
        """Return the hits in order. If they don't fit a page, each file's first few come before any file's others."""
        relevance = Relevance(self._pattern)
        share = _SHARE_OF_A_FILE if self.total > PAGE_MATCHES else PAGE_MATCHES
        order = {place: relevance.of_file(place[1], [text for _, text in rows]) for place, rows in self._kept.items()}
        hits: list[tuple[int, bool, Hit]] = []
        for place in sorted(order, key=lambda place: (order[place], place)):
            rows = self._kept[place]
            rows = sorted(rows, key=lambda row: relevance.of_line(row[1])) if order[place][1] < 2 else rows
            hits += [(order[place][0], at >= share, Hit(*place, *row)) for at, row in enumerate(rows)]
        return [hit for _, _, hit in sorted(hits, key=lambda item: item[:2])]

    def page(self, hits: list[Hit], around: Around, room: int) -> tuple[list[str], int]:
        """Return the rows for as many of the first hits as fit in `room` bytes, and how many those are."""
        hits = hits[:PAGE_MATCHES]
        lines = self._lines(hits, around)
        chosen: dict[str, _FileRows] = {}
        count = 0
        for hit in hits:
            if count and room < 0:
                break
            if hit.name not in chosen:
                chosen[hit.name] = _FileRows(hit.file)
                room -= len(hit.name) + 1
            rows = chosen[hit.name]
            known = lines.get(hit.file, {})
            room -= rows.add_match(
                hit.number, _window(known[hit.number]) if hit.number in known else hit.text[:_WINDOW]
            )
            for number in sorted(around.lines(hit.number), key=lambda each: abs(each - hit.number)):
                if number in known and room > 0:
                    room -= rows.add_context(number, _window(known[number]), hit.number)
            count += 1
        return [row for name, rows in chosen.items() for row in (name, *rows.shown(with_gaps=any(around)))], count

    def _lines(self, hits: list[Hit], around: Around) -> dict[str, dict[int, Line]]:
        """Search the page's files again, for the context and for where a match lies in a long line."""
        wanted: dict[str, set[int]] = {}
        for hit in hits:
            if any(around) or len(hit.text.encode()) > _WINDOW:
                wanted.setdefault(hit.file, set()).update(around.lines(hit.number))
        if not wanted:
            return {}
        most = max(
            sum(number <= max(wanted[file]) for number, _ in rows)
            for (file, _), rows in self._kept.items()
            if file in wanted
        )
        flags = [*self._pattern.flags(), f"-B{around.before}", f"-A{around.after}", f"--max-count={most}"]
        by_file = groupby(Ripgrep(Path(os.sep), list(wanted), flags).lines(), attrgetter("path"))
        return {file: {line.number: line for line in lines if line.number in wanted[file]} for file, lines in by_file}


class _FileRows:
    """The rows of one file. Each match stands under the name and the lines of the definition that holds it."""

    def __init__(self, file: str) -> None:
        path = Path(file)
        is_parsed = language_of(file) and path.is_file() and path.stat().st_size <= _LARGEST_LABELLED
        self._source = read_source(path) if is_parsed else None
        self._rows: dict[int, str] = {}
        self._labels: dict[int, str] = {}
        """For each row, the label of the match that it is shown for."""

    def add_match(self, number: int, text: str) -> int:
        """Add a matching line, and return about how many bytes that takes."""
        label = ""
        if self._source and (holder := self._source.innermost(number)):
            label = f"[{self._source.qualified(holder)} {holder.start}-{holder.end}]"
        size = len(text.encode()) + len(f"{number}:\n")
        if label not in self._labels.values():
            size += len(label) + 1
        self._rows[number] = f"{number}:{text}"
        self._labels[number] = label
        return size

    def add_context(self, number: int, text: str, match: int) -> int:
        if number in self._rows:
            return 0
        self._rows[number] = f"{number}-{text}"
        self._labels[number] = self._labels[match]
        return len(self._rows[number].encode()) + 1

    def shown(self, *, with_gaps: bool) -> Iterator[str]:
        label = ""
        for index, number in enumerate(sorted(self._rows)):
            if self._labels[number] != label:
                label = self._labels[number]
                yield label or "[top level]"
            elif with_gaps and index and number - 1 not in self._rows:
                yield "--"
            yield self._rows[number]


def _window(line: Line) -> str:
    text = line.text.rstrip(b"\r\n")
    if len(text) <= _WINDOW:
        return decode(text)
    start = max(0, min((line.start or 0) - _WINDOW // 3, len(text) - _WINDOW))
    more = f" [of {len(text):,} bytes; more: read offset={line.number}, column={start}]"
    before = "…" if start else ""
    after = "…" if start + _WINDOW < len(text) else ""
    return before + text[start : start + _WINDOW].decode(errors="ignore") + after + more


def _listed(name: str, rows: list[tuple[int, str]]) -> bytes:
    lines = []
    for number, text in rows:
        shown = f"{text[:_LONGEST_SAVED]}…" if len(text) > _LONGEST_SAVED else text
        lines.append(f"{name}:{number}:{shown}\n")
    return "".join(lines).encode(errors="replace")
