"""A pager scrolls through blocks. It draws only those in view, so its speed does not depend on their number."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from rich.cells import cell_len
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from dynctx.tui.render.base import Block
from dynctx.tui.render.rows import BLANK, POINTER

_WHEEL_ROWS = 3
_ROWS_ABOVE_MATCH = 2

_Position = tuple[int, int]
"""A block's index, and a row in it."""


class Pager(Widget):
    """Shows a list of blocks, which the user can scroll, search, select from and unfold."""

    @dataclass
    class PointerClicked(Message):
        """The user clicked on a `$CTX/...` pointer."""

        pointer: str

    def __init__(self, blocks: list[Block], *, follow: bool) -> None:
        """With `follow`, it keeps to the end unless the user has scrolled away."""
        super().__init__()
        self._follow = follow
        self._unfolded = False
        self._query = ""
        self._found: _Position = (0, -1)
        self._frame: list[tuple[_Position, Strip]] = []
        self._fitted: dict[tuple[int, int], tuple[Strip, Strip]] = {}
        """The last frame's rows by identity and width, each with what was painted for it."""
        self.show(blocks)

    @property
    def has_more(self) -> bool:
        """Whether there are rows below those in view."""
        return self._top is not None and self._top < self._last_top()

    def show(self, blocks: list[Block]) -> None:
        """Replace the blocks, and go back to the start or the end."""
        self.blocks = blocks
        self._top: _Position | None = None if self._follow else (0, 0)
        """The first row in view, or None while the view keeps to the end."""
        self.refresh()

    def move(self, count: int) -> None:
        """Scroll by so many rows, upward if negative."""
        last = self._last_top()
        start = min(self._top or last, last)
        passed = list(islice(self._walk(start, 1 if count > 0 else -1), abs(count) + 1))
        top = passed[-1] if passed else start
        self._top = None if self._follow and top >= last else min(top, last)
        self.refresh()

    def turn_page(self, direction: int) -> None:
        self.move(direction * max(1, self.size.height - 2))

    def jump(self, *, to_end: bool) -> None:
        if to_end:
            self._top = None if self._follow else self._last_top()
        else:
            self._top = (0, 0)
        self.refresh()

    def find(self, words: str) -> bool:
        """Scroll to the next row that has `words`, wrapping round at the end. Return whether there is one."""
        query = words.lower()
        start = self._found if query == self._query else (0, -1)
        self._query = query
        count = len(self.blocks)
        if not count:
            return False
        for unwrapped in range(start[0], start[0] + count + 1):
            index = unwrapped % count
            if not self.blocks[index].may_hold(query):
                continue
            for number, row in enumerate(self._rows(index)):
                if (unwrapped, number) > start and query in row.text.lower():
                    self._found = (index, number)
                    self._top = self._found
                    self.move(-_ROWS_ABOVE_MATCH if self._top <= self._last_top() else 0)
                    return True
        return False

    def fold_all(self) -> None:
        """Unfold every block, or fold them all again."""
        self._unfolded = not self._unfolded
        for block in self.blocks:
            block.unfolded = None
        self.refresh()

    def catch_up(self) -> None:
        """Repaint the rows that differ. Call it after the blocks have changed."""
        pairs = zip_longest(self._frame, self._in_view())
        differing = [y for y, (old, new) in enumerate(pairs) if not (old and new) or old[1] is not new[1]]
        if differing:
            self.refresh(Region(0, differing[0], self.size.width, differing[-1] - differing[0] + 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Paint from cached rows, where Textual would style each again. This rules out padding and borders."""
        width, height = self.size
        self._frame = self._in_view()
        known = self._fitted
        self._fitted = {}
        lines = []
        for row in map(self._highlighted, range(height)):
            fitted = known.get((id(row), width), (row, None))[1]
            if fitted is None:
                fitted = row.adjust_cell_length(width, Style())
                for each in self.get_line_filters():
                    fitted = fitted.apply_filter(each, self.styles.background)
            self._fitted[id(row), width] = row, fitted
            lines.append(fitted.crop(crop.x, crop.right))
        return lines[crop.y : crop.bottom]

    def render_line(self, y: int) -> Strip:
        """Return one row. Textual asks for this only to find the character under the mouse."""
        return self._highlighted(y).adjust_cell_length(self.size.width, Style()).apply_offsets(0, y)

    def _highlighted(self, y: int) -> Strip:
        """Return row `y` of the view, with the selection or the search match in reverse video."""
        row = self._frame[y][1] if y < len(self._frame) else BLANK
        span = self.text_selection.get_span(y) if self.text_selection else None
        if not span and self._query and (at := row.text.lower().find(self._query)) >= 0:
            span = at, at + len(self._query)
        if not span:
            return row
        start = cell_len(row.text[: span[0]])
        end = cell_len(row.text if span[1] < 0 else row.text[: span[1]])
        return Strip.join([row.crop(0, start), row.crop(start, end).apply_style(Style(reverse=True)), row.crop(end)])

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        lines = [row.text for _, row in self._frame]
        text = selection.extract("\n".join([*lines, *[" "] * (self.size.height - len(lines))]))
        return "\n".join(line.rstrip() for line in text.split("\n")), "\n"

    def on_click(self, event: events.Click) -> None:
        """Report a click on a pointer, or fold or unfold the block that was clicked."""
        at = event.get_content_offset(self)
        if not at or at.y >= len(self._frame) or self.text_selection:
            return
        (index, _), row = self._frame[at.y]
        column = len(row.crop(0, at.x).text)
        if pointer := next((m[0] for m in POINTER.finditer(row.text) if m.start() <= column < m.end()), None):
            self.post_message(self.PointerClicked(pointer))
        elif index < len(self.blocks) and (block := self.blocks[index]).foldable:
            block.unfolded = not (self._unfolded if block.unfolded is None else block.unfolded)
            self._top = min(self._frame[0][0], (index, 0)) if self._top or block.unfolded else None
            self.move(0)

    def on_mouse_scroll_up(self) -> None:
        self.move(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(_WHEEL_ROWS)

    def _in_view(self) -> list[tuple[_Position, Strip]]:
        top = min(self._top, self._last_top()) if self._top else self._last_top()
        return [
            (position, self._rows(position[0])[position[1]])
            for position in islice(self._walk(top, 1), self.size.height)
        ]

    def _rows(self, index: int) -> list[Strip]:
        return self.blocks[index].rows(self.size.width, self._unfolded)

    def _walk(self, start: _Position, step: int) -> Iterator[_Position]:
        """Yield the position of each row from `start` on, downward if `step` is 1 and upward if it is -1."""
        if not self.blocks:
            return
        first_block, first_row = start
        for index in range(first_block, len(self.blocks) if step > 0 else -1, step):
            for number in range(len(self._rows(index)))[::step]:
                if index != first_block or (number - first_row) * step >= 0:
                    yield index, number

    def _last_top(self) -> _Position:
        """Return the first row in view when the pager is scrolled to its end."""
        missing = self.size.height
        for index in reversed(range(len(self.blocks))):
            missing -= len(self._rows(index))
            if missing <= 0:
                return index, -missing
        return 0, 0
