"""Keeps `$CTX/todo.md`, the model's checklist, in step with the journal."""

import re
from collections.abc import Callable
from contextlib import suppress

from dynctx.context.state import ContextState
from dynctx.events import ChecklistSet, Event
from dynctx.store.context import ContextFolder

_LONGEST = 8000
_ITEM = re.compile(r"^[ \t]*(?:[-*+]|\d+[.)]) +\[(.?)\] *(\S.*)", re.MULTILINE)


def checklist_items(text: str) -> list[tuple[str, bool]]:
    """Return the text of each item, and whether it is done. With no boxes, each line is an item."""
    items = [(words.strip(), mark.lower() == "x") for mark, words in _ITEM.findall(text)]
    return items or [(line.strip(), False) for line in text.splitlines() if line.strip()]


class Checklist:
    """The model edits the file. Each version becomes an event, so that the list outlasts summaries and undo."""

    def __init__(self, context: ContextFolder, state: ContextState, emit: Callable[[Event], None]) -> None:
        self._file = context.todo
        self._state = state
        self._emit = emit

    def set(self, text: str) -> None:
        self._file.write_text(text, "utf-8", "replace")
        self.record()

    def record(self) -> None:
        """Store the file's text as an event, if it has changed."""
        text = self._read()
        if text != self._state.remembered.checklist:
            self._emit(ChecklistSet(text=text))

    def restore(self) -> None:
        """Make the file what the events say, after an undo or once the context files have expired."""
        text = self._state.remembered.checklist
        if text != self._read():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(text, "utf-8", "replace")

    def _read(self) -> str:
        with suppress(OSError), self._file.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LONGEST)
        return ""
