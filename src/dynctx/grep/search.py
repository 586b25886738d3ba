"""One search: by the index where it helps, and otherwise by ripgrep alone. The answer is the same."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from dynctx.grep.plan import Pattern, plan
from dynctx.grep.scope import Scope
from dynctx.workspace.ripgrep import Found, Ripgrep
from dynctx.workspace.workers import cores

if TYPE_CHECKING:
    from dynctx.grep.index import Candidates

MOST_ARGUMENT_BYTES = 400_000

# What ripgrep takes, in seconds: to start, and on one core for a file and for a byte.
_START, _A_FILE, _A_BYTE = 5e-3, 45e-6, 0.45e-9
_CORES = min(cores(), 6)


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
        """For as long as that is quicker than ripgrep would be. The other files are added to `left`."""
        from dynctx.grep.scan import NeedsRipgrep, scanner

        files = iter(candidates.plain.items())
        if candidates.plain and (own := scanner(self._pattern)):
            each = (_A_FILE + _A_BYTE * candidates.usual_size) / _CORES
            prefix, spelt, allowed = f"{self._scope.cwd}/", candidates.sieve.spelt, _START
            for path, spans in files:
                name, started = spelt(path), time.perf_counter()
                try:
                    numbers, texts = own.scan(name if name[0] == "/" else prefix + name, spans)
                except (NeedsRipgrep, OSError):
                    left.append(path)
                    continue
                allowed += each + 2e-6 * len(numbers) - (time.perf_counter() - started)
                if numbers:
                    yield Found(name, numbers, texts)
                if allowed < 0:
                    break
        left += (path for path, _ in files)

    def _ripgrep(self, targets: Sequence[str], flags: list[str]) -> Iterator[Found]:
        ripgrep = Ripgrep(self._scope.cwd, targets, [*flags, *self._pattern.flags()])
        yield from ripgrep.found()
        self.complaints += ripgrep.complaints.splitlines()
        self.binary += ripgrep.binary


def _batches(names: list[str]) -> Iterator[list[str]]:
    count = sum(map(len, names)) // MOST_ARGUMENT_BYTES + 1
    return (names[start::count] for start in range(count) if names)
