"""A menu is a list with one row chosen. The widget that owns it handles the keys."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget

from dynctx.text import one_line


class Menu(Widget):
    """Shows rows that are each a name and a remark."""

    class Clicked(Message):
        """The user clicked on a row, which is now the chosen one."""

    def __init__(self, rows: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__()
        self.rows = rows
        self.chosen = 0

    def offer(self, rows: Sequence[tuple[str, str]]) -> None:
        """Replace the rows and choose the first. With no rows, the menu takes no room."""
        if rows or self.rows:
            self.rows = rows
            self.chosen = 0
            self.refresh(layout=True)

    def step(self, direction: int) -> None:
        """Move the choice by so many rows, wrapping round at the ends."""
        self.chosen = (self.chosen + direction) % (len(self.rows) or 1)
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.rows)

    def render(self) -> Text:
        shown = self._shown()
        names = {index: one_line(self.rows[index][0], 500) for index in shown}
        widest = max((len(name) for index, name in names.items() if self.rows[index][1]), default=0)
        lines = []
        for index, name in names.items():
            label = (f"› {name:{widest}}", "bold cyan") if index == self.chosen else f"  {name:{widest}}"
            line = Text.assemble(label)
            if remark := self.rows[index][1]:
                line.append(f"  {one_line(remark, 200)}", "dim")
            lines.append(line)
        return Text("\n").join(lines)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y < len(shown := self._shown()):
            self.step(shown[at.y] - self.chosen)
            self.post_message(self.Clicked())

    def _shown(self) -> range:
        """Return the indexes of the rows in view, which keep the chosen one near the middle."""
        height = self.size.height
        first = max(0, min(self.chosen - height // 2, len(self.rows) - height))
        return range(first, min(len(self.rows), first + height))
