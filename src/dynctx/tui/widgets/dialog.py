"""A question in the place of the prompt: a title, a body that scrolls, and numbered choices."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input, Static

from dynctx.text import printable
from dynctx.tui.keys import LineInput
from dynctx.tui.widgets.menu import Menu
from dynctx.tui.widgets.pager import Block, Pager

_MOST_CHOICES_SHOWN = 10
_OTHER_ROWS = 8


@dataclass(frozen=True)
class Choice:
    key: str
    label: str
    asks: str = ""
    """If it needs a line of text, what to ask for."""
    remark: str = ""


class Dialog(Vertical, can_focus=True):
    @dataclass
    class Stray(Message):
        """Text that was meant for the prompt."""

        text: str

    def __init__(self, title: str, body: list[Block], choices: Sequence[Choice], hint: str, pause: float) -> None:
        """It takes no answer until no key has come for `pause` seconds: what the user was typing is not one."""
        super().__init__()
        self._pause, self._deaf_until = pause, time.monotonic() + pause
        self.answer: asyncio.Future[tuple[str | None, str]] = asyncio.get_running_loop().create_future()
        """The key of the choice, or None for Escape, and the text that it asked for."""
        self.body = Pager(body, follow=False)
        self._title, self._choices, self._hint = title, choices, hint
        labels = (f"{number}. " * (number < 10) + each.label for number, each in enumerate(choices, 1))
        self._options = Menu([(label, each.remark) for label, each in zip(labels, choices, strict=True)])
        self._input = LineInput(compact=True)
        self._foot = Static(classes="hint")
        self._asking: Choice | None = None

    def compose(self) -> ComposeResult:
        yield from (Static(Text(printable(self._title), "bold")), self.body, self._options, self._input, self._foot)

    def on_mount(self) -> None:
        self._options.styles.max_height = _MOST_CHOICES_SHOWN
        self.screen.set_focus(self)
        self.on_resize()

    def on_resize(self) -> None:
        width, height = self.app.size
        room = max(3, height - _OTHER_ROWS - min(len(self._choices), _MOST_CHOICES_SHOWN))
        heights = accumulate(len(block.rows(self.body.size.width or width - 2, False)) for block in self.body.blocks)
        needed = 0
        for needed in heights:
            if needed > room:
                break
        self.body.styles.height, self.body.display = min(needed, room), bool(needed)
        more = ("There is more: PgDn shows it. " * (needed > room), "bold yellow")
        self._foot.update(Text.assemble(more, (self._hint, "dim")))

    def escape(self) -> None:
        if self._asking:
            self._asking, self._input.display = None, False
            self.screen.set_focus(self)
        else:
            self._give(None)

    def on_key(self, event: events.Key) -> None:
        options = self._options
        if self._asking:
            return
        if event.key in ("up", "down"):
            options.step(1 if event.key == "down" else -1)
        elif time.monotonic() < self._deaf_until or (event.is_printable and not event.key.isdigit()):
            if event.is_printable and event.character:
                self._deaf_until = time.monotonic() + self._pause
                self.post_message(self.Stray(event.character))
        elif event.key in map(str, range(1, min(10, len(self._choices) + 1))):
            options.step(int(event.key) - 1 - options.chosen)
            self._choose()
        elif event.key == "enter":
            self._choose()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.post_message(self.Stray(event.text))

    def on_menu_clicked(self) -> None:
        self._choose()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._give(self._asking.key if self._asking else None, event.value.strip())

    def _choose(self) -> None:
        if (choice := self._choices[self._options.chosen]).asks:
            self._asking, self._input.placeholder, self._input.display = choice, choice.asks, True
            self.screen.set_focus(self._input)
        else:
            self._give(choice.key)

    def _give(self, key: str | None, text: str = "") -> None:
        if not self.answer.done():
            self.answer.set_result((key, text))
