"""A project's part in the team index: whether it has one, and syncing with it, once or from now on."""

import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dynctx.codebase.search.manager import SearchIndex
from dynctx.codebase.search.remote import PROBLEM, Remote
from dynctx.codebase.team.link import Link, link_of
from dynctx.codebase.team.remote import TeamRemote
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.workspace.index_process import Progress, in_background

if TYPE_CHECKING:
    from dynctx.codebase.team.sync import Report

_SYNC_SECONDS = 60


class Membership:
    """A project's connection to its team, if it has one. A mistake in the settings becomes a warning."""

    def __init__(self, root: Path, settings: Settings, *, wanted: bool) -> None:
        self._root = root
        self._embedders = settings.embedder
        self._link: Link | None = None
        self._problem: DynctxError | None = None
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        try:
            self._link = link_of(root, settings) if wanted else None
        except DynctxError as error:
            self._problem = error

    def remote(self) -> Remote | None:
        return TeamRemote(self._link) if self._link else None

    def warnings(self) -> list[str]:
        """Return why the team index is not used, if it is set up wrongly."""
        return [f"The team index is not used. {self._problem}"] if self._problem else []

    def sync(self, index: SearchIndex, progress: Progress) -> "Report":
        """Update the index, and sync it with the server in this process."""
        from dynctx.codebase.search.store import Store
        from dynctx.codebase.team.sync import sync

        if not self._link:
            raise self._problem or DynctxError("Set DYNCTX_TEAM_URL, DYNCTX_TEAM_TOKEN and DYNCTX_TEAM_KEY.")
        with index.current(None, vectors=False, progress=progress) as current:
            store = Store(self._root, current.view.store.folder, current.view.store.largest)
        with closing(store.catalogue), store.embedding:
            if not (embedder := store.choose_embedder(self._embedders)):
                raise DynctxError(f"There are no vectors to share: {store.catalogue.fact('problem')}.")
            return sync(store, embedder, self._link, progress)

    def keep_in_sync(self, index: SearchIndex) -> None:
        """Sync in the background, now and whenever files have changed."""
        if self._link:
            self._thread = in_background(lambda: self._follow(index), "team sync")

    def close(self) -> None:
        """Stop syncing. Close the index first, or this waits for its build."""
        self._closing.set()
        if self._thread:
            self._thread.join()

    def _follow(self, index: SearchIndex) -> None:
        synced = None
        while True:
            with suppress(DynctxError, OSError):
                with index.current(None, vectors=False) as current:
                    state = current.view.merkle.entries()
                    failed = current.view.store.catalogue.fact(PROBLEM)
                if state != synced or failed:
                    index.run_builder()
                    synced = state
            if self._closing.wait(_SYNC_SECONDS):
                return
