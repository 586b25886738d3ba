"""Cutting a file into chunks: code at its definitions, Markdown at its headings, and other text into windows."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from dynctx.codebase.symbols.outline import Definition, Outline

# Sizes are in characters.
_LARGEST = 2000
"""A longer chunk is split."""
_WINDOW = 1200
"""The size that the parts of a split chunk aim for."""
_SMALL = 160
"""Neighbours that together are shorter than this are joined, unless the file is short."""
_SHORT_FILE_LINES = 40
_LINES_TRIED_FOR_A_CUT = 8
_LONGEST_HEADING = 300
_LEAD_IN = ("#", "//", "/*", "*", "@", "[", "template")
"""How the comments, decorators and attributes above a definition begin."""
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*?)[ \t#]*$")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


class Chunk(NamedTuple):
    """A range of lines, counted from 1 and including `end`, and the definition or heading that it lies in."""

    start: int
    end: int
    symbol: str


def chunks(lines: list[str], outline: Outline) -> list[Chunk]:
    """Cut a file into chunks that together hold each of its non-blank lines once."""
    sizes = [0, *accumulate(map(len, lines))]  # The characters before each line.
    cuts = _cuts(lines, sizes, outline)
    pieces: list[Chunk] = []
    for start, end in pairwise(sorted(cuts)):
        size = sizes[end] - sizes[start]
        last = pieces[-1] if pieces else None
        before = sizes[last.end] - sizes[last.start - 1] if last else 0
        is_filler = size < _SMALL and not any(character.isalnum() for line in lines[start:end] for character in line)
        both_small = before + size < _SMALL and len(lines) > _SHORT_FILE_LINES
        if last and (is_filler or both_small):
            pieces[-1] = Chunk(last.start, end, last.symbol or cuts[start])
        else:
            pieces.append(Chunk(start + 1, end, cuts[start]))
    return [chunk for piece in pieces for chunk in _windows(lines, sizes, piece)]


def _cuts(lines: list[str], sizes: list[int], outline: Outline) -> dict[int, str]:
    """Return the index of each line where a piece starts, with the name of the definition that the piece lies in."""
    cuts = {0: "", len(lines): ""}
    for definition in outline.definitions:
        parent = outline.definitions[definition.parent] if definition.parent >= 0 else None
        if definition.kind in ("variable", "macro") and _size(sizes, definition) <= _SMALL:
            continue
        if parent and parent.is_callable and _size(sizes, parent) <= _LARGEST:
            continue
        cuts[_with_its_comments(lines, definition.start - 1)] = definition.qualified
        cuts.setdefault(min(definition.end, len(lines)), parent.qualified if parent else "")
    return cuts


def headings(lines: list[str]) -> Outline:
    """Return an outline of a Markdown file, with its sections as the definitions."""
    found = []
    fence = ""
    for number, line in enumerate(lines, 1):
        if mark := _FENCE.match(line):
            if not fence:
                fence = mark[1]
            elif mark[1].startswith(fence):
                fence = ""
        elif not fence and (heading := _HEADING.match(line[:_LONGEST_HEADING].rstrip())):
            found.append((number, len(heading[1]), heading[2]))
    sections: list[Definition] = []
    open_sections: list[tuple[int, int]] = []  # Each one's level, and its index in `sections`.
    for number, level, title in found:
        while open_sections and open_sections[-1][0] >= level:
            place = open_sections.pop()[1]
            sections[place] = sections[place]._replace(end=number - 1)
        parent = open_sections[-1][1] if open_sections else -1
        sections.append(Definition(title, "section", number, number, len(lines), parent, "", (), ""))
        open_sections.append((level, len(sections) - 1))
    return Outline(sections, [])


def _size(sizes: list[int], definition: Definition) -> int:
    return sizes[min(definition.end, len(sizes) - 1)] - sizes[definition.start - 1]


def _with_its_comments(lines: list[str], start: int) -> int:
    """Move a definition's first line up over the comments and decorators above it."""
    is_heading = lines[start].startswith("#")
    while start and not is_heading and lines[start - 1].lstrip().startswith(_LEAD_IN):
        start -= 1
    return start


def _windows(lines: list[str], sizes: list[int], piece: Chunk) -> Iterator[Chunk]:
    """Split a long piece where the text is least indented, preferably after a blank line. Drop blank ends."""
    start = piece.start - 1
    end = piece.end
    while start < end:
        cut = end
        if sizes[end] - sizes[start] > _LARGEST:
            cut = start + 1
            while sizes[cut] - sizes[start] < _WINDOW:
                cut += 1
            near = range(max(start + 1, cut - _LINES_TRIED_FOR_A_CUT), min(cut + 1, end))
            cut = min(
                near,
                key=lambda at: (bool(lines[at - 1].strip()), len(lines[at]) - len(lines[at].lstrip()), -at),
                default=end,
            )
        first = start
        last = cut
        while first < last and not lines[first].strip():
            first += 1
        while first < last and not lines[last - 1].strip():
            last -= 1
        if first < last:
            yield Chunk(first + 1, last, piece.symbol)
        start = cut
