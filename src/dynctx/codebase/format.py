"""Hits and symbols as text, for a model and for the terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from dynctx.codebase.search.hits import Hit

if TYPE_CHECKING:
    from dynctx.codebase.symbols.places import Place

_HEADINGS = {
    "refs": "Uses of",
    "callers": "Calls of",
    "callees": "Called by",
    "subclasses": "Derived from",
    "implementations": "Derived from",
    "blast": "Reached by a change to",
}
_MENTIONS = "Other lines with the name:"
_GUESSED_TESTS = "Tests, guessed by name:"
_MOST_GUESSED_TESTS_A_FILE = 3
_TEST_USES_SHOWN = 3
_WIDTH = 140


def hit_rows(hits: Sequence[Hit], prefix: str = "", *, lines: bool = True) -> Iterator[str]:
    """Yield a heading for each hit, with `prefix` before its path, and its sample lines if `lines` is set."""
    for hit in hits:
        yield f"{prefix}{hit.path}:{hit.start}-{hit.end} {hit.symbol}".rstrip()
        if lines:
            yield from (f"  {number}: {text}" for number, text in hit.lines)


def place_rows(kind: str, places: Sequence["Place"], *, brief_tests: bool = False) -> Iterator[str]:
    """Yield the rows that answer a symbol question of this `kind`.

    With `brief_tests`, a test file's first uses stand for the rest, of which only the line numbers are given.
    """
    if kind == "outline":
        yield from (f"{'  ' * each.depth}{_span(each)} {each.text[:_WIDTH]}" for each in places)
    elif kind == "def":
        yield from (f"{each.path}:{_span(each)} {each.kind} {each.symbol}: {each.text[:_WIDTH]}" for each in places)
    else:
        yield from _by_definition(kind, places, brief_tests=brief_tests)


def _by_definition(kind: str, places: Sequence["Place"], *, brief_tests: bool) -> Iterator[str]:
    """Yield a section for each definition. Those of one name often have the same mentions, which are listed once."""
    listed: set[tuple[str, int]] = set()
    for subject, group in groupby(places, lambda each: each.of):
        yield f"{_HEADINGS[kind]} {subject}"
        related = list(group)
        mentions = {(each.path, each.line) for each in related if each.kind == "mention"}
        if mentions and mentions == listed:
            yield from _related(kind, [each for each in related if each.kind != "mention"], brief_tests=brief_tests)
            yield f"{_MENTIONS} the same as above."
        else:
            yield from _related(kind, related, brief_tests=brief_tests)
            listed = mentions or listed


def _related(kind: str, places: list["Place"], *, brief_tests: bool) -> Iterator[str]:
    """Yield the places related to one definition, by file, with tests and guesses under their own headings."""
    for heading, group in groupby(places, lambda each: _heading(kind, each)):
        if heading:
            yield heading
        for path, in_file in groupby(group, lambda each: each.path):
            if kind in ("refs", "callers") or heading == _MENTIONS:
                yield path
                yield from _uses(list(in_file), brief_tests=brief_tests)
                continue
            names = [f"{each.symbol}:{each.line}" for each in in_file]
            if heading == _GUESSED_TESTS and len(names) > _MOST_GUESSED_TESTS_A_FILE:
                names = [f"{len(names)} of them"]
            yield f"{path}: {', '.join(names)}"
    if kind == "blast" and not any(each.test for each in places):
        yield "No test was found that reaches it."


def _uses(places: list["Place"], *, brief_tests: bool) -> Iterator[str]:
    """Yield the rows for the uses in one file."""
    whole = places
    if brief_tests and places[0].test and len(places) > 2 * _TEST_USES_SHOWN:
        whole = places[:_TEST_USES_SHOWN]
    yield from (f"  {each.line} in {each.symbol}: {each.text[:_WIDTH]}" for each in whole)
    rest = ", ".join(str(each.line) for each in places[len(whole) :])
    yield from (f"  also on lines {numbers}" for numbers in textwrap.wrap(rest, _WIDTH))


def _heading(kind: str, place: "Place") -> str:
    if place.kind == "mention":
        return _MENTIONS
    if kind == "callers" and place.kind == "use":
        return "Used without a call:"
    if kind == "blast" and place.test:
        return _GUESSED_TESTS if place.guess else "Tests:"
    return "Guessed by name:" if place.guess else ""


def _span(place: "Place") -> str:
    return f"{place.line}-{place.end}" if place.end > place.line else str(place.line)
