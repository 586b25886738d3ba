"""A dialog takes the place of the prompt, with a title, a body that scrolls, and numbered choices."""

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
from dynctx.tui.render.base import Block
from dynctx.tui.widgets.menu import Menu
from dynctx.tui.widgets.pager import Pager

_MOST_CHOICES_SHOWN = 10
_OTHER_ROWS = 8


@dataclass(frozen=True)
class Choice:
    """One answer that a dialog offers."""

    key: str
    label: str
    asks: str = ""
    """If it needs a line of text, what to ask for."""
    remark: str = ""


class Dialog(Vertical, can_focus=True):
    """Asks one question, and puts the user's choice in `answer`."""

    @dataclass
    class StrayText(Message):
        """The user typed or pasted text that was meant for the prompt."""

        text: str

    def __init__(self, title: str, body: list[Block], choices: Sequence[Choice], hint: str, pause: float) -> None:
        """No answer is taken until no key has come for `pause` seconds, as the user may have been typing."""
        super().__init__()
        self._pause = pause
        self._ignore_keys_until = time.monotonic() + pause
        self.answer: asyncio.Future[tuple[str | None, str]] = asyncio.get_running_loop().create_future()
        """The key of the choice, or None for Escape, and the text that it asked for."""
        self.body = Pager(body, follow=False)
        self._title = title
        self._choices = choices
        self._hint = hint
        self._options = Menu([(_numbered(number, each.label), each.remark) for number, each in enumerate(choices, 1)])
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
        """Give the body the height that it needs, or as much as there is room for."""
        width, height = self.app.size
        room = max(3, height - _OTHER_ROWS - min(len(self._choices), _MOST_CHOICES_SHOWN))
        heights = accumulate(len(block.rows(self.body.size.width or width - 2, False)) for block in self.body.blocks)
        needed = 0
        for needed in heights:
            if needed > room:
                break
        self.body.styles.height = min(needed, room)
        self.body.display = bool(needed)
        more = "There is more: PgDn shows it. " if needed > room else ""
        self._foot.update(Text.assemble((more, "bold yellow"), (self._hint, "dim")))

    def escape(self) -> None:
        """Go back from the text input to the choices, or else end with no answer."""
        if self._asking:
            self._asking = None
            self._input.display = False
            self.screen.set_focus(self)
        else:
            self._set_answer(None)

    def on_key(self, event: events.Key) -> None:
        """Move or make the choice. Other typing is passed on to the prompt."""
        options = self._options
        if self._asking:
            return
        if event.key in ("up", "down"):
            options.step(1 if event.key == "down" else -1)
        elif time.monotonic() < self._ignore_keys_until or (event.is_printable and not event.key.isdigit()):
            if event.is_printable and event.character:
                self._ignore_keys_until = time.monotonic() + self._pause
                self.post_message(self.StrayText(event.character))
        elif event.key in map(str, range(1, min(10, len(self._choices) + 1))):
            options.step(int(event.key) - 1 - options.chosen)
            self._choose()
        elif event.key == "enter":
            event.stop()  # Or it would go on to the input that the choice may open, and send that empty.
            self._choose()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.post_message(self.StrayText(event.text))

    def on_menu_clicked(self) -> None:
        self._choose()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._set_answer(self._asking.key if self._asking else None, event.value.strip())

    def _choose(self) -> None:
        """Answer with the chosen row, or first ask for the text that it needs."""
        choice = self._choices[self._options.chosen]
        if choice.asks:
            self._asking = choice
            self._input.placeholder = choice.asks
            self._input.display = True
            self.screen.set_focus(self._input)
        else:
            self._set_answer(choice.key)

    def _set_answer(self, key: str | None, text: str = "") -> None:
        if not self.answer.done():
            self.answer.set_result((key, text))


def _numbered(number: int, label: str) -> str:
    """Put the number before the label if it is a single key."""
    return f"{number}. {label}" if number < 10 else label
