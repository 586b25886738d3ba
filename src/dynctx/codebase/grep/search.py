"""One search: by the index where it helps, and otherwise by ripgrep alone. The answer is the same."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from dynctx.codebase.grep.plan import Pattern, plan
from dynctx.codebase.grep.scope import Scope
from dynctx.workspace.ripgrep import Found, Ripgrep
from dynctx.workspace.workers import cores

if TYPE_CHECKING:
    from dynctx.codebase.grep.index import Candidates

MOST_ARGUMENT_BYTES = 400_000

# What ripgrep takes, in seconds. It spreads files over its threads.
_RIPGREP_THREADS = min(cores(), 6)
_SECONDS_TO_START = 5e-3
_SECONDS_PER_MATCH = 2e-6
_SECONDS_PER_FILE = 60e-6 / _RIPGREP_THREADS
_SECONDS_PER_BYTE = 0.8e-9 / _RIPGREP_THREADS


class Search:
    """A search that runs when it is iterated.

    Paths come as ripgrep prints them, in no order. Afterwards `complaints` says what could not be read.
    """

    def __init__(self, pattern: Pattern, scope: Scope, candidates: "Candidates | None") -> None:
        self.complaints: list[str] = []
        self.binary: list[str] = []
        """Files named as targets that match, but are binary."""
        self._pattern = pattern
        self._scope = scope
        self._candidates = candidates

    def __iter__(self) -> Generator[Found]:
        if (candidates := self._candidates) is None:
            yield from self._ripgrep(self._scope.paths, self._scope.flags())
            return
        left = list(candidates.others)
        yield from self._scan(candidates, left)
        planned = plan(self._pattern)
        if not left and not (planned and planned.tree):
            yield from self._ripgrep([os.devnull], [])  # So that ripgrep reports a bad pattern.
        # With --no-mmap, a named file gives the same lines as in a walk, even if it turns out to be binary.
        for batch in _batches([candidates.sieve.spelt(path) for path in left]):
            yield from self._ripgrep(batch, ["--no-mmap"])
        self.binary.clear()

    def _scan(self, candidates: "Candidates", left: list[str]) -> Iterator[Found]:
        """Scan plain files in this process until that proves slower than ripgrep would be. Add the rest to `left`."""
        from dynctx.codebase.grep.scan import scanner

        files = iter(candidates.plain.items())
        if candidates.plain and (line_scanner := scanner(self._pattern)):
            spelt = candidates.sieve.spelt
            sizes = candidates.sizes
            clock = time.perf_counter
            root = os.open(candidates.root, os.O_RDONLY)
            deadline = clock() + 2 * _SECONDS_TO_START
            try:
                for path, spans in files:
                    if (lines := line_scanner.scan(root, path, spans)) is None:
                        left.append(path)
                    elif lines[0]:
                        paused = clock()
                        yield Found(spelt(path), *lines)
                        deadline += clock() - paused + _SECONDS_PER_MATCH * len(lines[0])
                    deadline += _SECONDS_PER_FILE + _SECONDS_PER_BYTE * sizes.get(path, 0)
                    if clock() > deadline:
                        break
            finally:
                os.close(root)
        left += (path for path, _ in files)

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
