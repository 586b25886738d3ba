"""Many matches as one answer for a model: the telling ones first, exact totals, and all of them in a file."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.relevance import Relevance
from dynctx.store.capped import CappedFile
from dynctx.workspace.ripgrep import Found, Line, Ripgrep
from dynctx.workspace.text import decode

PAGE_MATCHES = 100
_MOST_RANKED = 20_000
_WINDOW = 300
_LONGEST_SAVED = 1000
_SHARE_OF_A_FILE = 10


@dataclass(frozen=True, slots=True)
class Hit:
    """A matching line. `file` is its absolute path, and `name` the path that the model is shown."""

    file: str
    name: str
    number: int
    text: str


class Matches:
    """`locate` turns ripgrep's path into the absolute one and the model's, or hides the file with None."""

    def __init__(
        self, pattern: Pattern, locate: Callable[[str], tuple[str, str] | None], save: Callable[[], CappedFile]
    ) -> None:
        self.total = 0
        self.files: set[str] = set()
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
            self.files.add(place[0])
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
        """If they don't fit a page, each file's first few come before any file's others."""
        relevance = Relevance(self._pattern)
        share = _SHARE_OF_A_FILE if self.total > PAGE_MATCHES else PAGE_MATCHES
        order = {place: relevance.of_file(place[1], [text for _, text in rows]) for place, rows in self._kept.items()}
        hits: list[tuple[int, bool, Hit]] = []
        for place in sorted(order, key=lambda place: (order[place], place)):
            rows = self._kept[place]
            rows = sorted(rows, key=lambda row: relevance.of_line(row[1])) if order[place][1] < 2 else rows
            hits += [(order[place][0], at >= share, Hit(*place, *row)) for at, row in enumerate(rows)]
        return [hit for _, _, hit in sorted(hits, key=lambda item: item[:2])]

    def page(self, hits: list[Hit], context: int, room: int) -> tuple[list[str], int]:
        """The rows for as many of the first hits as fit in `room` bytes, and how many those are."""
        hits = hits[:PAGE_MATCHES]
        lines = self._lines(hits, context)
        chosen: dict[str, dict[int, str]] = {}
        count = 0
        for hit in hits:
            if count and room < 0:
                break
            room -= 0 if hit.name in chosen else len(hit.name) + 1
            rows = chosen.setdefault(hit.name, {})
            known = lines.get(hit.file, {})
            rows[hit.number] = (
                f"{hit.number}:{_window(known[hit.number]) if hit.number in known else hit.text[:_WINDOW]}"
            )
            room -= len(rows[hit.number].encode()) + 1
            for number in sorted(
                range(hit.number - context, hit.number + context + 1), key=lambda n: abs(n - hit.number)
            ):
                if number in known and number not in rows and room > 0:
                    rows[number] = f"{number}-{_window(known[number])}"
                    room -= len(rows[number].encode()) + 1
            count += 1
        return [row for name, rows in chosen.items() for row in (name, *_with_gaps(rows, context))], count

    def _lines(self, hits: list[Hit], context: int) -> dict[str, dict[int, Line]]:
        """Context, and where a match lies in a long line, come from a second search of the page's files."""
        wanted: dict[str, set[int]] = {}
        for hit in hits:
            if context or len(hit.text.encode()) > _WINDOW:
                wanted.setdefault(hit.file, set()).update(range(hit.number - context, hit.number + context + 1))
        if not wanted:
            return {}
        most = max(
            sum(number <= max(wanted[file]) for number, _ in rows)
            for (file, _), rows in self._kept.items()
            if file in wanted
        )
        flags = [*self._pattern.flags(), f"--context={context}", f"--max-count={most}"]
        by_file = groupby(Ripgrep(Path(os.sep), list(wanted), flags).lines(), attrgetter("path"))
        return {file: {line.number: line for line in lines if line.number in wanted[file]} for file, lines in by_file}


def _with_gaps(rows: dict[int, str], context: int) -> Iterator[str]:
    for at, number in enumerate(sorted(rows)):
        if context and at and number - 1 not in rows:
            yield "--"
        yield rows[number]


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
