"""One search: by the index where it helps, and otherwise by ripgrep alone. The answer is the same."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from dynctx.codebase.grep.plan import Pattern, plan
from dynctx.codebase.grep.scope import Scope
from dynctx.workspace.ripgrep import Found, Ripgrep

if TYPE_CHECKING:
    from dynctx.codebase.grep.helpers import Helpers
    from dynctx.codebase.grep.index import Candidates
    from dynctx.codebase.grep.scan import Scanned

MOST_ARGUMENT_BYTES = 400_000

_FEWEST_FILES_TO_SHARE = 30


class Search:
    """A search that runs when it is iterated.

    Paths come as ripgrep prints them, in no order. Afterwards `complaints` says what could not be read.
    """

    def __init__(
        self, pattern: Pattern, scope: Scope, candidates: "Candidates | None", helpers: "Helpers | None" = None
    ) -> None:
        self.complaints: list[str] = []
        self.binary: list[str] = []
        """Files named as targets that match, but are binary."""
        self._pattern = pattern
        self._scope = scope
        self._candidates = candidates
        self._helpers = helpers

    def __iter__(self) -> Generator[Found]:
        if (candidates := self._candidates) is None:
            yield from self._ripgrep(self._scope.paths, self._scope.flags())
            return
        left = list(candidates.others)
        spelt = candidates.sieve.spelt
        with closing(self._scan(candidates)) as scanned:
            for path, lines in scanned:
                if lines:
                    yield Found(spelt(path), *lines)
                else:
                    left.append(path)
        planned = plan(self._pattern)
        if not left and not (planned and planned.tree):
            yield from self._ripgrep([os.devnull], [])  # So that ripgrep reports a bad pattern.
        # With --no-mmap, a named file gives the same lines as in a walk, even if it turns out to be binary.
        for batch in _batches([spelt(path) for path in left]):
            yield from self._ripgrep(batch, ["--no-mmap"])
        self.binary.clear()

    def _scan(self, candidates: "Candidates") -> Generator["Scanned"]:
        """Scan the plain files, sharing them with any helpers if they are many."""
        from dynctx.codebase.grep.scan import scan_files

        root = str(candidates.root)
        files = candidates.plain
        if len(files) < _FEWEST_FILES_TO_SHARE or not self._helpers:
            yield from scan_files(root, self._pattern, files)
            return
        with self._helpers.borrowed() as helpers:
            own, *shares = (files[start :: len(helpers) + 1] for start in range(len(helpers) + 1))
            for helper, share in zip(helpers, shares, strict=True):
                helper.give(root, self._pattern, share)
            yield from scan_files(root, self._pattern, own)
            for helper, share in zip(helpers, shares, strict=True):
                answer = helper.answer()
                yield from scan_files(root, self._pattern, share) if answer is None else answer

    def _ripgrep(self, targets: Sequence[str], flags: list[str]) -> Iterator[Found]:
        ripgrep = Ripgrep(self._scope.cwd, targets, [*flags, *self._pattern.flags()])
        yield from ripgrep.found()
        self.complaints += ripgrep.complaints.splitlines()
        self.binary += ripgrep.binary


def _batches(names: list[str]) -> Iterator[list[str]]:
    """Split `names` into batches that each fit on a command line."""
    if not names:
        return
    count = sum(map(len, names)) // MOST_ARGUMENT_BYTES + 1
    for start in range(count):
        yield names[start::count]
