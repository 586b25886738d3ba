"""A list with one row chosen. Its owner has the keys."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget

from dynctx.text import one_line


class Menu(Widget):
    class Clicked(Message):
        pass

    def __init__(self, rows: Sequence[tuple[str, str]] = ()) -> None:
        """A row is a name and a remark."""
        super().__init__()
        self.rows, self.chosen = rows, 0

    def offer(self, rows: Sequence[tuple[str, str]]) -> None:
        if rows or self.rows:
            self.rows, self.chosen = rows, 0
            self.refresh(layout=True)

    def step(self, direction: int) -> None:
        self.chosen = (self.chosen + direction) % (len(self.rows) or 1)
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.rows)

    def render(self) -> Text:
        shown = self._shown()
        names = {index: one_line(self.rows[index][0], 500) for index in shown}
        widest = max((len(name) for index, name in names.items() if self.rows[index][1]), default=0)
        return Text("\n").join(
            Text.assemble(
                (f"› {name:{widest}}", "bold cyan") if index == self.chosen else f"  {name:{widest}}",
                (f"  {one_line(remark, 200)}" if (remark := self.rows[index][1]) else "", "dim"),
            )
            for index, name in names.items()
        )

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y < len(shown := self._shown()):
            self.step(shown[at.y] - self.chosen)
            self.post_message(self.Clicked())

    def _shown(self) -> range:
        height = self.size.height
        first = max(0, min(self.chosen - height // 2, len(self.rows) - height))
        return range(first, min(len(self.rows), first + height))
