"""A viewer takes the whole screen for reading, such as a diff or the help."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Input, Static

from dynctx.tui.keys import LineInput
from dynctx.tui.render.base import Block
from dynctx.tui.widgets.menu import Menu
from dynctx.tui.widgets.pager import Pager

_KEYS = {
    "escape,ctrl+c,ctrl+f": "dismiss",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "home,ctrl+home": "jump(False)",
    "end,ctrl+end": "jump(True)",
    "up": "step(-1)",
    "down": "step(1)",
}


class Viewer(Screen[None]):
    """Shows blocks under a title, with an input that searches them."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding(key, action, priority=True) for key, action in _KEYS.items()]
    AUTO_FOCUS = "Input"
    hint = "↑↓ PgUp PgDn Home End scroll · esc closes"
    placeholder = "Type, then enter finds it"

    def __init__(self, title: str, blocks: list[Block]) -> None:
        super().__init__()
        self.heading = Static(Text(title, "bold"), id="title")
        self.pages = Pager(blocks, follow=False)
        self.sidebars: list[Menu] = []

    def compose(self) -> ComposeResult:
        yield from (self.heading, Horizontal(*self.sidebars, self.pages, id="pages"))
        yield from (
            LineInput(placeholder=self.placeholder, compact=True),
            Static(Text(self.hint, "dim"), classes="hint"),
        )

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if (words := self.search_words(event.value)) and not self.pages.find(words):
            self.notify("Not found.", timeout=1.5)

    def search_words(self, typed: str) -> str:
        """Return the words to search for, given what was typed in the input."""
        return typed

    def action_page(self, direction: int) -> None:
        self.pages.turn_page(direction)

    def action_jump(self, to_end: bool) -> None:
        self.pages.jump(to_end=to_end)

    def action_step(self, direction: int) -> None:
        self.pages.move(direction)
