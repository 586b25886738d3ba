"""The life of a project's grep index: built, loaded and merged in the background, while ripgrep answers."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from dynctx.codebase.grep.plan import Pattern, plan
from dynctx.codebase.grep.scope import Scope
from dynctx.codebase.grep.search import Search
from dynctx.config.paths import index_folder, private_folder
from dynctx.errors import DynctxError
from dynctx.workspace.index_process import IndexProcess, Progress
from dynctx.workspace.ripgrep import Ripgrep
from dynctx.workspace.tree import Tree

if TYPE_CHECKING:
    from dynctx.codebase.grep.index import Index

When = Literal["auto", "always", "never"]

FEWEST_FILES = 1000
MOST_FILES = 500_000
BUILDER = "dynctx.codebase.grep.builder"
_PAUSE_SECONDS = 60

_Answer = TypeVar("_Answer")


def index_file(root: Path) -> Path:
    return index_folder(root) / "grep.index"


def build_detached(root: Path) -> None:
    """Unless another process is building."""
    from filelock import FileLock, Timeout

    with suppress(Timeout):
        with FileLock(private_folder(index_folder(root)) / "grep.lock", timeout=0, mode=0o600):
            pass
        IndexProcess(BUILDER, str(root), str(index_file(root))).detach()


def worth_indexing(root: Path, fewest: int = FEWEST_FILES) -> bool:
    if root in Path.home().parents or root == Path.home():
        return False
    with closing(Ripgrep(root, ["."]).files()) as files:
        return fewest <= sum(1 for _ in islice(files, MOST_FILES + 1)) <= MOST_FILES


class GrepIndex:
    def __init__(self, tree: Tree, when: When) -> None:
        self._tree, self._when, self._file = tree, when, index_file(tree.root)
        self._index: Index | None = None
        self._job = IndexProcess(BUILDER, str(tree.root), str(self._file))
        self._working = threading.Lock()
        self._thread: threading.Thread | None = None
        self._not_before = self._audit_at = 0.0
        self._closed = False

    @property
    def progress(self) -> tuple[int, int] | None:
        """Files done and files in all, during a build."""
        return self._job.progress

    def start(self) -> None:
        """Do in the background whatever is due, unless that is going on."""
        if self._when != "never" and not self._closed and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._maintain, name="grep index", daemon=True)
            self._thread.start()

    def build(self, progress: Progress | None = None) -> None:
        """Return once the base has every file as it is now, however small the tree."""
        self._job.listener = progress
        try:
            with self._working:
                if not (index := self._loaded()) or index.changed:
                    self._build()
        finally:
            self._job.listener = None

    def search(self, pattern: Pattern, scope: Scope) -> Search:
        planned = plan(pattern)
        return Search(pattern, scope, self._ask(lambda index: index.candidates(planned, scope)) if planned else None)

    def files(self, scope: Scope) -> list[str] | None:
        """None if only a walk can tell."""
        return self._ask(lambda index: index.files(scope))

    def status(self) -> dict[str, Any] | None:
        with self._working:
            if not (index := self._loaded()):
                return None
        base = index.base
        sizes = {"files": len(base.paths), "source_bytes": int(base.files["size"].sum()), "index_bytes": base.size}
        return sizes | {"changed": len(index.changed), "freshness": "inotify" if self._tree.watching else "sweep"}

    def clear(self) -> None:
        with self._working:
            self._replace(None)
            self._file.unlink(missing_ok=True)

    def close(self) -> None:
        self._closed = True
        self._job.cancel()
        if self._thread:
            self._thread.join()
        self._replace(None)

    def _ask(self, question: "Callable[[Index], _Answer | None]") -> _Answer | None:
        answer, due = None, True
        if index := self._index:
            from dynctx.codebase.grep.index import Replaced

            try:
                answer = question(index)
            except Replaced:
                self._replace(None, expected=index)
                self._not_before = 0
            else:
                due = index.wants_merging or time.monotonic() > self._audit_at
        if due and time.monotonic() >= self._not_before:
            self.start()
        return answer

    def _maintain(self) -> None:
        with self._working:
            started = time.monotonic()
            self._not_before = started + _PAUSE_SECONDS
            with suppress(OSError, DynctxError):  # ripgrep goes on answering, and `dynctx index` gives the reason.
                if self._index and started > self._audit_at:
                    self._audit_at = started + _PAUSE_SECONDS
                    self._tree.audit()
                index = self._loaded()
                if index.wants_merging if index else self._wanted():
                    self._build()
                if self._index:
                    self._not_before = time.monotonic() * 2 - started

    def _wanted(self) -> bool:
        return self._when == "always" or self._file.exists() or worth_indexing(self._tree.root)

    def _build(self) -> None:
        self._job.run()
        if not self._loaded():
            raise DynctxError(f"The index in {self._file} could not be read back.")

    def _loaded(self) -> "Index | None":
        """The index of the base that is on the disk now, up to date."""
        if not self._file.exists():
            return None
        from dynctx.codebase.grep.index import Index, Replaced
        from dynctx.codebase.grep.index_file import Damaged

        with suppress(Replaced):
            if index := self._index:
                index.update()
                return index
        try:
            self._replace(index := Index(self._tree, self._file))
        except (Damaged, FileNotFoundError):
            self._replace(None)
            return None
        self._audit_at = time.monotonic() + _PAUSE_SECONDS
        with suppress(OSError, DynctxError):
            list(self.search(Pattern((r"\bwarming up\b",)), Scope(self._tree.root)))  # The first search imports.
            os.utime(self._file.parent)  # Unused indexes expire.
        return index

    def _replace(self, new: "Index | None", expected: "Index | None" = None) -> None:
        with self._tree.lock:
            if expected in (None, self._index):
                if self._index:
                    self._index.close()
                self._index = new
