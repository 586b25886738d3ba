"""A project's indexes, and the one tree of files that they all follow."""

from pathlib import Path
from typing import Any, Protocol

from dynctx.config import Settings
from dynctx.errors import DynctxError
from dynctx.grep.keeper import GrepIndex
from dynctx.workspace.jobs import Progress
from dynctx.workspace.tree import Tree


class Index(Protocol):
    def build(self, progress: Progress | None = None) -> None: ...

    def status(self) -> dict[str, Any] | None: ...

    def clear(self) -> None: ...

    def close(self) -> None: ...


class Indexes:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.tree = Tree(root, watch=settings.watch)
        self.grep = GrepIndex(self.tree, settings.grep_index)
        self._all: dict[str, Index] = {"grep": self.grep}

    def start(self) -> None:
        """Load or build them in the background."""
        self.grep.start()

    def named(self, name: str | None) -> dict[str, Index]:
        """With None, all."""
        if name is not None and name.lower() not in self._all:
            raise DynctxError(f"There is no index {name!r}. The indexes are {', '.join(self._all)}.")
        return {key: index for key, index in self._all.items() if name is None or name.lower() == key}

    def close(self) -> None:
        for index in self._all.values():
            index.close()
        self.tree.close()
