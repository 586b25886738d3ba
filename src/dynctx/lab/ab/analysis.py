"""Works out all that an experiment's folder shows, as the data of summary.json."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from dynctx.events import Charge, KeptOut
from dynctx.lab.ab import pilot
from dynctx.lab.ab.records import read_experiment, slots
from dynctx.lab.ab.retrieval import MEASURES as RETRIEVAL
from dynctx.lab.ab.runner import spent_on
from dynctx.lab.ab.runs import Run, finished_run
from dynctx.lab.ab.statistics import DECIDING, Comparison, compare
from dynctx.lab.scripted import CAVEAT, is_scripted
from dynctx.lab.tasks.checks import NOT_STARTED
from dynctx.lab.tasks.lock import set_hash
from dynctx.ledger.totals import Totals
from dynctx.text import counted, first_few

COMPARED = (*DECIDING, "output_tokens", "steps", "seconds", *RETRIEVAL, "real_citations")


@dataclass(frozen=True)
class Floor:
    """What an answer that takes no reading names, and the share of the tasks that it solves."""

    guess: str
    success: float


class Analysis:
    """Reads an experiment's finished runs, totals them by arm, and compares each arm with the baseline."""

    def __init__(self, out: Path) -> None:
        self.experiment = read_experiment(out)
        order = {task.id: index for index, task in enumerate(self.experiment.tasks)}
        arms = list(self.experiment.arms)
        self.slots = sorted(slots(self.experiment, out), key=lambda s: (order[s.task.id], arms.index(s.arm), s.repeat))
        self.runs = [run for run in map(finished_run, self.slots) if run]
        self.by_arm = {arm: [run for run in self.runs if run.slot.arm == arm] for arm in arms}
        self.baseline = arms[0]
        self.set_aside = pilot.objections(self.runs)
        self.comparisons = self._comparisons(self.runs, COMPARED)
        kept_runs = [run for run in self.runs if run.slot.task.id not in self.set_aside]
        self.screened = self._comparisons(kept_runs, DECIDING)
        self.arms = {arm: _arm_figures(runs) for arm, runs in self.by_arm.items()}
        self.spent = sum(map(spent_on, self.slots))

    @property
    def floor(self) -> Floor | None:
        """The best of the guesses, if any task is graded by its gold files."""
        if not (guessed := self.experiment.guessed):
            return None
        best = max(guessed, key=lambda guess: len(guessed[guess]))
        return Floor(best, len(guessed[best]) / len(self.experiment.tasks))

    def summary(self) -> dict[str, Any]:
        """Return the content of summary.json."""

        def as_json(comparisons: dict[str, list[Comparison]]) -> dict[str, Any]:
            return {arm: {each.measure: asdict(each) for each in own} for arm, own in comparisons.items()}

        return {
            "version": 1,
            "tasks": len(self.experiment.tasks),
            "task_set": set_hash(self.experiment.fingerprints),
            "scripted": any(map(is_scripted, self.experiment.arms.values())),
            "warnings": self.warnings(),
            "missing_runs": len(self.slots) - len(self.runs),
            "spent": self.spent,
            "floor": self.floor and asdict(self.floor),
            "baseline": self.baseline,
            "arms": {arm: figures | {"never_called": self.never_called(arm)} for arm, figures in self.arms.items()},
            "comparisons": as_json(self.comparisons),
            "screened": {"set_aside": self.set_aside, "comparisons": as_json(self.screened)},
        }

    def never_called(self, arm: str) -> list[str]:
        """Return the tools that set an arm apart, but that none of its runs called.

        The baseline is set against every other arm, and any other arm against the baseline.
        """
        ours = {name: runs for name, runs in self.by_arm.items() if runs and not runs[0].outcome.is_another_agents}
        offered = {name: {tool for run in runs for tool in run.offered} for name, runs in ours.items()}
        others = list(offered) if arm == self.baseline else [self.baseline]
        extra_tools: set[str] = set()
        for other in others:
            if other in offered:
                extra_tools |= offered.get(arm, set()) - offered[other]
        return sorted(tool for tool in extra_tools if not any(run.calls[tool] for run in self.by_arm[arm]))

    def warnings(self) -> list[str]:
        """Return the caveats that a reader of the results needs."""
        warnings = []
        if any(map(is_scripted, self.experiment.arms.values())):
            warnings.append(CAVEAT)
        for arm in self.by_arm:
            if tools := self.never_called(arm):
                names = ", ".join(tools)
                warnings.append(f"The arm {arm} never called {names}: it shows only what offering that costs.")
        if self.floor and self.floor.success:
            warnings.append(
                f"A guess that names {self.floor.guess} solves {self.floor.success:.0%} of the tasks without reading. "
                "`dynctx tasks screen` drops those."
            )
        for arm, runs in self.by_arm.items():
            if unread := sum(
                run.solved and run.slot.task.is_graded_by_files and run.measures["steps"] < 2 for run in runs
            ):
                warnings.append(f"The arm {arm} solved {counted(unread, 'run')} without calling any tool.")
        if missing := len(self.slots) - len(self.runs):
            void_files = [slot.folder / "void.txt" for slot in self.slots]
            voids = Counter(file.read_text("utf-8")[:200] for file in void_files if file.exists())
            warnings.append(
                f"{missing} of {len(self.slots)} runs are missing, and count as neither success nor failure. So the "
                "arms' totals may cover different runs; the comparisons use tasks that both have. "
                "The same command makes them."
            )
            warnings += [f"Void ({count}): {reason}" for reason, count in voids.most_common(3)]
        if ungraded := [task.id for task in self.experiment.tasks if not task.is_graded]:
            names = first_few(ungraded, 5)
            warnings.append(f"With no check, rubric or gold files, success only means finishing: {names}.")
        if any(task.instance_id and not task.check for task in self.experiment.tasks):
            warnings.append("For benchmark rows, success means finding the gold files. Their tests have not been run.")
        checks = [(run.slot.task.id, run.outcome.check.reason) for run in self.runs if run.outcome.check]
        if lost := sorted({task for task, reason in checks if reason.startswith(NOT_STARTED)}):
            warnings.append(f"The check could not be started, which counts as a failure, in: {first_few(lost, 5)}.")
        for status, count in Counter(run.status for run in self.runs if run.status != "done").items():
            warnings.append(f"{count} of the runs ended with {status}, and were graded as they stood.")
        if any(run.usage.unmeasured_requests for run in self.runs):
            warnings.append("The provider reported no usage for some requests, so tokens and cost are too low.")
        return warnings

    def _comparisons(self, runs: Sequence[Run], measures: Sequence[str]) -> dict[str, list[Comparison]]:
        """Compare each arm with the baseline, on each of the `measures` that both have."""
        values: defaultdict[tuple[str, str], dict[str, list[float]]] = defaultdict(dict)
        for run in runs:
            for measure, value in run.measures.items():
                values[run.slot.arm, measure].setdefault(run.slot.task.id, []).append(value)
        others = [arm for arm in self.by_arm if arm != self.baseline]
        comparisons: dict[str, list[Comparison]] = {arm: [] for arm in others}
        for arm in others:
            for measure in measures:
                if comparison := compare(measure, values[self.baseline, measure], values[arm, measure], len(others)):
                    comparisons[arm].append(comparison)
        return comparisons


def _arm_figures(runs: Sequence[Run]) -> dict[str, Any]:
    """Return the figures of one arm's runs. They are totals, except for `success` and the other fractions."""
    totals = Totals(Charge(usage=run.usage) for run in runs)
    for run in runs:
        for source, share in run.usage.by_source.items():
            totals.observe(KeptOut(source=source, tokens=share.kept_out_tokens))
    solved = sum(run.solved for run in runs)
    cited = sum(run.outcome.citations for run in runs)
    tools = sorted({tool for run in runs for tool in (*run.offered, *run.calls)})
    return {
        "runs": len(runs),
        "success": solved / len(runs) if runs else None,
        **totals.usage().model_dump(exclude={"unmeasured_requests"}),
        "cost_per_solved": totals.cost / solved if solved and totals.cost is not None else None,
        **{name: sum(run.measures[name] for run in runs) for name in ("steps", "seconds")},
        **{name: _mean([run.measures[name] for run in runs if name in run.measures]) for name in RETRIEVAL},
        "citations": cited,
        "real_citations": sum(run.outcome.real_citations for run in runs) / cited if cited else None,
        "tools": {
            tool: {"runs": sum(bool(run.calls[tool]) for run in runs), "calls": sum(run.calls[tool] for run in runs)}
            for tool in tools
        },
    }


def _mean(values: Sequence[float]) -> float | None:
    return mean(values) if values else None
