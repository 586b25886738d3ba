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
    """An open index, and the state of the workspace to compare it with."""

    def __init__(self, tree: Tree, folder: Path, largest: int, conceals: Callable[[], Callable[[str], bool]]) -> None:
        self.view = View(Store(tree.root, folder, largest))
        self._check()
        self._tree = tree
        self._conceals = conceals
        self._file = folder / "catalogue.db"
        self._inode = self._file.stat().st_ino
        self._merkle = Merkle()
        self._now: dict[str, tuple[int, bytes]] = {}
        """The stamp and digest of each file that belongs in the index."""
        with tree.lock:
            self._pending = tree.follow()
            self._pending.update(tree.state.files)

    def close(self) -> None:
        self._tree.unfollow(self._pending)
        self.view.store.catalogue.close()

    def was_replaced(self) -> bool:
        """Return whether the index on the disk was deleted or rebuilt since it was opened."""
        try:
            return self._file.stat().st_ino != self._inode
        except OSError:
            return True

    def is_mostly_dead(self) -> bool:
        """Return whether most chunk numbers are unused. They are never reused, and each costs a row of the matrix."""
        view = self.view
        if not len(view.ends):
            return False
        live_chunks = (view.ends - view.firsts).sum()
        return bool(view.ends[-1] > 2 * live_chunks + len(view.ends) + _SPARE_CHUNKS)

    def changes(self, most: int | None = None) -> list[Change]:
        """Return the files that differ between the workspace and the index. Raise if the tree has over `most` files."""
        tree = self._tree
        with tree.lock:
            tree.refresh()
            if most and len(tree.state.files) > most:
                raise DynctxError(f"{tree.root} has over {most:,} files, too many to index. Ignore some, or use grep.")
            if any(path.endswith(IGNORE_FILES) for path in self._pending):
                self._pending.update(tree.state.files)
            shown = {path: tree.state.partial.get(path, BOTH) & PLAIN for path in self._pending}
            stamps = {path: tree.state.files.get(path) if is_shown else None for path, is_shown in shown.items()}
            self._pending.clear()
        try:
            self._update_digests(stamps)
        except BaseException:
            with tree.lock:
                self._pending.update(stamps)
            raise
        return [
            Change(path, *self._now.get(path, (UNSETTLED, None))) for path in self._merkle.differences(self.view.merkle)
        ]

    def apply_if_small(self, changes: list[Change], most_bytes: int) -> bool:
        """Apply the changes in this process. Return False if they are too large, or another process is writing."""
        store = self.view.store
        size = 0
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
                known = {entry.path: (entry.id, entry.digest) for entry in entries if entry}
                store.apply(changes, known, map, lambda *_: None)
        except Timeout:
            return False
        self.view.reload()
        return True

    def _check(self) -> None:
        """Raise `Damaged` if another store has less than the catalogue says. They are written first, so none should."""
        view = self.view
        catalogue = self.view.store.catalogue
        version = catalogue.version()
        view.reload()
        matrix = view.store.folder / f"{catalogue.fact('identity')}.vectors"
        torn = int(catalogue.fact("matrix bytes") or 0) > (matrix.stat().st_size if matrix.exists() else 0)
        torn |= view.store.lexical.chunks.size < (view.ends - view.firsts).sum()
        torn |= view.store.lexical.files.size < np.count_nonzero(view.ends - view.firsts)
        if torn and version == catalogue.version():
            raise Damaged("a part is missing")

    def _update_digests(self, stamps: dict[str, int | None]) -> None:
        """Update the workspace's Merkle tree from `stamps`, which has each file's stamp, or None if it has gone.

        A file is read only if its stamp differs from the one that it had when it was last read.
        """
        if not stamps:
            return
        store = self.view.store
        restamped = []
        conceals = self._conceals()
        for path, stamp in stamps.items():
            file = f"{store.root}/{path}"
            entry = self.view.by_path.get(path)
            if stamp is None or not is_indexed(path) or conceals(file):
                self._now.pop(path, None)
                self._merkle.put(path, None)
                continue
            seen = self._now.get(path)
            if seen and same(seen[0], stamp):
                digest = seen[1]
            elif entry and same(entry.stamp, stamp):
                digest = entry.digest
            else:
                digest = raw(file, store.largest)[0]
            if entry and entry.digest == digest and stamp not in (entry.stamp, UNSETTLED):
                restamped.append((stamp, entry.id))
            self._now[path] = stamp, digest
            self._merkle.put(path, digest)
        if restamped:
            store.catalogue.restamp(restamped)
