"""The base and the overlay together, kept equal to the tree: which files, and which parts of them, may match."""

import os
import time
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynctx.codebase.grep.blocks import PLAIN, UNREAD, UNUSUAL, cut, has_nul
from dynctx.codebase.grep.index_file import Base, identity
from dynctx.codebase.grep.overlay import Overlay, Span
from dynctx.codebase.grep.plan import Plan
from dynctx.codebase.grep.scope import Scope, Sieve, Unmodelled
from dynctx.codebase.grep.signatures import Probes, probes
from dynctx.workspace.stamps import same
from dynctx.workspace.tree import Tree

MERGE_AT = 300
"""Changed files."""
_SIGNING_SECONDS = 0.02
_LARGEST_SIGNED_AT_ONCE = 2_000_000
_MOST_OF_THE_SCOPE = 0.4
"""With more to verify, ripgrep alone is as quick."""
_FEW = 2000


@dataclass
class Candidates:
    root: Path
    sieve: Sieve
    plain: dict[str, list[Span]]
    others: list[str]
    """Files that only ripgrep can judge."""
    sizes: dict[str, int]
    """Of the files in the base."""


class Replaced(Exception):
    """The base's file is no longer the one that was mapped."""


class Index:
    def __init__(self, tree: Tree, file: Path) -> None:
        """Raises `OSError` or `Damaged` if there is no sound base."""
        self.base = base = Base(file)
        self._tree, self._file = tree, str(file)
        self._unread = {base.paths[number] for number in np.flatnonzero(base.files["kind"] == UNREAD)}
        self._is_plain, self._sizes = (base.files["kind"] == PLAIN).tobytes(), tuple(base.files["size"].tolist())
        self._overlay = Overlay()
        self._sieves: dict[Scope, Sieve | None] = {}
        self._layout = -1
        self.changed: set[str] = set()
        """Files that differ from the base."""
        self.unsigned: set[str] = set()
        self._current = np.ones(len(base.paths) + 1, bool)
        self._current[-1] = False  # Where a slot with no file looks.
        with tree.lock:
            seeded = tree.seed(base.snapshot)
            self._news, now = tree.follow(), tree.state.files
            if not seeded:
                self._news.update(path for path, known in base.stamps.items() if not same(known, now.get(path)))
                self._news.update(now.keys() - base.stamps.keys())
            tree.refresh()
            self._take_news()

    @property
    def wants_merging(self) -> bool:
        return len(self.changed) >= MERGE_AT

    def close(self) -> None:
        self._tree.unfollow(self._news)

    def update(self) -> None:
        with self._tree.lock:
            self._check_the_file()
            self._tree.refresh()
            self._take_news()

    def candidates(self, plan: Plan, scope: Scope, *, update: bool = True) -> Candidates | None:
        """None if the index can't narrow this search."""
        if (wanted := probes(plan.need)) is None or (update and not self._repays_a_sweep(scope)):
            return None
        with self._tree.lock:
            if update:
                self.update()
            sieve = self._sieve(scope)
            return self._select(wanted, sieve) if sieve else None

    def files(self, scope: Scope) -> list[str] | None:
        if not self._tree.watching:
            return None
        with self._tree.lock:
            self.update()
            sieve = self._sieve(scope)
            return list(map(sieve.spelt, sieve.keep(self._tree.state.files) + sieve.extra)) if sieve else None

    def may_be_binary(self, paths: list[str]) -> bool:
        base = self.base
        known = [path for path in paths if path in base.stamps and path not in self.changed]
        kinds = {base.files["kind"][bisect_left(base.paths, path)] for path in known}
        unknown = set(paths).difference(known)
        if len(unknown) > MERGE_AT or not kinds <= {PLAIN, UNUSUAL}:
            return True
        return any(has_nul(f"{self._tree.root}/{path}") for path in unknown)

    def _repays_a_sweep(self, scope: Scope) -> bool:
        """Without events each search costs a sweep, and ripgrep reads a small part of a large tree sooner."""
        whole = scope.cwd == self._tree.root and scope.paths == (".",) and not scope.narrows
        return self._tree.watching or whole or len(self.base.paths) < _FEW

    def _check_the_file(self) -> None:
        """One that was changed in place must not be read again: past its new end, that would kill the process."""
        try:
            now = identity(os.stat(self._file))
        except OSError as error:
            raise Replaced from error
        if now != self.base.identity:
            raise Replaced

    def _take_news(self) -> None:
        base, now = self.base, self._tree.state.files
        while self._news:
            path = self._news.pop()
            self._overlay.discard(path)
            current = same(base.stamps.get(path, 0), now.get(path))
            if path in base.stamps:
                self._current[bisect_left(base.paths, path)] = current
            (self.changed.add if not current and (path in now or path in base.stamps) else self.changed.discard)(path)
            (self.unsigned.add if not current and path in now else self.unsigned.discard)(path)
        if 0 < len(self.unsigned) < MERGE_AT:
            self._sign_some()

    def _sign_some(self) -> None:
        deadline = time.monotonic() + _SIGNING_SECONDS
        for path in list(self.unsigned):
            file = f"{self._tree.root}/{path}"
            with suppress(OSError):
                if os.lstat(file).st_size <= _LARGEST_SIGNED_AT_ONCE and self._overlay.add(path, cut(file)):
                    self.unsigned.remove(path)
            if time.monotonic() > deadline:
                break

    def _sieve(self, scope: Scope) -> Sieve | None:
        tree = self._tree
        if self._layout != tree.layout or len(self._sieves) > 64:
            self._layout, self._sieves = tree.layout, {}
        if scope not in self._sieves:
            self._sieves[scope] = None
            with suppress(Unmodelled):
                self._sieves[scope] = Sieve(scope, tree.root, tree.state)
        return self._sieves[scope]

    def _select(self, wanted: Probes, sieve: Sieve) -> Candidates | None:
        paths, folder = self.base.paths, sieve.folder
        slots = self.base.tiles.select(wanted)
        slots = slots[self._current[slots[:, 0]]]
        first, end = 0, len(paths)
        if folder:
            first, end = bisect_left(paths, folder), bisect_left(paths, folder[:-1] + "0")  # "0" follows "/".
            slots = slots[(slots[:, 0] >= first) & (slots[:, 0] < end)]
        many = len(slots) > _FEW and slots[:, 2].sum() > _MOST_OF_THE_SCOPE * self.base.files["size"][first:end].sum()
        if many or len(self.unsigned) > max(_FEW, _MOST_OF_THE_SCOPE * (end - first)):
            return None
        slots = slots.take(np.argsort(slots[:, 0].astype(np.int64) << 32 | slots[:, 1]), axis=0)
        spans: dict[str, list[Span] | None] = dict.fromkeys(self._unread - self.changed)
        sizes = {}
        for number, offset, length, line in slots.tolist():
            if own := spans.get(path := paths[number]):
                own.append((offset, length, line))
            else:
                spans[path] = [(offset, length, line)] if self._is_plain[number] else None
                sizes[path] = self._sizes[number]
        spans |= self._overlay.select(wanted) | dict.fromkeys(self.unsigned)
        kept = sieve.keep(spans)
        plain = {path: own for path in kept if (own := spans[path])}
        others = [path for path in kept if path not in plain] + sieve.extra
        others += [name for name in self._tree.state.unreadable if name.startswith(folder)]
        return Candidates(self._tree.root, sieve, plain, others, sizes)
