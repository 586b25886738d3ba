"""A session's events as JSON lines, only ever appended to."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from dynctx.config.paths import owner_only
from dynctx.errors import DynctxError
from dynctx.events import JOURNAL_FORMAT, Delta, Event, Nested, Notice, Result, SessionStarted, UserMessage


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


class Journal:
    """Appends a session's events to its file.

    Each event reaches the kernel before anything acts on it, so a killed process loses none. The file is synced at the
    end of each run, which bounds what a power cut can take.
    """

    def __init__(self, path: Path) -> None:
        self._file = open(path, "a+b", buffering=0, opener=owner_only)  # noqa: SIM115
        size = self._file.tell()
        self._torn = size > 0 and os.pread(self._file.fileno(), 1, size - 1) != b"\n"

    def append(self, event: Event) -> None:
        """Write an event as one line. Streaming deltas and nested events are not stored."""
        if isinstance(event, Delta | Nested):
            return
        line = event.model_dump_json().encode() + b"\n"
        if self._torn:  # The last write was cut short, so end its line first.
            line = b"\n" + line
        self._torn = True
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise DynctxError(f"The journal can't be written: {error.strerror}.") from error
        self._torn = False
        if isinstance(event, Result):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class Skipped(Notice):
    """A notice that stands for a line of the journal that can't be read."""


def read_journal(path: Path) -> Iterator[Event]:
    """Yield the stored events, with `Skipped` in the place of a torn or damaged line."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                event = _adapter().validate_json(line)
            except ValidationError:
                event = Skipped(
                    text=f"Skipped line {number} of the journal ({len(line):,} bytes): it is torn or damaged."
                )
            if isinstance(event, SessionStarted) and event.format > JOURNAL_FORMAT:
                raise DynctxError(
                    f"Session {event.session} has journal format {event.format}, and this dynctx reads up to "
                    f"{JOURNAL_FORMAT}. Upgrade dynctx."
                )
            yield event


def first_prompt(path: Path) -> str:
    """Return a session's first prompt, or an empty string if it has none or can't be read."""
    with suppress(DynctxError, OSError):
        return next((event.typed or event.text for event in read_journal(path) if isinstance(event, UserMessage)), "")
    return ""
