"""What a run was denied, and which files it changed."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.events import Denial, Edited, Event, Nested, ToolResult, ToolStarted
from dynctx.session.session import Session
from dynctx.text import one_line

_PATIENCE_SECONDS = 10
_LONGEST_REASON = 500

_Stamps = dict[str, tuple[int, int, int]]


class RunEffects:
    """Follows one run. `write` and `edit` say what they change. For any other tool, the files' times tell."""

    def __init__(self, session: Session) -> None:
        self.denied: list[Denial] = []
        self._session = session
        self._changed: set[str] = set()
        self._subjects: dict[str, str] = {}
        self._has_looked = False
        self._before: _Stamps | None = None

    @property
    def changed(self) -> list[str]:
        return sorted(self._changed)

    def observe(self, event: Event) -> None:
        match event:
            case Nested():
                self.observe(event.event)
            case ToolStarted():
                self._subjects[event.id] = event.subject or ""
            case ToolResult():
                subject = self._subjects.pop(event.id, "")
                if event.outcome == "denied":
                    self.denied.append(
                        Denial(tool=event.name, subject=subject, reason=one_line(event.text, _LONGEST_REASON))
                    )
            case Edited() if not Path(event.path).is_relative_to(self._session.context.path):
                self._changed.add(self._session.files.display_path(Path(event.path)))

    async def before_unknown_changes(self) -> None:
        """Note the state of the project's files, once in a run."""
        if not self._has_looked:
            self._has_looked = True
            self._before = await self._stamps()

    async def find_changes(self) -> None:
        """Add the files that are not as they were noted."""
        before = self._before
        self._before = None
        if before is not None and (after := await self._stamps()) is not None:
            self._changed.update(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))

    async def _stamps(self) -> _Stamps | None:
        """Return the size, time and mode of each file that is not ignored, or None if the tree is too large."""
        root = self._session.root

        def look() -> _Stamps:
            stamps = {}
            for path in self._session.project.indexes.paths():
                with suppress(OSError):
                    status = os.lstat(f"{root}/{path}")
                    stamps[path] = (status.st_size, status.st_mtime_ns, status.st_mode)
            return stamps

        with suppress(TimeoutError, DynctxError, OSError):
            return await asyncio.wait_for(asyncio.to_thread(look), _PATIENCE_SECONDS)
        return None
