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

# What ripgrep takes, in seconds: to start, and for a match, a file and a byte.
_START, _A_MATCH = 5e-3, 2e-6
_A_FILE, _A_BYTE = (on_one_core / min(cores(), 6) for on_one_core in (60e-6, 0.8e-9))


class Search:
    """Paths come as ripgrep prints them, in no order. Afterwards `complaints` has what could not be read."""

    def __init__(self, pattern: Pattern, scope: Scope, candidates: "Candidates | None") -> None:
        self.complaints: list[str] = []
        self.binary: list[str] = []
        """A file that was named, and matches, but is binary."""
        self._pattern, self._scope, self._candidates = pattern, scope, candidates

    def __iter__(self) -> Generator[Found]:
        if (candidates := self._candidates) is None:
            yield from self._ripgrep(self._scope.paths, self._scope.flags())
            return
        left = list(candidates.others)
        yield from self._scan(candidates, left)
        planned = plan(self._pattern)
        if not left and not (planned and planned.tree):
            yield from self._ripgrep([os.devnull], [])  # For its verdict on the pattern.
        # Read in buffers, a named file gives the lines that a walk gives, also if it turns out to be binary.
        for batch in _batches([candidates.sieve.spelt(path) for path in left]):
            yield from self._ripgrep(batch, ["--no-mmap"])
        self.binary.clear()

    def _scan(self, candidates: "Candidates", left: list[str]) -> Iterator[Found]:
        """Until that proves slower than ripgrep would be. The other files are added to `left`."""
        from dynctx.codebase.grep.scan import scanner

        files = iter(candidates.plain.items())
        if candidates.plain and (own := scanner(self._pattern)):
            spelt, sizes, clock = candidates.sieve.spelt, candidates.sizes, time.perf_counter
            root, deadline = os.open(candidates.root, os.O_RDONLY), clock() + 2 * _START
            try:
                for path, spans in files:
                    if (lines := own.scan(root, path, spans)) is None:
                        left.append(path)
                    elif lines[0]:
                        paused = clock()
                        yield Found(spelt(path), *lines)
                        deadline += clock() - paused + _A_MATCH * len(lines[0])
                    deadline += _A_FILE + _A_BYTE * sizes.get(path, 0)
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
    count = sum(map(len, names)) // MOST_ARGUMENT_BYTES + 1
    return (names[start::count] for start in range(count) if names)
