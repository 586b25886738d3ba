"""This module draws Markdown as it streams. It cuts the text into pieces, and draws only the last two again."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.token import Token as Syntactic
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.text import Text
from textual.strip import Strip

from dynctx.text import printable
from dynctx.tui.render.rows import BLANK, rows

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["image", "reference"])
_BOX = re.compile(r"\A(\s*[-*+] )\[([ xX])\] ")
_MARGIN = "  "
_CODE_LINES = 16
_LONGEST_STYLED = 20_000
_CODE_THEME = ANSISyntaxTheme(
    {
        Syntactic.Comment: Style(dim=True),
        Syntactic.Keyword: Style(color="magenta"),
        Syntactic.Name.Function: Style(color="blue"),
        Syntactic.Name.Class: Style(color="blue"),
        Syntactic.Name.Tag: Style(color="blue"),
        Syntactic.Name.Builtin: Style(color="cyan"),
        Syntactic.Literal.String: Style(color="green"),
        Syntactic.Literal.Number: Style(color="cyan"),
        Syntactic.Generic.Inserted: Style(color="green"),
        Syntactic.Generic.Deleted: Style(color="red"),
    }
)


class StreamedMarkdown:
    """Draws a text that only grows, at one width."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._settled: list[Strip] = []
        self._settled_chars = 0
        self._spaced = True
        """Whether a blank row parts what is settled from the rest."""

    def draw(self, text: str) -> list[Strip]:
        """Return the rows of the whole text so far."""
        lines = text[self._settled_chars :].split("\n")
        drawn = list(self._settled)
        pieces = list(_pieces(_PARSER.parse(printable("\n".join(lines)))))
        for index, (token, spaced) in enumerate(pieces):
            assert token.map
            if index == 0:
                spaced = self._spaced
            if index == len(pieces) - 2:  # The last two may still turn out to be one, such as a table.
                self._settled = list(drawn)
                self._spaced = spaced
                self._settled_chars += sum(len(line) + 1 for line in lines[: token.map[0]])
            source = printable("\n".join(lines[slice(*token.map)]))
            if spaced and drawn:
                drawn.append(BLANK)
            drawn += _fence(token, self.width) if token.type == "fence" else _block(source, self.width)
        return drawn


def _pieces(tokens: list[Token]) -> Iterator[tuple[Token, bool]]:
    """Yield each top-level block or list item, and whether a blank row comes before it."""
    for index, token in enumerate(tokens):
        if token.type == "list_item_open" and token.level == 1:
            yield token, tokens[index - 1].nesting == 1
        elif token.level == 0 and token.map and not token.type.endswith("list_open"):
            yield token, True


def _fence(token: Token, width: int) -> list[Strip]:
    """Draw fenced code in short runs of lines, so that all but the last come from the cache as it grows."""
    lines = token.content.removesuffix("\n").split("\n")
    language = token.info.strip().partition(" ")[0]
    runs = ("\n".join(lines[start : start + _CODE_LINES]) for start in range(0, len(lines), _CODE_LINES))
    return [row for run in runs for row in _code(run, language, width)]


@lru_cache(256)
def _code(code: str, language: str, width: int) -> list[Strip]:
    return rows(_highlighted(code, language), width, _MARGIN * 2)


@lru_cache(64)
def _block(source: str, width: int) -> list[Strip]:
    """Draw one piece, keeping its line breaks and showing its checkboxes."""
    if len(source) > _LONGEST_STYLED:
        return rows(Text(source), width, _MARGIN)
    document = _Document("", hyperlinks=False)
    document.parsed = _PARSER.parse(_BOX.sub(lambda box: f"{box[1]}{'☐' if box[2] == ' ' else '☑'} ", source))
    for token in document.parsed:
        for child in token.children or ():
            if child.type == "softbreak":
                child.type = "hardbreak"
    drawn = rows(document, width, _MARGIN)
    filled = [index for index, row in enumerate(drawn) if row.text.strip()]
    return drawn[filled[0] : filled[-1] + 1] if filled else rows(Text(source.strip()), width, _MARGIN)


def _highlighted(code: str, language: str) -> Text:
    if len(code) > _LONGEST_STYLED:
        return Text(code)
    text = Syntax("", language or "text", theme=_CODE_THEME, word_wrap=True).highlight(code)
    text.remove_suffix("\n")
    text.justify = "default"
    return text


class _Heading(markdown.Heading):
    """A heading that is aligned left and has no frame."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    """A code block in the terminal's own colours."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _highlighted(self.text.plain.rstrip(), self.lexer_name)


class _Table(markdown.TableElement):
    """A table whose cells wrap instead of being cut."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Document(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
