"""Finds the tasks that their own runs show to be poor. No rule looks at which arm is which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean

from dynctx.lab.ab.runs import Run


def objections(runs: Iterable[Run]) -> dict[str, str]:
    """Return the reason to set each poor task aside, by its id. A task that fewer than two arms ran is not judged."""
    by_task: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_task[run.slot.task.id].append(run)
    return {task: reason for task, own in sorted(by_task.items()) if (reason := _objection(own))}


def _objection(runs: Sequence[Run]) -> str | None:
    """Return why one task's runs show it to be poor, or None if they don't."""
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for run in runs:
        scores[run.slot.arm].append(run.measures["success"])
    if len(scores) < 2:
        return None
    gold = runs[0].slot.task.gold
    first_named = {run.outcome.named[0] if run.outcome.named else "" for run in runs}
    if gold and len(first_named) == 1 and not any(run.solved for run in runs):
        answer = first_named.pop()
        if answer and answer not in gold:
            return f"the runs agree on another answer, {answer}"
    if any(len(set(own)) > 1 for own in scores.values()):
        return "its repeats disagree"
    means = {mean(own) for own in scores.values()}
    # One that every arm solves is kept, as the best for comparing their costs.
    return "no arm solves it" if means == {0} else None
