"""A block is the unit of what a pager shows. It draws itself as rows of a given width."""

from collections.abc import Callable
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text
from textual.strip import Strip

from dynctx.tui.render.rows import BLANK, plain, rows

_FOLDER_WIDTH = 38


class Block:
    """The base class of blocks. A subclass implements `draw`, and its rows are cached until `changed` is called."""

    foldable = False
    spaced = True
    """Whether a blank row comes before it."""

    def __init__(self) -> None:
        self.unfolded: bool | None = None
        """None until the user clicks on it."""
        self._drawn_for: tuple[int, bool] | None = None
        self._rows: list[Strip] = []

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        """Return the block's rows, each at most `width` cells wide."""
        raise NotImplementedError

    def may_hold(self, words: str) -> bool:
        """Return False if a search for `words`, which are in lower case, can skip this block without drawing it."""
        return True

    def changed(self) -> None:
        """Drop the cached rows, so that the block is drawn again."""
        self._drawn_for = None

    def rows(self, width: int, all_unfolded: bool) -> list[Strip]:
        """Return the cached rows. `all_unfolded` applies unless the user has clicked on this block."""
        unfolded = all_unfolded if self.unfolded is None else self.unfolded
        if self._drawn_for != (width, unfolded):
            drawn = self.draw(width, unfolded)
            self._rows = [BLANK, *drawn] if self.spaced else drawn
            self._drawn_for = (width, unfolded)
        return self._rows


class RichBlock(Block):
    """Shows anything that rich can draw, with `mark` in the margin, or the rows from a function of the width."""

    def __init__(
        self, content: RenderableType | Callable[[int], list[Strip]], mark: Text | str = "", *, spaced: bool = True
    ) -> None:
        super().__init__()
        self.spaced = spaced
        self._content = content
        self._mark = mark

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        return self._content(width) if callable(self._content) else rows(self._content, width, self._mark)


def heading_block(root: Path) -> Block:
    """Return the first line of a conversation, which names the project's folder. It is part of the first paint."""
    folder = f"~/{root.relative_to(Path.home())}" if root.is_relative_to(Path.home()) else str(root)
    if len(folder) > _FOLDER_WIDTH:
        folder = f"…{folder[1 - _FOLDER_WIDTH :]}"
    hint = ("   /help lists commands and keys", "dim")
    return RichBlock(Text.assemble(("dynctx", "bold cyan"), "  ", plain(folder), hint))
