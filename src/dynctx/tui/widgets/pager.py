"""A scrolling list of blocks that draws only those in view, so that its speed does not depend on their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from rich.cells import cell_len
from rich.console import RenderableType
from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from dynctx.tui.render.rows import BLANK, POINTER, rows

_WHEEL_ROWS = 3

_Place = tuple[int, int]
"""A block's index, and a row in it."""


class Block:
    foldable = False
    spaced = True
    """Whether a blank row comes before it."""

    def __init__(self) -> None:
        self.unfolded: bool | None = None
        """None until the user clicks on it."""
        self._drawn: tuple[tuple[int, bool], list[Strip]] | None = None

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        raise NotImplementedError

    def may_hold(self, words: str) -> bool:
        """A quick test before a search draws it. `words` are in lower case."""
        return True

    def changed(self) -> None:
        self._drawn = None

    def rows(self, width: int, all_unfolded: bool) -> list[Strip]:
        key = (width, all_unfolded if self.unfolded is None else self.unfolded)
        if not self._drawn or self._drawn[0] != key:
            self._drawn = key, [BLANK] * self.spaced + self.draw(*key)
        return self._drawn[1]


class Shown(Block):
    """Anything that rich can draw, or a function of the width that gives the rows."""

    def __init__(
        self, content: RenderableType | Callable[[int], list[Strip]], mark: Text | str = "", *, spaced: bool = True
    ) -> None:
        super().__init__()
        self._content, self._mark, self.spaced = content, mark, spaced

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        return self._content(width) if callable(self._content) else rows(self._content, width, self._mark)


class Pager(Widget):
    @dataclass
    class PointerClicked(Message):
        pointer: str

    def __init__(self, blocks: list[Block], *, follow: bool) -> None:
        """With `follow`, it keeps to the end unless the user has scrolled away."""
        super().__init__()
        self._follow = follow
        self._unfolded = False
        self._sought = ""
        self._found: _Place = (0, -1)
        self._frame: list[tuple[_Place, Strip]] = []
        self._fitted: dict[tuple[int, int], tuple[Strip, Strip]] = {}
        """The last frame's rows by identity and width, each with what was painted for it."""
        self.show(blocks)

    @property
    def has_more(self) -> bool:
        """Whether there are rows below those in view."""
        return self._top is not None and self._top < self._last_top()

    def show(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self._top: _Place | None = None if self._follow else (0, 0)
        self.refresh()

    def move(self, count: int) -> None:
        """Scroll by so many rows, upward if negative."""
        last = self._last_top()
        top = min(self._top or last, last)
        *_, top = top, *islice(self._walk(top, 1 if count > 0 else -1), abs(count) + 1)
        self._top = None if self._follow and top >= last else min(top, last)
        self.refresh()

    def turn_page(self, direction: int) -> None:
        self.move(direction * max(1, self.size.height - 2))

    def jump(self, *, to_end: bool) -> None:
        self._top = (None if self._follow else self._last_top()) if to_end else (0, 0)
        self.refresh()

    def find(self, words: str) -> bool:
        """Scroll to the next row that has them, going round at the end."""
        again, self._sought = words.lower() == self._sought, words.lower()
        start, count = self._found if again else (0, -1), len(self.blocks)
        for turn in range(start[0], start[0] + count + 1 if count else 0):
            if self.blocks[index := turn % count].may_hold(self._sought):
                for number, row in enumerate(self._rows(index)):
                    if (turn, number) > start and self._sought in row.text.lower():
                        self._top = self._found = (index, number)
                        self.move(-2 * (self._top <= self._last_top()))
                        return True
        return False

    def fold_all(self) -> None:
        self._unfolded = not self._unfolded
        for block in self.blocks:
            block.unfolded = None
        self.refresh()

    def catch_up(self) -> None:
        """After its blocks have changed: paint the rows that differ."""
        pairs = zip_longest(self._frame, self._in_view())
        differing = [y for y, (old, new) in enumerate(pairs) if not (old and new) or old[1] is not new[1]]
        if differing:
            self.refresh(Region(0, differing[0], self.size.width, differing[-1] - differing[0] + 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual's own would style every row again on each scroll. So a pager can have no padding or border."""
        self._frame, (width, height) = self._in_view(), self.size
        known, self._fitted, lines = self._fitted, {}, []
        for row in map(self._marked, range(height)):
            fitted = known.get((id(row), width), (row, None))[1]
            if fitted is None:
                fitted = row.adjust_cell_length(width, Style())
                for each in self.get_line_filters():
                    fitted = fitted.apply_filter(each, self.styles.background)
            self._fitted[id(row), width] = row, fitted
            lines.append(fitted.crop(crop.x, crop.right))
        return lines[crop.y : crop.bottom]

    def render_line(self, y: int) -> Strip:
        """Only asked for to find the character under the mouse."""
        return self._marked(y).adjust_cell_length(self.size.width, Style()).apply_offsets(0, y)

    def _marked(self, y: int) -> Strip:
        row = self._frame[y][1] if y < len(self._frame) else BLANK
        span = self.text_selection.get_span(y) if self.text_selection else None
        if not span and self._sought and (at := row.text.lower().find(self._sought)) >= 0:
            span = at, at + len(self._sought)
        if not span:
            return row
        start, end = (cell_len(row.text[:cut]) for cut in (span[0], None if span[1] < 0 else span[1]))
        return Strip.join([row.crop(0, start), row.crop(start, end).apply_style(Style(reverse=True)), row.crop(end)])

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        lines = [row.text for _, row in self._frame]
        text = selection.extract("\n".join([*lines, *[" "] * (self.size.height - len(lines))]))
        return "\n".join(line.rstrip() for line in text.split("\n")), "\n"

    def on_click(self, event: events.Click) -> None:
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

    def _in_view(self) -> list[tuple[_Place, Strip]]:
        top = min(self._top, self._last_top()) if self._top else self._last_top()
        return [(place, self._rows(place[0])[place[1]]) for place in islice(self._walk(top, 1), self.size.height)]

    def _rows(self, index: int) -> list[Strip]:
        return self.blocks[index].rows(self.size.width, self._unfolded)

    def _walk(self, start: _Place, step: int) -> Iterator[_Place]:
        for index in range(start[0], len(self.blocks) if step > 0 else -1, step) if self.blocks else ():
            numbers = range(len(self._rows(index)))[::step]
            yield from ((index, n) for n in numbers if index != start[0] or (n - start[1]) * step >= 0)

    def _last_top(self) -> _Place:
        missing = self.size.height
        for index in reversed(range(len(self.blocks))):
            if (missing := missing - len(self._rows(index))) <= 0:
                return index, -missing
        return 0, 0
