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
from dynctx.workspace.index_process import IndexProcess, Progress, in_background
from dynctx.workspace.ripgrep import Ripgrep
from dynctx.workspace.tree import Tree

if TYPE_CHECKING:
    from dynctx.codebase.grep.arguments import Arguments
    from dynctx.codebase.grep.helpers import Helpers
    from dynctx.codebase.grep.index import Index
    from dynctx.codebase.grep.server import GrepServer

When = Literal["auto", "always", "never"]

FEWEST_FILES = 1000
MOST_FILES = 500_000
BUILDER = "dynctx.codebase.grep.builder"
_FEWEST_FILES_FOR_HELPERS = 10_000
_PAUSE_SECONDS = 60

_Answer = TypeVar("_Answer")


def index_file(root: Path) -> Path:
    return index_folder(root) / "grep.index"


def build_detached(root: Path) -> None:
    """Start a build that outlives this process, unless another process is building."""
    lock = private_folder(index_folder(root)) / "grep.lock"
    IndexProcess(BUILDER, str(root), str(index_file(root))).detach(unless_locked=lock)


def worth_indexing(root: Path, fewest: int = FEWEST_FILES) -> bool:
    """Return whether `root` has enough files for an index, but not too many, and is not the home folder or above."""
    if root in Path.home().parents or root == Path.home():
        return False
    with closing(Ripgrep(root, ["."]).files()) as files:
        return fewest <= sum(1 for _ in islice(files, MOST_FILES + 1)) <= MOST_FILES


class GrepIndex:
    """Searches a tree, by its index when that is ready and otherwise by ripgrep, and maintains the index."""

    def __init__(self, tree: Tree, when: When) -> None:
        self._tree = tree
        self._when = when
        self._file = index_file(tree.root)
        self._index: Index | None = None
        self._builder = IndexProcess(BUILDER, str(tree.root), str(self._file))
        self._working = threading.Lock()
        self._thread: threading.Thread | None = None
        self._not_before = 0.0
        """The earliest time at which a search may start background work."""
        self._audit_at = 0.0
        self._closed = False
        self._helpers: Helpers | None = None
        self._wants_to_serve = False
        self._server: GrepServer | None = None

    @property
    def progress(self) -> tuple[int, int] | None:
        """The files done and their total during a build, and otherwise None."""
        return self._builder.progress

    def start(self) -> None:
        """Start any loading, building or merging that is due in the background, unless it is already running."""
        if self._when != "never" and not self._closed and not (self._thread and self._thread.is_alive()):
            self._thread = in_background(self._maintain, "grep index")

    def serve(self) -> None:
        """Start in the background, and answer `dynctx grep` from when the index is loaded until it is closed."""
        self._wants_to_serve = True
        self.start()

    def listen(self) -> None:
        """Answer `dynctx grep` from now on. Raise if the socket can't be made."""
        from dynctx.codebase.grep.server import GrepServer

        if not self._server:
            self._server = GrepServer(self._tree.root, self._narrowed)

    def build(self, progress: Progress | None = None) -> None:
        """Return once the base has every file as it is now, however small the tree."""
        self._builder.listener = progress
        try:
            with self._working:
                if not (index := self._load()) or index.changed:
                    self._build()
        finally:
            self._builder.listener = None

    def search(self, pattern: Pattern, scope: Scope) -> Search:
        """Return a search, which runs when it is iterated."""
        planned = plan(pattern)
        candidates = self._ask(lambda index: index.candidates(planned, scope)) if planned else None
        return Search(pattern, scope, candidates, self._helpers)

    def files(self, scope: Scope) -> list[str] | None:
        """Return the files in `scope`, or None if only a walk can tell."""
        return self._ask(lambda index: index.files(scope))

    def status(self) -> dict[str, Any] | None:
        """Return figures about the index, or None if it has not been built."""
        with self._working:
            if not (index := self._load()):
                return None
        base = index.base
        return {
            "files": len(base.paths),
            "source_bytes": int(base.files["size"].sum()),
            "index_bytes": base.size,
            "changed": len(index.changed),
            "freshness": "inotify" if self._tree.watching else "sweep",
        }

    def clear(self) -> None:
        with self._working:
            self._replace(None)
            self._file.unlink(missing_ok=True)

    def close(self) -> None:
        self._closed = True
        self._builder.cancel()
        if self._thread:
            self._thread.join()
        if self._server:
            self._server.close()
        if self._helpers:
            self._helpers.close()
        self._replace(None)

    def _narrowed(self, arguments: "Arguments") -> list[str] | None:
        """Narrow a client's search. Without events that would take a sweep, which is longer than a client waits."""
        return self._ask(lambda index: index.narrowed(arguments)) if self._tree.watching else None

    def _ask(self, question: "Callable[[Index], _Answer | None]") -> _Answer | None:
        """Call `question` with the index, or return None if none is loaded. Start background work if any is due."""
        answer = None
        due = True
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
        """Audit the tree, load the index, and build or merge it, as far as each is due. This runs in the background."""
        with self._working:
            started = time.monotonic()
            self._not_before = started + _PAUSE_SECONDS
            with suppress(OSError, DynctxError):  # ripgrep goes on answering, and `dynctx index` gives the reason.
                if self._index and started > self._audit_at:
                    self._audit_at = started + _PAUSE_SECONDS
                    self._tree.audit()
                index = self._load()
                needs_build = index.wants_merging if index else self._wanted()
                if needs_build:
                    self._build()
                if self._index:
                    now = time.monotonic()
                    self._not_before = now + (now - started)  # Rest for as long as the work took.
                    if self._wants_to_serve:
                        self.listen()

    def _wanted(self) -> bool:
        return self._when == "always" or self._file.exists() or worth_indexing(self._tree.root)

    def _build(self) -> None:
        self._builder.run()
        if not self._load():
            raise DynctxError(f"The index in {self._file} could not be read back.")

    def _load(self) -> "Index | None":
        """Return an up-to-date index for the file that is on the disk now, or None if it is missing or damaged."""
        if not self._file.exists():
            return None
        from dynctx.codebase.grep.index import Index, Replaced
        from dynctx.codebase.grep.index_file import Damaged

        with suppress(Replaced):
            if index := self._index:
                index.update()
                return index
        try:
            index = Index(self._tree, self._file)
            self._replace(index)
        except (Damaged, FileNotFoundError):
            self._replace(None)
            return None
        self._audit_at = time.monotonic() + _PAUSE_SECONDS
        if len(index.base.paths) >= _FEWEST_FILES_FOR_HELPERS and not self._helpers:
            from dynctx.codebase.grep.helpers import Helpers

            self._helpers = Helpers()
        with suppress(OSError, DynctxError):
            list(self.search(Pattern((r"\bwarming up\b",)), Scope(self._tree.root)))  # The first search imports.
            os.utime(self._file.parent)  # Unused indexes expire.
        return index

    def _replace(self, new: "Index | None", expected: "Index | None" = None) -> None:
        """Close the loaded index and use `new`. If `expected` is given, do so only if that is the loaded one."""
        with self._tree.lock:
            if expected in (None, self._index):
                if self._index:
                    self._index.close()
                self._index = new
