"""The prompt is where the user types. It has several lines, a history, pastes and a menu of completions."""

import asyncio
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from dynctx.text import counted, one_line, printable
from dynctx.tui.keys import run_own_binding
from dynctx.tui.prompt_history import Draft, PromptHistory
from dynctx.tui.widgets.menu import Menu

_LARGE_PASTE_CHARS = 1500
_LARGE_PASTE_LINES = 15
_TYPED_AHEAD_SECONDS = 0.15
_MOST_HITS = 200
_NEW_LINE = ("shift+enter", "alt+enter", "ctrl+j")


@dataclass(frozen=True)
class Completion:
    """One entry in the completion menu."""

    typed: str
    """What it replaces, before the cursor."""
    text: str
    help: str = ""
    sends: bool = False
    """Whether Enter on it sends the line as well."""


class Prompt(TextArea):
    """The text box for messages and commands."""

    @dataclass
    class Sent(Message):
        """The user has sent what was in the box."""

        draft: Draft
        afterwards: bool
        """Whether it is to wait for the end of the turn, rather than steer it."""

    def __init__(self, root: Path) -> None:
        super().__init__(highlight_cursor_line=False, compact=True, placeholder="Describe a task, or type / @ or !")
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self.menu = Menu()
        self._offered: list[Completion] = []
        self.complete: Callable[[str], Awaitable[list[Completion]]] | None = None
        self.take_back: Callable[[], bool] = lambda: False
        """Puts the waiting messages back here, if there are any."""
        self._offering: asyncio.Task[None] | None = None
        self._shown_at = 0.0
        self._history = PromptHistory(root)
        self._pastes: dict[str, str] = {}
        self._recalled: str | None = None
        self.is_searching = False
        """Whether the text is a search of the history, whose hits are in the menu."""
        self._hits: list[Draft] = []

    @property
    def draft(self) -> Draft:
        """The text in the box, with the pastes whose labels are still in it."""
        return Draft(
            self.text.strip(),
            {label: text for label, text in self._pastes.items() if label.partition(":")[0] + ":" in self.text},
        )

    def put(self, draft: Draft) -> None:
        """Replace the text, without opening the completion menu."""
        self._pastes |= draft.pastes
        self._recalled = printable(draft.text)
        self.text = self._recalled
        self.move_cursor(self.document.end)

    def give_back(self, drafts: list[Draft]) -> None:
        """Put unsent messages back in the box, ahead of what is being typed."""
        drafts = [*drafts, self.draft]
        pastes = {label: text for draft in drafts for label, text in draft.pastes.items()}
        self.put(Draft("\n".join(draft.text for draft in drafts if draft.text), pastes))

    def clear_to_history(self) -> Draft:
        """Empty the box, save its text in the history, and return that."""
        draft = self.draft
        self._history.add(draft)
        self.put(Draft(""))
        self.close_menu()
        return draft

    def close_menu(self) -> None:
        self.is_searching = False
        self.menu.offer([])

    def open_in_editor(self) -> None:
        """Suspend the app while the user edits the text in `$VISUAL` or `$EDITOR`."""
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "message.md")
            file.write_text(self.text, "utf-8", "replace")
            with self.app.suspend():
                code = subprocess.run(f"{editor} {shlex.quote(str(file))}", shell=True).returncode
            if code:
                self.notify(one_line(f"{editor} ended with exit code {code}. Is EDITOR set?", 200), markup=False)
            else:
                self.put(Draft(file.read_text("utf-8-sig", "replace").rstrip()))

    def on_mount(self) -> None:
        self._shown_at = time.monotonic()

    async def _on_key(self, event: events.Key) -> None:
        if self._handle_search_key(event.key) or self._handle_menu_key(event.key) or self._handle_key(event.key):
            event.stop()
            event.prevent_default()
        else:
            await run_own_binding(self, event)

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.insert_pasted(event.text)

    def insert_pasted(self, text: str) -> None:
        """Insert text at the cursor. A long one is kept aside, and a label stands for it."""
        text = re.sub(r"\r\n?", "\n", text)
        lines = text.strip("\n").count("\n") + 1
        if len(text) > _LARGE_PASTE_CHARS or lines > _LARGE_PASTE_LINES:
            labels = (f"[paste {number}: {counted(lines, 'line')}]" for number in count(len(self._pastes) + 1))
            label = next(label for label in labels if label not in self._pastes)
            self._pastes[label] = text
            text = label
        self._type(printable(text))

    def on_text_area_changed(self) -> None:
        if self._offering:
            self._offering.cancel()
        if self.is_searching:
            self._hits = self._history.matching(self.text, _MOST_HITS)
            self.menu.offer([(draft.text, "") for draft in self._hits] or [("No earlier message has these words", "")])
        else:
            self._offering = asyncio.create_task(self._offer())

    def _handle_search_key(self, key: str) -> bool:
        """Start a search of the history, move through its hits or take one. Return whether the key is used up."""
        if key == "ctrl+r" and not self.is_searching:
            self.is_searching = True
            self.on_text_area_changed()
        elif self.is_searching and key in ("ctrl+r", "up", "down"):
            self.menu.step(-1 if key == "up" else 1)
        elif self.is_searching and key in ("enter", "tab"):
            if self._hits:
                self.put(self._hits[self.menu.chosen])
            self.close_menu()
        else:
            return False
        return True

    async def _offer(self) -> None:
        """Fill the menu with the completions of the text before the cursor."""
        before = self.get_text_range((0, 0), self.cursor_location)
        self._offered = await self.complete(before) if self.complete and self.text != self._recalled else []
        self.menu.offer([(item.text, item.help) for item in self._offered])

    def _handle_menu_key(self, key: str) -> bool:
        """Move through the menu or accept a completion. Return whether the key is used up."""
        if not self.menu.rows or self.is_searching:
            return False
        item = self._offered[self.menu.chosen]
        row, column = self.cursor_location
        if key in ("up", "down"):
            self.menu.step(1 if key == "down" else -1)
        elif key in ("tab", "enter") and self.document[row][:column].endswith(item.typed):
            self.menu.offer([])
            self.replace(f"{printable(item.text)} ", (row, column - len(item.typed)), (row, column))
            return not (key == "enter" and item.sends)
        return key in ("up", "down")

    def _handle_key(self, key: str) -> bool:
        """Act on a key that sends, breaks a line, deletes a paste or recalls. Return whether it was one."""
        row, column = self.cursor_location
        before = self.document[row][:column]
        if key == "ctrl+j" and time.monotonic() < self._shown_at + _TYPED_AHEAD_SECONDS:
            key = "enter"  # Typed before the terminal was ours, and turned into a line feed by it.
        if key == "backspace" and (label := next(filter(before.endswith, self._pastes), None)):
            self.delete((row, column - len(label)), (row, column))
        elif key == "enter" and before.endswith("\\"):
            self.replace("\n", (row, column - 1), (row, column))
        elif key in ("enter", "tab"):
            if self.text.strip():
                self.post_message(self.Sent(self.clear_to_history(), afterwards=key == "tab"))
        elif key in _NEW_LINE:
            self._type("\n")
        elif key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            if (self.text or not self.take_back()) and (draft := self._history.step(-1, self.draft)):
                self.put(draft)
        elif key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            if draft := self._history.step(1, self.draft):
                self.put(draft)
        else:
            return False
        return True

    def _type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)
