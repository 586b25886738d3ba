"""Finding what the index lacks: a Merkle tree of the workspace is compared with one of the index."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import Timeout

from dynctx.codebase.search.corruption import Damaged
from dynctx.codebase.search.documents import is_indexed, raw
from dynctx.codebase.search.store import Change, Store
from dynctx.codebase.search.view import View
from dynctx.errors import DynctxError
from dynctx.workspace.hidden import IGNORE_FILES
from dynctx.workspace.merkle import Merkle
from dynctx.workspace.stamps import UNSETTLED, same
from dynctx.workspace.tree import Tree
from dynctx.workspace.walk import BOTH, PLAIN

_SECONDS_FOR_ANOTHER_WRITER = 1.0
_SPARE_CHUNKS = 20_000


class Sync:
    def __init__(self, tree: Tree, folder: Path, largest: int, conceals: Callable[[], Callable[[str], bool]]) -> None:
        self.view = View(Store(tree.root, folder, largest))
        self._check()
        self._tree, self._conceals = tree, conceals
        self._file = folder / "catalogue.db"
        self._inode = self._file.stat().st_ino
        self._merkle = Merkle()
        self._now: dict[str, tuple[int, bytes]] = {}
        with tree.lock:
            self._news = tree.follow()
            self._news.update(tree.state.files)

    def close(self) -> None:
        self._tree.unfollow(self._news)
        self.view.store.catalogue.close()

    def was_replaced(self) -> bool:
        try:
            return self._file.stat().st_ino != self._inode
        except OSError:
            return True

    def is_mostly_dead(self) -> bool:
        """Chunk numbers are never used again, and each costs a row of the matrix."""
        view = self.view
        return (
            bool(len(view.ends))
            and view.ends[-1] > 2 * (view.ends - view.firsts).sum() + len(view.ends) + _SPARE_CHUNKS
        )

    def changes(self, most: int | None = None) -> list[Change]:
        tree = self._tree
        with tree.lock:
            tree.refresh()
            if most and len(tree.state.files) > most:
                raise DynctxError(f"{tree.root} has over {most:,} files, too many to index. Ignore some, or use grep.")
            if any(path.endswith(IGNORE_FILES) for path in self._news):
                self._news.update(tree.state.files)
            shown = {path: tree.state.partial.get(path, BOTH) & PLAIN for path in self._news}
            news = {path: tree.state.files.get(path) if is_shown else None for path, is_shown in shown.items()}
            self._news.clear()
        try:
            self._take(news)
        except BaseException:
            with tree.lock:
                self._news.update(news)
            raise
        return [
            Change(path, *self._now.get(path, (UNSETTLED, None))) for path in self._merkle.differences(self.view.merkle)
        ]

    def apply_if_small(self, changes: list[Change], most_bytes: int) -> bool:
        store, size = self.view.store, 0
        if not changes:
            return True
        for change in changes:
            with suppress(OSError):
                size += min(os.lstat(f"{store.root}/{change.path}").st_size, store.largest)
        if size > most_bytes:
            return False
        try:
            with store.lock.acquire(timeout=_SECONDS_FOR_ANOTHER_WRITER):
                self.view.reload()
                entries = (self.view.by_path.get(change.path) for change in changes)
                store.apply(
                    changes, {each.path: (each.id, each.digest) for each in entries if each}, map, lambda *_: None
                )
        except Timeout:
            return False
        self.view.reload()
        return True

    def _check(self) -> None:
        """The other stores are written first, so they have at least what the catalogue says."""
        view, catalogue = self.view, self.view.store.catalogue
        version = catalogue.version()
        view.reload()
        matrix = view.store.folder / f"{catalogue.fact('identity')}.vectors"
        torn = int(catalogue.fact("matrix bytes") or 0) > (matrix.stat().st_size if matrix.exists() else 0)
        torn |= view.store.lexical.chunks.size < (view.ends - view.firsts).sum()
        torn |= view.store.lexical.files.size < np.count_nonzero(view.ends - view.firsts)
        if torn and version == catalogue.version():
            raise Damaged("a part is missing")

    def _take(self, news: dict[str, int | None]) -> None:
        """A file is read only if its stamp differs from the one that it had when it was last read."""
        if not news:
            return
        store, restamped, conceals = self.view.store, [], self._conceals()
        for path, stamp in news.items():
            file, entry = f"{store.root}/{path}", self.view.by_path.get(path)
            if stamp is None or not is_indexed(path) or conceals(file):
                self._now.pop(path, None)
                self._merkle.put(path, None)
                continue
            known = [
                each
                for each in (self._now.get(path), entry and (entry.stamp, entry.digest))
                if each and same(each[0], stamp)
            ]
            digest = known[0][1] if known else raw(file, store.largest)[0]
            if entry and entry.digest == digest and stamp not in (entry.stamp, UNSETTLED):
                restamped.append((stamp, entry.id))
            self._now[path] = stamp, digest
            self._merkle.put(path, digest)
        if restamped:
            store.catalogue.restamp(restamped)
