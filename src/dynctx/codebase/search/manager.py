"""The life of a project's search index, which the symbol graph shares: it is updated before each question."""

import marshal
import math
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynctx.codebase.search.corruption import DAMAGE, Cleared
from dynctx.codebase.search.embedding import RETRY_SECONDS, Embedding
from dynctx.codebase.search.remote import PROBLEM, Remote
from dynctx.codebase.search.reranker import Reranker
from dynctx.errors import DynctxError
from dynctx.workspace.ignore_files import all_ignored
from dynctx.workspace.index_process import IndexProcess, Progress, in_background
from dynctx.workspace.tree import Tree

if TYPE_CHECKING:
    from dynctx.codebase.embedders.base import Embedder
    from dynctx.codebase.search.store import Change
    from dynctx.codebase.search.sync import Sync
    from dynctx.codebase.search.view import View

_VERSION = 5
"""Raise this whenever outlines, chunks, their terms or the embedded text change."""
FOLDER = f"search-{_VERSION}"
MOST_FILES = 200_000
# Changes up to these sizes are made in this process, before the question is answered.
_AT_ONCE_FILES = 100
_AT_ONCE_BYTES = 3_000_000
_AT_ONCE_CHUNKS = 3000
_WAIT_FOR_VECTORS = 3.0
_POLL_SECONDS = 0.1
_PAUSE_FACTOR = 5
"""While waiting for a build, pause this many times as long as it took to look at its state."""
_MOST_BUILDS = 4
"""The most builds that one question waits for, since files may go on changing."""


@dataclass
class Current:
    """The state of the index for one question. `notes` say what it lacks."""

    view: "View"
    embedder: "Embedder | None"
    notes: list[str]
    remote: Remote | None = None
    """The team's server, while it stands in for missing vectors."""
    reranker: Reranker | None = None


class SearchIndex:
    """Keeps a tree's search index up to date, making small changes at once and large ones in another process.

    `conceals` makes a test for the files that must stay out. Files over `largest` bytes are not read.
    """

    def __init__(
        self,
        tree: Tree,
        folder: Path,
        embedders: Sequence[str],
        conceals: Callable[[], Callable[[str], bool]],
        largest: int,
        remote: Remote | None = None,
        reranker: str = "",
    ) -> None:
        self._remote = remote
        self._tree = tree
        self._folder = folder / FOLDER
        self._embedding = Embedding(embedders)
        self._conceals = conceals
        self._largest = largest
        self._builder = IndexProcess(
            remote.builder if remote else "dynctx.codebase.search.builder",
            str(tree.root),
            str(self._folder),
            str(largest),
        )
        self.reranker = Reranker(reranker, tree.root, self._folder, largest) if reranker else None
        self._lock = threading.RLock()
        self._sync: Sync | None = None
        self._thread: threading.Thread | None = None
        self._failure: DynctxError | None = None
        self._given: set[Change] = set()
        """The changes that the latest build was given."""
        self._retry_at = 0.0
        self._closed = False
        self._insist = False
        """Whether to look for an embedder again even though none was found a short time ago."""

    @property
    def progress(self) -> tuple[int, int] | None:
        return self._builder.progress

    def prepare(self) -> None:
        """Build or load the index ahead of the first question."""
        with self.current(None):
            pass

    def build(self, progress: Progress | None = None) -> None:
        """Bring the index and all its vectors up to date, and wait for that. Raise if the build fails."""
        self._retry_at = 0
        self._insist = True
        earlier = self._thread
        with self.current(None, progress=progress, whole=True) as current:
            if self._failure:
                raise self._failure
            needs_reranking = self.reranker and self.reranker.is_behind(current.view)
        if self._remote and self._embedding.is_wanted and self._thread is earlier:
            self.run_builder()
        if self.reranker and needs_reranking:
            self.reranker.build(progress)

    @contextmanager
    def current(
        self, wait: float | None, *, vectors: bool = True, progress: Progress | None = None, whole: bool = False
    ) -> Iterator[Current]:
        """Update the index, and hold it locked for one question.

        Small changes are made at once. For large ones it waits `wait` seconds, or with None until they are done.
        Unless `whole` is set, it waits for no model to be fetched, and no vector that the remote stands in for.
        """
        started = time.monotonic()
        builds: set[threading.Thread | None] = set()
        self._builder.listener = progress or self._builder.listener
        try:
            while True:
                looked_at = time.monotonic()
                with self._lock, self._clearing_if_damaged():
                    failed = bool(builds and self._failure)
                    behind, unembedded = self._catch_up(vectors=vectors, may_build=not failed)
                    if not behind and not whole and (self._stand_in(unembedded) or self._is_fetching()):
                        allowed = 0.0
                    elif wait is None:
                        allowed = math.inf
                    else:
                        allowed = wait if behind else min(wait, _WAIT_FOR_VECTORS)
                    left = started + allowed - time.monotonic()
                    thread = self._thread
                    builds.add(thread)
                    worth_waiting = (behind or unembedded) and left > 0 and len(builds) <= _MOST_BUILDS
                    if failed or not thread or not worth_waiting:
                        yield self._current_with_notes(behind, unembedded, vectors=vectors)
                        return
                # The words may be indexed, or the remote able to stand in, long before the build ends.
                pause = max(_POLL_SECONDS, _PAUSE_FACTOR * (time.monotonic() - looked_at))
                thread.join(None if whole else min(left, pause))
        finally:
            if progress:
                self._builder.listener = None

    @contextmanager
    def _clearing_if_damaged(self) -> Iterator[None]:
        """Delete the index and raise `Cleared` if it proves to be damaged."""
        try:
            yield
        except sqlite3.OperationalError as error:  # Such as a full disk.
            raise DynctxError(f"The search index in {self._folder} can't be used: {error}.") from error
        except DAMAGE as error:
            self.clear()
            raise Cleared(f"The search index is damaged: {error}") from error

    def _current_with_notes(self, behind: int, unembedded: int, *, vectors: bool) -> Current:
        """Return the index as it is, with notes on what it lacks. Raise if a failed build left files out."""
        assert self._sync
        if behind and self._failure:
            raise self._failure
        notes = []
        if behind:
            notes.append(f"Still indexing: {behind:,} files are missing or out of date.")
        elif not self._sync.view.by_id and (why := all_ignored(self._tree.root)):
            notes.append(why)
        if vectors:
            notes += self._vector_notes(unembedded)
        return Current(self._sync.view, self._embedding.embedder, notes, self._stand_in(unembedded), self.reranker)

    def _is_fetching(self) -> bool:
        """Return whether the builder may have to download or distil a model before it can make any vector."""
        embedding = self._embedding
        return embedding.is_wanted and self._busy and not (embedding.embedder or embedding.first_choice)

    def _stand_in(self, unembedded: int) -> Remote | None:
        """Return the remote if some vectors are missing and it can answer for them."""
        remote = self._remote
        embedder = self._embedding.embedder
        sync = self._sync
        if unembedded and remote and embedder and sync and remote.can_answer(sync.view, embedder):
            return remote
        return None

    def run_builder(self) -> None:
        """Run the builder and wait for it, even if no vector is missing, because a remote's builder also syncs."""
        with self.current(None, whole=True):
            self._start_build([], self._embedding.names)
            thread = self._thread
        if thread:
            thread.join()

    def status(self) -> dict[str, Any] | None:
        """Return figures about the index, or None if it has not been built."""
        with self._lock:
            if not self._folder.exists():
                return None
            sync = self._open()
            catalogue = sync.view.store.catalogue
            entries = sync.view.by_id.values()
            why_none = (catalogue.fact("problem") or "not chosen yet") if self._embedding.is_wanted else "as set"
            status = {
                "files": len(entries),
                "chunks": sum(each.chunks for each in entries),
                "definitions": sum(each.definitions for each in entries),
                "files_left_out": sum(bool(each.problem) and not each.chunks for each in entries),
                "changed": len(sync.changes()),
                "index_bytes": sum(file.stat().st_size for file in self._folder.rglob("*")),
                "embedder": catalogue.fact("embedder") or f"none ({why_none})",
            }
            if self.reranker:
                status["reranker"] = self.reranker.status(sync.view)
            if self._remote:
                status["team"] = catalogue.fact(PROBLEM) or "no problem seen"
            return status

    def clear(self) -> None:
        with self._lock:
            self._release()
            shutil.rmtree(self._folder, ignore_errors=True)

    def leave_running(self) -> None:
        """Have the vectors that are being made finished by processes that outlive this one. Call it before `close`."""
        if self.reranker:
            self.reranker.leave_running()
        if self._thread and self._busy and self._embedding.is_wanted:
            self._builder.cancel()
            self._thread.join()
            self._builder.detach(self._input([], self._embedding.names), self._folder.with_suffix(".embedding"))

    def close(self) -> None:
        self._closed = True
        if self.reranker:
            self.reranker.close()
        self._builder.cancel()
        if self._thread:
            self._thread.join()
        with self._lock:
            self._release()

    def _release(self) -> None:
        if self._sync:
            self._sync.close()
        self._sync = None
        self._embedding.embedder = None

    def _open(self) -> "Sync":
        """Open or reload the index. If it is damaged, or mostly unused chunk numbers, start an empty one."""
        from dynctx.codebase.search.sync import Sync

        if self._closed:
            raise DynctxError("The index has been closed.")
        if self._sync and self._sync.was_replaced():
            self._release()
        if not self._sync:
            for earlier in range(1, _VERSION):
                shutil.rmtree(self._folder.with_name(f"search-{earlier}"), ignore_errors=True)
        for last_try in (False, True):
            try:
                self._sync = self._sync or Sync(self._tree, self._folder, self._largest, self._conceals)
                self._sync.view.reload()
                if not self._sync.is_mostly_dead() or self._busy:
                    break
            except DAMAGE as error:
                if last_try or isinstance(error, sqlite3.OperationalError):
                    raise DynctxError(f"The search index in {self._folder} can't be used: {error}") from error
            if not last_try:
                self.clear()
        assert self._sync
        with suppress(OSError):
            os.utime(self._folder.parent)  # Unused indexes expire.
        return self._sync

    @property
    def _busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def _catch_up(self, *, vectors: bool, may_build: bool) -> tuple[int, int]:
        """Apply the changes, or start a build for them.

        Return how many files are still out of date, and how many are waiting for vectors.
        """
        sync = self._open()
        vectors = vectors and self._embedding.is_wanted
        changes = sync.changes(MOST_FILES)
        if len(changes) <= _AT_ONCE_FILES and sync.apply_if_small(changes, _AT_ONCE_BYTES):
            return 0, self._embed(sync) if vectors else 0
        if self._thread and self._busy and self._given.isdisjoint(changes):
            self._builder.interrupt()  # It has gone on to the vectors, which may take hours and can wait.
            self._thread.join()
        if may_build and not self._busy:
            may_embed = vectors and time.monotonic() >= self._retry_at
            self._start_build(changes, self._embedding.names if may_embed else None)
            if vectors and self._remote and not self._is_fetching():
                # The embedder is loaded now. Doing this too while the builder starts shortens a new clone's wait.
                self._remote.prepare()
        return len(changes), 0

    def _embed(self, sync: "Sync") -> int:
        """Make a few missing vectors at once, or start a build for them. Return how many files wait for that build."""
        store = sync.view.store
        waiting = store.catalogue.unembedded()
        self._embedding.follow(store.catalogue)
        embedder = self._embedding.embedder
        if embedder and not waiting:
            self._failure = None
            return 0
        is_small = sum(chunks for *_, chunks in waiting) <= _AT_ONCE_CHUNKS
        if embedder and embedder.is_quick and is_small and not self._busy:
            store.embed(embedder, map, lambda *_: None)
            return 0
        is_worth_trying = self._insist or not self._embedding.was_sought_in_vain(store.catalogue)
        if is_worth_trying and time.monotonic() >= self._retry_at:
            self._insist = False
            self._start_build([], self._embedding.names)
        return max(1, len(waiting)) if self._busy else 0

    def _start_build(self, changes: list["Change"], embedders: list[str] | None) -> None:
        """Start the builder, unless it is running. With `embedders` None, it makes no vectors."""

        def work() -> None:
            try:
                self._builder.run(self._input(changes, embedders))
            except DynctxError as error:
                self._failure = error
            if embedders is not None and self._failure:
                self._retry_at = time.monotonic() + RETRY_SECONDS

        if not self._busy:
            self._failure = None
            self._given = set(changes)
            self._thread = in_background(work, "search index")

    def _input(self, changes: list["Change"], embedders: list[str] | None) -> bytes:
        """Return what the builder reads from its standard input."""
        remote_input = self._remote.given if self._remote else b""
        return remote_input + marshal.dumps((list(map(tuple, changes)), embedders))

    def _vector_notes(self, unembedded: int) -> list[str]:
        """Return a note on why vectors are missing, if any are."""
        assert self._sync
        if unembedded and self._is_fetching():
            return ["Searched by words, as the model for vectors is not ready yet. Later searches will use it."]
        if unembedded:
            cover = "the team's server covers most" if self._stand_in(unembedded) else "words and symbols cover those"
            return [f"Vectors are still being made for {unembedded:,} files; {cover}."]
        if self._failure:
            return [f"Some files have no vectors. {self._failure}"]
        reason = self._sync.view.store.catalogue.fact("problem") or "the embedder is set to none"
        return [] if self._embedding.embedder else [f"Searched without vectors: {reason}."]
