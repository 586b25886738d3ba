"""Files as the model knows them: by which names, and in which versions."""

import os
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.events import Event, FileSeen
from dynctx.events.undo import UndoSnapshots
from dynctx.store.context import ContextFolder

_LONGEST_PATH = 4096


class SessionFiles:
    """Turns the model's paths into real ones and back, and remembers which version of each file it has seen."""

    def __init__(self, root: Path, context: ContextFolder) -> None:
        self.seen: dict[str, FileSeen] = {}
        """For each file, the version that the model knows."""
        self.copies: dict[Path, Path] = {}
        """Folders in `$CTX` that are copies, each with its original."""
        self.before_problem: dict[Path, bytes] = {}
        """For each file in which a change was reported to have caused a problem, what it held before."""
        self.uses_pointers = True
        """False for another agent's model, which knows no `$CTX`."""
        self._root = root
        self._context = context
        self._snapshots: UndoSnapshots[tuple[dict[str, FileSeen]]] = UndoSnapshots()

    def observe(self, event: Event) -> None:
        if earlier := self._snapshots.snapshot_or_restore(event, lambda: (dict(self.seen),)):
            self.seen = earlier[0]
        if isinstance(event, FileSeen):
            known = self.seen.get(event.path)
            if not (known and known.whole and known.digest == event.digest):
                self.seen[event.path] = event

    def resolve(self, name: str) -> Path:
        """Return the path that the model means. A relative one starts at the project, wherever the shell is."""
        if "\0" in name:
            raise DynctxError("A path can't contain a NUL character.")
        if len(name) > _LONGEST_PATH:
            raise DynctxError(f"A path may have at most {_LONGEST_PATH:,} characters.")
        return self._context.expand(name) or self._root / os.path.expanduser(name)  # noqa: PTH111

    def display_path(self, path: Path) -> str:
        """Return the shortest way for the model to write `path`."""
        if path.is_relative_to(self._context.path):
            return self._context.pointer(path) if self.uses_pointers else str(path)
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)

    def original(self, path: Path) -> Path | None:
        """Return the user's file that `path` is a copy of, or would be."""
        copy = next((folder for folder in self.copies if path.is_relative_to(folder)), None)
        return Path(os.path.normpath(self.copies[copy] / path.relative_to(copy))) if copy else None
