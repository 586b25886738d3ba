"""Parts of files as `read` shows them: without what the model already has, and within a budget."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dynctx.codebase.definitions import Source
from dynctx.codebase.symbols.outline import Definition
from dynctx.context.conversation import Conversation
from dynctx.context.views import HEADING_MARK, unchanged_mark

_LONG_DOCSTRING_LINES = 12
_KEPT_DOCSTRING_LINES = 3
_SHORTEST_SKIPPED = 200
"""In characters. For less than this, a mark would save too little."""
_LINE_NUMBER = re.compile(r"^\d+\t", re.MULTILINE)


@dataclass
class Excerpt:
    """Consecutive lines of a file."""

    path: str
    first: int
    lines: list[str]
    label: str = ""
    gaps: dict[int, tuple[int, str]] = field(default_factory=dict)
    """For the first line of each stretch that is left out, its last line and the reason."""
    footer: str = ""

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1

    def holds(self, other: "Excerpt") -> bool:
        """Return whether all of `other` is shown here."""
        is_inside = self.path == other.path and self.first <= other.first and other.last <= self.last
        own_gaps = (start for start, (end, _) in self.gaps.items() if start <= other.last and other.first <= end)
        return is_inside and all(start in other.gaps for start in own_gaps)

    def rows(self) -> Iterator[tuple[int, str]]:
        """Yield each row that is shown, with the number of the line at which it starts."""
        number = self.first
        while number <= self.last:
            if number in self.gaps:
                end, reason = self.gaps[number]
                yield number, f"[{number}-{end}: {reason}]"
                number = end + 1
            else:
                yield number, self.lines[number - self.first]
                number += 1

    def body(self) -> str:
        return "\n".join(row for _, row in self.rows())

    def render(self, room: int) -> str:
        """Return the heading and as many rows as fit in `room` bytes, with the target that gives the rest."""
        rows: list[str] = []
        last = self.last
        footer = self.footer
        for number, row in self.rows():
            room -= len(row.encode()) + 1
            if room < 0 and rows:
                last = number - 1
                footer = f"[More: {self.path}:{number}-{self.last}] {footer}".rstrip()
                break
            rows.append(row)
        heading = f"{HEADING_MARK}{self.path}:{self.first}-{last} {self.label}".rstrip()
        return "\n".join([heading, *rows, footer] if footer else [heading, *rows])


def excerpt_of(path: str, source: Source, definition: Definition) -> Excerpt:
    """Return a whole definition, but for the overload stubs in it and the middle of each long docstring."""
    first = source.first_line(definition)
    excerpt = Excerpt(path, first, source.lines[first - 1 : definition.end], source.qualified(definition))
    inside = _definitions_in(excerpt, source)
    kept = source.without_stubs(inside)
    for each in inside:
        if each not in kept:
            excerpt.gaps[each.start] = (each.end, "overload")
        elif (lines := source.documentation(each)) and lines[1] - lines[0] >= _LONG_DOCSTRING_LINES:
            excerpt.gaps[lines[0] + _KEPT_DOCSTRING_LINES] = (lines[1] - 1, "docs")
    return excerpt


class Held:
    """Knows which text the next request holds anyway, by comparing it with the results that are not folded."""

    def __init__(self, conversation: Conversation) -> None:
        self._results: list[tuple[int, str, str]] = []
        """Each result's step, its call's arguments and its text."""
        for exchange in reversed(conversation.exchanges):
            for call in exchange.calls:
                result = exchange.results.get(call.id)
                if result and f"result:{call.id}" not in exchange.folded:
                    self._results.append((exchange.step, call.arguments, result.text))

    def skip_in(self, excerpt: Excerpt, source: Source | None) -> None:
        """Leave out the whole excerpt if it is held, or else each definition in it that is."""
        texts = [
            (step, f"\n{_LINE_NUMBER.sub('', text)}\n")
            for step, arguments, text in self._results
            if excerpt.path in arguments or excerpt.path in text
        ]
        if not texts:
            return
        parts = [excerpt]
        if source:
            parts += [excerpt_of(excerpt.path, source, each) for each in _definitions_in(excerpt, source)]
        skipped_to = 0
        for part in parts:
            if part.first <= skipped_to or not excerpt.first <= part.first <= part.last <= excerpt.last:
                continue
            # A range is the way to see a docstring that was left out, so there only the whole text counts.
            forms = ["\n".join(part.lines), part.body()] if excerpt.gaps else ["\n".join(part.lines)]
            step = next((step for step, text in texts for form in forms if f"\n{form}\n" in text), None)
            if step is not None and len(forms[-1]) >= _SHORTEST_SKIPPED:
                name = "" if part is excerpt else f"{part.label}, "
                excerpt.gaps[part.first] = (part.last, f"{name}{unchanged_mark(step)}")
                skipped_to = part.last


def rendered(items: Sequence[Excerpt | str], room: int) -> str:
    """Join excerpts and messages. If they don't fit, the longest are cut, so that each gets its share."""
    shown: list[Excerpt | str] = []
    for index, item in enumerate(items):
        others = [(at, each) for at, each in enumerate(items) if isinstance(each, Excerpt) and at != index]
        is_repeated = isinstance(item, Excerpt) and any(
            other.holds(item) and (at < index or not item.holds(other)) for at, other in others
        )
        if not is_repeated:
            shown.append(item)
    texts = [each if isinstance(each, str) else each.render(room) for each in shown]
    by_size = sorted(range(len(shown)), key=lambda index: len(texts[index]))
    for done, index in enumerate(by_size):
        share = room // (len(shown) - done)
        if len(texts[index].encode()) > share and isinstance(item := shown[index], Excerpt):
            texts[index] = item.render(share)
        room -= len(texts[index].encode())
    return "\n".join(texts)


def _definitions_in(excerpt: Excerpt, source: Source) -> list[Definition]:
    return [each for each in source.outline.definitions if excerpt.first <= each.start and each.end <= excerpt.last]
