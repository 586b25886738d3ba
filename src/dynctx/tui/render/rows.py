"""Rich text as rows of a given width. Nothing is read as markup, and no control character gets through."""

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
    shown = Text(printable(text).expandtabs(4), style)
    shown.highlight_regex(POINTER, "underline")
    return shown


def rows(content: RenderableType, width: int, first: Text | str = "", rest: Text | str | None = None) -> list[Strip]:
    """Wrapped beside a margin, which is `first` and then `rest`, or as many spaces."""
    margin = _segments(first)
    indent = Segment.get_line_length(margin)
    later = _segments(" " * indent if rest is None else rest)
    options = _CONSOLE.options.update(width=max(4, width - indent))
    options.encoding = "utf-8"
    return [
        Strip([*(later if number else margin), *(Segment(printable(s.text), s.style or _PLAIN) for s in line)])
        for number, line in enumerate(_CONSOLE.render_lines(content, options, pad=False))
    ]


def beside(strips: list[Strip], first: Text | str, rest: Text | str) -> list[Strip]:
    margin, later = _segments(first), _segments(rest)
    return [Strip([*(later if number else margin), *strip]) for number, strip in enumerate(strips)]


def single(text: Text) -> Text:
    """Cut at the edge rather than wrapped."""
    text.no_wrap, text.overflow = True, "ellipsis"
    return text


def _segments(text: Text | str) -> list[Segment]:
    styled = Text.assemble(text)
    return [Segment(segment.text, segment.style or _PLAIN) for segment in styled.render(_CONSOLE) if segment.text]
