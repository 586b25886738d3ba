"""This module draws a unified diff as coloured, numbered lines. The signs stay, so it reads without colour."""

import re
from collections.abc import Iterator

from rich.text import Text
from textual.strip import Strip

from dynctx.tui.render.base import Block
from dynctx.tui.render.rows import plain, rows

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_FILE = re.compile(r"diff --git (.*) \1$|diff --git (.*)")
_STYLES = {"+": "green", "-": "red"}
_LINES_A_BLOCK = 50

Line = tuple[str, str, str]
"""A line of a diff: its margin, its text and their style."""


def diff_lines(diff: str) -> Iterator[Line]:
    """Parse a unified diff into numbered lines."""
    old_number = 0
    new_number = 0
    remaining = 0  # The hunk's old lines and its new lines, so an unchanged one counts twice.
    first_hunk = True
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        if remaining > 0 and sign in (" ", "+", "-"):
            number = old_number if sign == "-" else new_number
            yield f"{number:>4} {sign} ", line[1:].removesuffix("\r"), _STYLES.get(sign, "")
            if sign != "+":
                old_number += 1
                remaining -= 1
            if sign != "-":
                new_number += 1
                remaining -= 1
        elif hunk := _HUNK.match(line):
            old_number = int(hunk[1])
            new_number = int(hunk[3])
            remaining = int(hunk[2] or 1) + int(hunk[4] or 1)
            if not first_hunk:
                yield "   ⋮", "", "dim"
            first_hunk = False
        elif file := _FILE.match(line):
            yield "", "", ""
            yield "", file[1] or file[2], "bold"
            first_hunk = True
        elif line and not line.startswith(("--- ", "+++ ", "index ")):
            yield "       ", line, "dim"


def diff_rows(lines: list[Line], width: int) -> list[Strip]:
    """Draw the lines of a diff, wrapped to `width`."""
    return [
        row
        for margin, text, style in lines
        for row in rows(plain(text, style), width, Text.assemble((margin[:-2], "dim"), (margin[-2:], style)))
    ]


def diffstat(lines: list[Line]) -> Text:
    """Return the numbers of added and removed lines, as in "+3 -1"."""
    styles = [style for *_, style in lines]
    added = styles.count(_STYLES["+"])
    removed = styles.count(_STYLES["-"])
    return Text.assemble((f"+{added}", "green"), " ", (f"-{removed}", "red"))


def diff_blocks(diff: str) -> list[Block]:
    """Return a diff as several short blocks, so that a pager draws only those in view."""
    lines = list(diff_lines(diff))
    return [_DiffBlock(lines[start : start + _LINES_A_BLOCK]) for start in range(0, len(lines), _LINES_A_BLOCK)]


class _DiffBlock(Block):
    spaced = False

    def __init__(self, lines: list[Line]) -> None:
        super().__init__()
        self._lines = lines

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        return diff_rows(self._lines, width)
