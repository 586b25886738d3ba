"""Cutting a file into chunks: code at its definitions, Markdown at its headings, and other text into windows."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from dynctx.codebase.symbols.outline import Definition, Outline

_LARGEST, _WINDOW, _SMALL = 2000, 1200, 160
_LEAD_IN = ("#", "//", "/*", "*", "@", "[", "template")
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*?)[ \t#]*$")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


class Chunk(NamedTuple):
    start: int
    end: int
    symbol: str


def chunks(lines: list[str], outline: Outline) -> list[Chunk]:
    sizes = [0, *accumulate(map(len, lines))]
    cuts = {0: "", len(lines): ""}
    for definition in outline.definitions:
        around = outline.definitions[definition.parent] if definition.parent >= 0 else None
        is_long = sizes[min(definition.end, len(lines))] - sizes[definition.start - 1] > _SMALL
        if (definition.kind in ("variable", "macro") and not is_long) or (
            around and around.is_callable and _size(sizes, around) <= _LARGEST
        ):
            continue
        cuts[_with_its_comments(lines, definition.start - 1)] = definition.qualified
        cuts.setdefault(min(definition.end, len(lines)), around.qualified if around else "")
    pieces: list[Chunk] = []
    for start, end in pairwise(sorted(cuts)):
        size, last = sizes[end] - sizes[start], pieces[-1] if pieces else None
        before = sizes[last.end] - sizes[last.start - 1] if last else 0
        is_filler = size < _SMALL and not any(character.isalnum() for line in lines[start:end] for character in line)
        if last and (is_filler or (before + size < _SMALL and len(lines) > 40)):
            pieces[-1] = Chunk(last.start, end, last.symbol or cuts[start])
        else:
            pieces.append(Chunk(start + 1, end, cuts[start]))
    return [chunk for piece in pieces for chunk in _windows(lines, sizes, piece)]


def headings(lines: list[str]) -> Outline:
    """A Markdown file's sections, as its definitions."""
    found, fence = [], ""
    for number, line in enumerate(lines, 1):
        if mark := _FENCE.match(line):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        elif not fence and (heading := _HEADING.match(line[:300].rstrip())):
            found.append((number, len(heading[1]), heading[2]))
    sections: list[Definition] = []
    open_ones: list[tuple[int, int]] = []
    for number, level, title in found:
        while open_ones and open_ones[-1][0] >= level:
            place = open_ones.pop()[1]
            sections[place] = sections[place]._replace(end=number - 1)
        sections.append(
            Definition(title, "section", number, number, len(lines), open_ones[-1][1] if open_ones else -1, "", (), "")
        )
        open_ones.append((level, len(sections) - 1))
    return Outline(sections, [])


def _size(sizes: list[int], definition: Definition) -> int:
    return sizes[min(definition.end, len(sizes) - 1)] - sizes[definition.start - 1]


def _with_its_comments(lines: list[str], start: int) -> int:
    is_heading = lines[start].startswith("#")
    while start and not is_heading and lines[start - 1].lstrip().startswith(_LEAD_IN):
        start -= 1
    return start


def _windows(lines: list[str], sizes: list[int], piece: Chunk) -> Iterator[Chunk]:
    """A long piece is cut where the text is least indented, and best after a blank line. Blank ends are dropped."""
    start, end = piece.start - 1, piece.end
    while start < end:
        cut = end
        if sizes[end] - sizes[start] > _LARGEST:
            cut = start + 1
            while sizes[cut] - sizes[start] < _WINDOW:
                cut += 1
            near = range(max(start + 1, cut - 8), min(cut + 1, end))
            cut = min(
                near,
                key=lambda at: (bool(lines[at - 1].strip()), len(lines[at]) - len(lines[at].lstrip()), -at),
                default=end,
            )
        first, last = start, cut
        while first < last and not lines[first].strip():
            first += 1
        while first < last and not lines[last - 1].strip():
            last -= 1
        if first < last:
            yield Chunk(first + 1, last, piece.symbol)
        start = cut
