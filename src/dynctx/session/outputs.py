"""The numbered files in `$CTX/outputs`, and the session's quota on disk."""

from collections.abc import Callable
from pathlib import Path

from dynctx.events import Event, Note, OutputOpened
from dynctx.session.bus import EventBus
from dynctx.store.context import ContextFolder
from dynctx.store.retention import trim_files


class OutputFiles:
    """Hands out names for long results. A subagent uses those of its parent."""

    def __init__(self, context: ContextFolder, bus: EventBus, quota: int, open_logs: Callable[[], set[Path]]) -> None:
        self._context = context
        self._bus = bus
        self._quota = quota
        self._open_logs = open_logs
        self._count = 0

    def observe(self, event: Event) -> None:
        if isinstance(event, OutputOpened):
            self._count = event.number

    def new(self, call_id: str | None = None) -> Path:
        """Return an unused name. With `call_id`, the file can be found again if that call is interrupted."""
        self._bus.emit(OutputOpened(id=call_id, number=self._count + 1))
        return self.path(self._count)

    def path(self, number: int) -> Path:
        return self._context.folder("outputs") / f"{number}.txt"

    def enforce_quota(self) -> None:
        """Drop the oldest outputs and logs that are over the quota, and tell the model of each."""
        files = {*self._context.path.glob("outputs/*"), *self._context.path.glob("terminals/*")}
        for path, size in trim_files(files - self._open_logs(), self._quota):
            text = f"{self._context.pointer(path)} ({size:,} bytes) was dropped: over the session's disk quota."
            self._bus.emit(Note(source="prompt", text=text))
