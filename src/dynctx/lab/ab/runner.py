"""Makes an experiment's missing runs, a few at a time, under a cap on the whole bill."""

import asyncio
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from dynctx.errors import DynctxError
from dynctx.events import Charge, Event, Result
from dynctx.lab.ab.judge import judge
from dynctx.lab.ab.records import Experiment, Slot, slots
from dynctx.lab.ab.trial import run_trial
from dynctx.ledger.totals import Totals
from dynctx.store.journal import read_journal

_MOST_VOID_IN_A_ROW = 5


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """Lock an experiment's folder while the block runs. Raise if another process has it."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / "lock", blocking=False).acquire()
    except Timeout as error:
        raise DynctxError(f"Another experiment is running in {out}.") from error
    with lock:
        yield


def spent_on(slot: Slot) -> float:
    """Return the dollars spent on a run, counting every attempt and the judge."""
    outcome = slot.outcome()
    judging = outcome.judged.cost if outcome and outcome.judged else 0
    attempts = sum(Totals(read_journal(file)).cost or 0 for file in slot.folder.glob("*.jsonl"))
    return (judging or 0) + attempts


@dataclass
class Runner:
    """Makes the runs that an experiment still lacks, until all are tried, the budget is spent or too many are void.

    A run is void if it says nothing of its arm, as when the provider fails.
    """

    experiment: Experiment
    out: Path
    budget: float
    private: Collection[Path]
    watch: Callable[[Slot, Event], None] = lambda slot, event: None
    ended: Callable[[Slot, str | None], None] = lambda slot, problem: None
    """Called when a run ends, with the reason if it is void."""
    stopped: str | None = field(default=None, init=False)
    """Why the experiment ended early, if it did."""

    def __post_init__(self) -> None:
        everything = list(slots(self.experiment, self.out))
        self.missing = [slot for slot in everything if not slot.finished()]
        self.spent = sum(map(spent_on, everything))
        self._workers: list[asyncio.Task[None]] = []
        self._void_in_a_row = 0

    async def run(self, jobs: int) -> None:
        """Make the missing runs, `jobs` at a time."""
        self._check_budget()
        with tempfile.TemporaryDirectory(prefix="dynctx-ab-", ignore_cleanup_errors=True) as scratch:
            queue = iter(self.missing)
            self._workers = [asyncio.create_task(self._work(queue, Path(scratch).resolve())) for _ in range(jobs)]
            for error in await asyncio.gather(*self._workers, return_exceptions=True):
                if isinstance(error, Exception):
                    raise error

    def stop(self, reason: str) -> None:
        """Cancel the runs under way, which become void. Requests in flight may take the bill a little past the cap."""
        if not self.stopped:
            self.stopped = reason
            for worker in self._workers:
                worker.get_loop().call_soon(worker.cancel)

    async def _work(self, queue: Iterator[Slot], scratch: Path) -> None:
        """Make runs from the shared queue one after another, and record why any is void."""
        while not self.stopped and (slot := next(queue, None)):
            try:
                await self._complete(slot, scratch)
            except (DynctxError, OSError) as error:
                (slot.folder / "void.txt").write_text(str(error), "utf-8", "replace")
                self.ended(slot, str(error))
                self._void_in_a_row += 1
                if self._void_in_a_row >= _MOST_VOID_IN_A_ROW:
                    self.stop(f"{_MOST_VOID_IN_A_ROW} runs in a row were void")
            else:
                self._void_in_a_row = 0
                (slot.folder / "void.txt").unlink(missing_ok=True)
                self.ended(slot, None)

    async def _complete(self, slot: Slot, scratch: Path) -> None:
        """Make a run unless its outcome is already saved, and then have it judged if its task has a rubric."""

        def watch(event: Event) -> None:
            self.watch(slot, event)
            if isinstance(event, Charge):
                self.spent += event.usage.cost or 0
                self._check_budget()

        slot.folder.mkdir(parents=True, exist_ok=True)
        if not (outcome := slot.outcome()):
            if slot.journal.exists():
                attempts = len(list(slot.folder.glob("*.jsonl")))
                slot.journal.rename(slot.folder / f"void-{attempts}.jsonl")
            outcome = await run_trial(slot, self.experiment.arms[slot.arm], scratch, [*self.private, self.out], watch)
            slot.save(outcome)
        if slot.task.rubric and self.experiment.judge:
            answer = next(event.text for event in read_journal(slot.journal) if isinstance(event, Result))
            outcome.judged = await judge(slot.task, answer, self.experiment.judge, self._spend)
            slot.save(outcome)
            self._check_budget()

    def _spend(self, cost: float) -> None:
        self.spent += cost

    def _check_budget(self) -> None:
        if self.spent >= self.budget:
            self.stop(f"the cap of ${self.budget:g} was reached (--budget)")
