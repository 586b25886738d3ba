"""These blocks show the text of a conversation: messages, notices, answers and thinking."""

from collections.abc import Mapping
from functools import lru_cache

from rich.table import Table
from rich.text import Text
from textual.strip import Strip

from dynctx.text import one_line
from dynctx.tui.render.base import Block, RichBlock
from dynctx.tui.render.markdown import StreamedMarkdown
from dynctx.tui.render.rows import no_wrap, plain, rows

_NOTICE_MARKS = {"red": "✗ ", "yellow": "! "}


def user_block(text: str) -> Block:
    """Return a message of the user's."""
    return RichBlock(plain(text, "bold"), Text("› ", "bold cyan"))


def notice_block(text: str, style: str = "yellow") -> Block:
    """Return a remark from dynctx itself: red for an error, yellow for a warning, and otherwise dim."""
    return RichBlock(plain(text, style), Text(_NOTICE_MARKS.get(style, "  "), style))


def listing_block(items: Mapping[str, str], if_empty: str = "") -> Block:
    """Return names and their descriptions in two columns."""
    if not items:
        return RichBlock(Text(if_empty, "dim"), "  ")
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=10, max_width=30, overflow="fold")
    table.add_column(overflow="fold")
    for name, text in items.items():
        table.add_row(plain(name, "cyan"), plain(text))
    return RichBlock(table, "  ")


class MarkdownBlock(Block):
    """Shows Markdown, such as the model's answer. Its text may grow as it streams."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.text = text
        self._markdown: StreamedMarkdown | None = None

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        if not self._markdown or self._markdown.width != width:
            self._markdown = StreamedMarkdown(width)
        return self._markdown.draw(self.text)


class DetailsBlock(Block):
    """Shows thinking or a summary. It takes one line until it is unfolded."""

    foldable = True

    def __init__(self, title: str, text: str = "") -> None:
        super().__init__()
        self.title = title
        self.text = text

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        if unfolded:
            lines = (row for line in self.text.strip().split("\n") for row in _detail_rows(line, width))
            return [*rows(Text(f"▾ {self.title}", "dim"), width), *lines]
        last_line = self.text.rstrip()[-2000:].rpartition("\n")[2]
        preview = Text.assemble(f"▸ {self.title}  ", (one_line(last_line, width), "italic"), style="dim")
        return rows(no_wrap(preview), width)


@lru_cache(2000)
def _detail_rows(line: str, width: int) -> list[Strip]:
    return rows(plain(line, "dim italic"), width, "  ")
