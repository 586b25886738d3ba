"""This module draws rich text as rows. Nothing is read as markup, and no control character gets through."""

import io
import re

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme
from textual.strip import Strip

from dynctx.text import printable

BLANK = Strip([])
POINTER = re.compile(r"\$CTX/[\w./-]*\w")

# Only the terminal's own colours are used, so light and dark both work without asking which it is.
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.h1": "bold underline",
        **{f"markdown.h{level}": "bold" for level in range(2, 7)},
        "markdown.block_quote": "italic",
        "markdown.item.bullet": "none",
        "markdown.item.number": "none",
        "markdown.link": "none",
        "markdown.link_url": "underline",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
    }
)
_CONSOLE = Console(file=io.StringIO(), markup=False, emoji=False, highlight=False, theme=_THEME, no_color=False)
_PLAIN = Style()


def plain(text: str, style: str = "") -> Text:
    """Return untrusted text in a form that is safe to show, with its `$CTX` pointers underlined."""
    shown = Text(printable(text).expandtabs(4), style)
    shown.highlight_regex(POINTER, "underline")
    return shown


def rows(content: RenderableType, width: int, first: Text | str = "", rest: Text | str | None = None) -> list[Strip]:
    """Wrap `content` beside a margin. That is `first` in the first row, and then `rest` or as many spaces."""
    margin = _segments(first)
    indent = Segment.get_line_length(margin)
    later = _segments(" " * indent if rest is None else rest)
    options = _CONSOLE.options.update(width=max(4, width - indent))
    options.encoding = "utf-8"
    return [
        Strip([*(later if number else margin), *(Segment(printable(s.text), s.style or _PLAIN) for s in line)])
        for number, line in enumerate(_CONSOLE.render_lines(content, options, pad=False))
    ]


def with_margin(strips: list[Strip], first: Text | str, rest: Text | str) -> list[Strip]:
    """Put `first` before the first of some rows, and `rest` before each of the others."""
    margin = _segments(first)
    later = _segments(rest)
    return [Strip([*(later if number else margin), *strip]) for number, strip in enumerate(strips)]


def no_wrap(text: Text) -> Text:
    """Make `text` end with an ellipsis at the edge instead of wrapping, and return it."""
    text.no_wrap = True
    text.overflow = "ellipsis"
    return text


def _segments(text: Text | str) -> list[Segment]:
    styled = Text.assemble(text)
    return [Segment(segment.text, segment.style or _PLAIN) for segment in styled.render(_CONSOLE) if segment.text]
