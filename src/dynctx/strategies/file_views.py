"""Tracks which results in the conversation show a file that has changed since."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dynctx.context.fold import viewed_path
from dynctx.events import Event, FileSeen, Response, Rewound, ToolResult
from dynctx.session.session import Session
from dynctx.workspace.text import file_digest


class _View(NamedTuple):
    file: Path
    digest: str | None
    """The digest of the version that was shown."""


class FileViews:
    """Follows the results that show a file. Each is known by its step and its key."""

    def __init__(self, session: Session) -> None:
        self.outdated: set[tuple[int, str]] = set()
        self._session = session
        self._views: dict[tuple[int, str], _View] = {}

    def observe(self, event: Event) -> None:
        match event:
            case ToolResult(outcome="success"):
                self._add(event.id)
            case FileSeen():
                for key, view in self._views.items():
                    if str(view.file) == event.path and (event.changed or view.digest not in (None, event.digest)):
                        self.outdated.add(key)
            case Response():
                self._views = {key: view for key, view in self._views.items() if self._is_sent(*key)}
                self.outdated &= self._views.keys()
            case Rewound():
                self._views.clear()
                self.outdated.clear()

    def check_files(self) -> None:
        """Look on disk for changes that no tool reported, such as a command's or the user's."""
        for key, view in self._views.items():
            if view.digest and _digest(view.file) != view.digest:
                self.outdated.add(key)

    def _add(self, call_id: str) -> None:
        """Remember the file and version that a call's result shows, if it shows one."""
        files = self._session.files
        conversation = self._session.state.conversation
        call = next((call for call in conversation.exchanges[-1].calls if call.id == call_id), None)
        if call and (name := viewed_path(call)) and "\0" not in name:
            file = Path(os.path.realpath(files.resolve(name)))
            seen = files.seen.get(str(file))
            digest = seen.digest if seen and call.name == "read" else _digest(file)
            self._views[conversation.step, f"result:{call_id}"] = _View(file, digest)

    def _is_sent(self, step: int, key: str) -> bool:
        """Return whether a result is still sent in full, neither folded nor summarised."""
        exchange = self._session.state.conversation.at(step)
        return exchange is not None and key not in exchange.folded


def _digest(file: Path) -> str | None:
    with suppress(OSError):
        return file_digest(file) if file.is_file() else None
    return None
