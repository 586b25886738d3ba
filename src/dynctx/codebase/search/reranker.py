"""Scoring a project's source files by a transformer, whose vectors for their summaries are made in the background.

No search waits for it. Until nearly every file has vectors, searches do without.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dynctx.errors import DynctxError
from dynctx.workspace.index_process import IndexProcess, Progress, in_background

if TYPE_CHECKING:
    from dynctx.codebase.embedders.base import Embedder, Vectors
    from dynctx.codebase.search.view import View

MOST_FILES = 3000
"""A project with more source files is not reranked. This many take about eight minutes of one core."""
_MOST_MISSING = 0.2
"""The largest share of the source files that may lack vectors."""
_SECONDS_BETWEEN_BUILDS = 120


class Reranker:
    """The model called `name`, and its vectors in the search index in `folder`."""

    def __init__(self, name: str, root: Path, folder: Path, largest: int) -> None:
        self._name = name
        self._lock_file = folder.with_suffix(".reranking")
        program = "dynctx.codebase.search.reranker_builder"
        self._builder = IndexProcess(program, str(root), str(folder), str(largest), name)
        self._thread: threading.Thread | None = None
        self._not_before = 0.0
        self._model: Embedder | None = None

    def is_behind(self, view: "View") -> bool:
        """Return whether some source files have changed since they were given vectors, or have none."""
        if not 0 < len(view.main_files) <= MOST_FILES:
            return False
        return bool(view.unsummarised()) or not self._open(view)

    def start(self) -> None:
        """Make the missing vectors in the background, unless that was begun a short time ago."""
        if time.monotonic() >= self._not_before and not (self._thread and self._thread.is_alive()):
            self._not_before = time.monotonic() + _SECONDS_BETWEEN_BUILDS
            self._thread = in_background(self.build, "reranker")

    def build(self, progress: Progress | None = None) -> None:
        """Make the missing vectors, and wait for that. If it fails, `status` says why."""
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()
        self._builder.listener = progress
        with suppress(DynctxError):
            self._builder.run()

    def leave_running(self) -> None:
        """Have a build that was started go on after this process has ended."""
        if self._thread and self._thread.is_alive():
            self.close()
            self._builder.detach(unless_locked=self._lock_file)

    def close(self) -> None:
        self._builder.cancel()
        if self._thread:
            self._thread.join()

    def status(self, view: "View") -> str:
        if len(view.main_files) > MOST_FILES:
            return f"none (over {MOST_FILES:,} source files)"
        if problem := view.store.catalogue.fact("reranker problem"):
            return f"none ({problem})"
        return self._name if self._is_complete(view) else f"{self._name} (not ready)"

    def similarities(self, view: "View", texts: Sequence[str]) -> dict[int, "Vectors"]:
        """Return, by file number, a row for each summary with its similarity to each text. It is empty until ready."""
        import numpy as np

        if not self._is_complete(view) or not (model := self._open(view)):
            return {}
        queries = model.embed(texts, query=True)
        known = ((entry.id, view.summaries.get(entry.path)) for entry in view.main_files)
        return {
            number: np.frombuffer(row.vectors, np.float32).reshape(-1, queries.shape[1]) @ queries.T
            for number, row in known
            if row
        }

    def _is_complete(self, view: "View") -> bool:
        """Return whether enough files have vectors. Those of an edited file still serve until they are made again."""
        files = view.main_files
        missing = sum(each.path not in view.summaries for each in files)
        return 0 < len(files) <= MOST_FILES and missing <= _MOST_MISSING * len(files)

    def _open(self, view: "View") -> "Embedder | None":
        """Return the model if it is on this machine, and made the vectors that the index has."""
        from dynctx.codebase.embedders import open_embedder

        identity = view.store.catalogue.fact("reranker")
        if identity and not self._model:
            with suppress(DynctxError):
                self._model = open_embedder(self._name, fetch=False)
        return self._model if self._model and self._model.identity == identity else None
