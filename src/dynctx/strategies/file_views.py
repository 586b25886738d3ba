"""Tracks which results in the conversation show a file that has changed since."""

import os
from contextlib import suppress
from pathlib import Path

from dynctx.context.views import excerpted_paths, viewed_path
from dynctx.events import Event, FileSeen, Response, Rewound, ToolResult
from dynctx.session.session import Session
from dynctx.workspace.text import file_digest


class FileViews:
    """Follows the results that show files. Each is known by its step and its key."""

    def __init__(self, session: Session) -> None:
        self.outdated: set[tuple[int, str]] = set()
        self._session = session
        self._views: dict[tuple[int, str], dict[Path, str | None]] = {}
        """For each result, its files, with the digests of the versions that it shows."""

    def observe(self, event: Event) -> None:
        match event:
            case ToolResult(outcome="success"):
                self._add(event)
            case FileSeen():
                file = Path(event.path)
                for key, shown in self._views.items():
                    if file in shown and (event.changed or shown[file] not in (None, event.digest)):
                        self.outdated.add(key)
            case Response():
                self._views = {key: view for key, view in self._views.items() if self._is_sent(*key)}
                self.outdated &= self._views.keys()
            case Rewound():
                self._views.clear()
                self.outdated.clear()

    def check_files(self) -> None:
        """Look on disk for changes that no tool reported, such as a command's or the user's."""
        for key, shown in self._views.items():
            if any(digest and _digest(file) != digest for file, digest in shown.items()):
                self.outdated.add(key)

    def _add(self, result: ToolResult) -> None:
        """Remember the files and versions that a result shows, if it shows any."""
        files = self._session.files
        conversation = self._session.state.conversation
        if not (call := next((call for call in conversation.exchanges[-1].calls if call.id == result.id), None)):
            return
        is_a_command = result.exit_code is not None
        for name in {viewed_path(call), *excerpted_paths(result.text)}:
            if name and "\0" not in name:
                file = Path(os.path.realpath(files.resolve(name)))
                seen = files.seen.get(str(file))
                shown = self._views.setdefault((conversation.step, f"result:{result.id}"), {})
                shown[file] = seen.digest if seen and not is_a_command else _digest(file)

    def _is_sent(self, step: int, key: str) -> bool:
        """Return whether a result is still sent in full, neither folded nor summarised."""
        exchange = self._session.state.conversation.at(step)
        return exchange is not None and key not in exchange.folded


def _digest(file: Path) -> str | None:
    with suppress(OSError):
        return file_digest(file) if file.is_file() else None
    return None
