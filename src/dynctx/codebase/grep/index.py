"""Finding which files, and which blocks of them, may match a search.

The *base* is the index file on the disk. The *overlay* holds, in memory, the files that have changed since it was
written. To *sign* a file is to compute its blocks' signatures, and to *merge* is to write a new base.
"""

import os
import time
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from more_itertools import chunked

from dynctx.codebase.grep import shapes
from dynctx.codebase.grep.arguments import Arguments
from dynctx.codebase.grep.blocks import PLAIN, UNREAD, UNUSUAL, cut, has_nul
from dynctx.codebase.grep.index_file import Base, identity
from dynctx.codebase.grep.overlay import SPAN, Overlay
from dynctx.codebase.grep.plan import Plan, plan
from dynctx.codebase.grep.scan import Candidate
from dynctx.codebase.grep.scope import Scope, Sieve, Unmodelled
from dynctx.codebase.grep.signatures import Probes, Slots, probes
from dynctx.workspace.stamps import same
from dynctx.workspace.tree import Tree

MERGE_AT = 300
"""The number of changed files at which a new base should be written."""
_SIGNING_SECONDS = 0.02
_LARGEST_SIGNED_AT_ONCE = 2_000_000
_MOST_OF_THE_SCOPE = 0.4
"""If a larger share of the scope would need verifying, ripgrep alone is as quick."""
_FEW = 2000
"""Fewer files or blocks than this are cheap to check, whatever their share."""
_MOST_CACHED_SIEVES = 64


@dataclass
class Candidates:
    """The files that may match a search."""

    root: Path
    sieve: Sieve
    plain: list[Candidate]
    """Files that we can scan ourselves."""
    others: list[str]
    """Files that only ripgrep can judge."""

    @property
    def paths(self) -> list[str]:
        return sorted([*(path for path, _, _ in self.plain), *self.others])


class Replaced(Exception):
    """The base's file is no longer the one that was mapped."""


class Index:
    """The base and the overlay together, kept up to date with the tree."""

    def __init__(self, tree: Tree, file: Path) -> None:
        """Map the base in `file`. Raise `OSError` or `Damaged` if it is missing or unsound."""
        self.base = base = Base(file)
        self._tree = tree
        self._file = str(file)
        self._unread = {base.paths[number] for number in np.flatnonzero(base.files["kind"] == UNREAD)}
        self._is_plain = (base.files["kind"] == PLAIN).tobytes()
        self._sizes = tuple(base.files["size"].tolist())
        self._overlay = Overlay()
        self._sieves: dict[Scope, Sieve | None] = {}
        self._layout = -1
        self.changed: set[str] = set()
        """Files that differ from the base."""
        self.unsigned: set[str] = set()
        """Changed files that are not in the overlay yet. They are candidates for every search."""
        self._current = np.ones(len(base.paths) + 1, bool)
        """For each file of the base, whether it is unchanged."""
        self._current[-1] = False  # An empty slot's NO_FILE indexes this.
        with tree.lock:
            seeded = tree.seed(base.snapshot)
            self._pending = tree.follow()
            now = tree.state.files
            if not seeded:
                self._pending.update(path for path, known in base.stamps.items() if not same(known, now.get(path)))
                self._pending.update(now.keys() - base.stamps.keys())
            tree.refresh()
            self._apply_pending()

    @property
    def wants_merging(self) -> bool:
        return len(self.changed) >= MERGE_AT

    def close(self) -> None:
        self._tree.unfollow(self._pending)

    def update(self) -> None:
        """Take in the tree's changes. Raise `Replaced` if the base's file has changed."""
        with self._tree.lock:
            self._check_the_file()
            self._tree.refresh()
            self._apply_pending()

    def candidates(self, planned: Plan, scope: Scope, *, update: bool = True) -> Candidates | None:
        """Return the files that may match, or None if the index can't narrow this search."""
        wanted = probes(planned.need)
        if wanted is None and planned.tree:
            wanted = probes(shapes.need(planned.tree))
        if wanted is None or (update and not self._is_worth_a_sweep(scope)):
            return None
        with self._tree.lock:
            if update:
                self.update()
            sieve = self._sieve(scope)
            return self._select(wanted, sieve) if sieve else None

    def files(self, scope: Scope) -> list[str] | None:
        """Return the files in `scope` as ripgrep would print them, or None if that needs a walk."""
        if not self._tree.watching:
            return None
        with self._tree.lock:
            self.update()
            sieve = self._sieve(scope)
            if not sieve:
                return None
            return list(map(sieve.spelt, sieve.keep(self._tree.state.files) + sieve.extra))

    def narrowed(self, arguments: Arguments, *, update: bool = True) -> list[str] | None:
        """Return ripgrep's arguments for the same output from only the files that may match, or None."""
        planned = plan(arguments.pattern)
        with self._tree.lock:
            found = self.candidates(planned, arguments.scope, update=update) if planned else None
            # ripgrep's output for a binary file differs if the file is named as an argument.
            if not found or self._may_be_binary(found.others):
                return None
            names = found.paths
            if not names and not any(map(found.sieve.keep, chunked(self._tree.state.files, _FEW))):
                return None  # The scope is empty, which ripgrep complains of.
        return arguments.limited_to(list(map(found.sieve.spelt, names)))

    def _may_be_binary(self, paths: list[str]) -> bool:
        """Return False only if none of the files is binary."""
        base = self.base
        known = [path for path in paths if path in base.stamps and path not in self.changed]
        kinds = {base.files["kind"][bisect_left(base.paths, path)] for path in known}
        unknown = set(paths).difference(known)
        if len(unknown) > MERGE_AT or not kinds <= {PLAIN, UNUSUAL}:
            return True
        return any(has_nul(f"{self._tree.root}/{path}") for path in unknown)

    def _is_worth_a_sweep(self, scope: Scope) -> bool:
        """Return whether using the index is worth bringing the tree up to date.

        Without events each search costs a sweep, and ripgrep reads a small part of a large tree sooner.
        """
        whole = scope.cwd == self._tree.root and scope.paths == (".",) and not scope.narrows
        return self._tree.watching or whole or len(self.base.paths) < _FEW

    def _check_the_file(self) -> None:
        """Raise `Replaced` if the base's file has changed.

        A file that was changed in place must not be read again: a read past its new end would kill the process.
        """
        try:
            now = identity(os.stat(self._file))
        except OSError as error:
            raise Replaced from error
        if now != self.base.identity:
            raise Replaced

    def _apply_pending(self) -> None:
        """Update `changed`, `unsigned` and the overlay for each file that the tree has reported."""
        base = self.base
        now = self._tree.state.files
        while self._pending:
            path = self._pending.pop()
            self._overlay.discard(path)
            current = same(base.stamps.get(path, 0), now.get(path))
            if path in base.stamps:
                self._current[bisect_left(base.paths, path)] = current
            if not current and (path in now or path in base.stamps):
                self.changed.add(path)
            else:
                self.changed.discard(path)
            if not current and path in now:
                self.unsigned.add(path)
            else:
                self.unsigned.discard(path)
        if 0 < len(self.unsigned) < MERGE_AT:
            self._sign_some()

    def _sign_some(self) -> None:
        """Add unsigned files to the overlay until the time allowed is up."""
        deadline = time.monotonic() + _SIGNING_SECONDS
        for path in list(self.unsigned):
            file = f"{self._tree.root}/{path}"
            with suppress(OSError):
                if os.lstat(file).st_size <= _LARGEST_SIGNED_AT_ONCE and self._overlay.add(path, cut(file)):
                    self.unsigned.remove(path)
            if time.monotonic() > deadline:
                break

    def _sieve(self, scope: Scope) -> Sieve | None:
        """Return the cached sieve for `scope`, or None if only ripgrep's walk can tell what it covers."""
        tree = self._tree
        if self._layout != tree.layout or len(self._sieves) > _MOST_CACHED_SIEVES:
            self._layout = tree.layout
            self._sieves = {}
        if scope not in self._sieves:
            self._sieves[scope] = None
            with suppress(Unmodelled):
                self._sieves[scope] = Sieve(scope, tree.root, tree.state)
        return self._sieves[scope]

    def _select(self, wanted: Probes, sieve: Sieve) -> Candidates | None:
        """Collect the candidates from the base and the overlay. Return None if there are too many to be of use."""
        paths = self.base.paths
        folder = sieve.folder
        slots = self.base.tiles.select(wanted)  # The columns are file, offset, length and first line.
        slots = slots[self._current[slots[:, 0]]]
        first = 0
        end = len(paths)
        if folder:
            first = bisect_left(paths, folder)
            end = bisect_left(paths, folder[:-1] + "0")
            slots = slots[(slots[:, 0] >= first) & (slots[:, 0] < end)]
        too_many = (
            len(slots) > _FEW and slots[:, 2].sum() > _MOST_OF_THE_SCOPE * self.base.files["size"][first:end].sum()
        )
        if too_many or len(self.unsigned) > max(_FEW, _MOST_OF_THE_SCOPE * (end - first)):
            return None
        plain, others = self._by_file(slots, sieve)
        if self.changed or self._unread:
            overlaid = self._overlay.select(wanted)
            for path in sieve.keep({*overlaid, *self.unsigned, *(self._unread - self.changed)}):
                if path not in self.unsigned and (spans := overlaid.get(path)):
                    plain.append((path, 0, spans))
                else:
                    others.append(path)
        others += sieve.extra + [name for name in self._tree.state.unreadable if name.startswith(folder)]
        return Candidates(self._tree.root, sieve, plain, others)

    def _by_file(self, slots: Slots, sieve: Sieve) -> tuple[list[Candidate], list[str]]:
        """Group the base's blocks by file. Return the plain files that the scope covers, and the others."""
        if not len(slots):
            return [], []
        paths = self.base.paths
        # Sort by file, then by offset.
        slots = slots.take(np.argsort(slots[:, 0].astype(np.int64) << 32 | slots[:, 1]), axis=0)
        spans = slots[:, 1:].tobytes()
        span_ends = range(SPAN.size, len(spans) + 1, SPAN.size)
        ends = dict(zip(slots[:, 0].tolist(), span_ends, strict=True))  # A file's last block wins.
        covered = set(sieve.keep(map(paths.__getitem__, ends)))
        plain = []
        others = []
        start = 0
        for number, end in ends.items():
            if (path := paths[number]) in covered:
                if self._is_plain[number]:
                    plain.append((path, self._sizes[number], spans[start:end]))
                else:
                    others.append(path)
            start = end
        return plain, others
