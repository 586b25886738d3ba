"""A unified diff as coloured, numbered lines. The signs stay, so it reads the same without colour."""

import re
from collections.abc import Iterator

from rich.text import Text
from textual.strip import Strip

from dynctx.tui.render.rows import plain, rows
from dynctx.tui.widgets.pager import Block

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_FILE = re.compile(r"diff --git (.*) \1$|diff --git (.*)")
_STYLES = {"+": "green", "-": "red"}
_LINES_A_BLOCK = 50

Line = tuple[str, str, str]
"""Its margin, its text and their style."""


def diff_lines(diff: str) -> Iterator[Line]:
    old = new = left = 0
    first = True
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        if left > 0 and sign in (" ", "+", "-"):
            yield f"{old if sign == '-' else new:>4} {sign} ", line[1:].removesuffix("\r"), _STYLES.get(sign, "")
            old, new, left = old + (sign != "+"), new + (sign != "-"), left - 1 - (sign == " ")
        elif hunk := _HUNK.match(line):
            old, new, left = int(hunk[1]), int(hunk[3]), int(hunk[2] or 1) + int(hunk[4] or 1)
            yield from [("   ⋮", "", "dim")] * (not first)
            first = False
        elif file := _FILE.match(line):
            yield from [("", "", ""), ("", file[1] or file[2], "bold")]
            first = True
        elif line and not line.startswith(("--- ", "+++ ", "index ")):
            yield "       ", line, "dim"


def diff_rows(lines: list[Line], width: int) -> list[Strip]:
    return [
        row
        for margin, text, style in lines
        for row in rows(plain(text, style), width, Text.assemble((margin[:-2], "dim"), (margin[-2:], style)))
    ]


def tally(lines: list[Line]) -> Text:
    added, removed = (sum(style == colour for *_, style in lines) for colour in _STYLES.values())
    return Text.assemble((f"+{added}", "green"), " ", (f"-{removed}", "red"))


def diff_blocks(diff: str) -> list[Block]:
    lines = list(diff_lines(diff))
    return [_Lines(lines[start : start + _LINES_A_BLOCK]) for start in range(0, len(lines), _LINES_A_BLOCK)]


class _Lines(Block):
    spaced = False

    def __init__(self, lines: list[Line]) -> None:
        super().__init__()
        self._lines = lines

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        return diff_rows(self._lines, width)
