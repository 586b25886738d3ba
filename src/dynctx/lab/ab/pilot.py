"""Tasks that their own runs show to be poor. No rule looks at which arm is which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean

from dynctx.lab.ab.runs import Run


def objections(runs: Iterable[Run]) -> dict[str, str]:
    """By task. One that fewer than two arms have run is not judged."""
    by_task: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_task[run.slot.task.id].append(run)
    return {task: reason for task, own in sorted(by_task.items()) if (reason := _objection(own))}


def _objection(runs: Sequence[Run]) -> str | None:
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for run in runs:
        scores[run.slot.arm].append(run.measures["success"])
    if len(scores) < 2:
        return None
    answers, gold = {"".join(run.outcome.named[:1]) for run in runs}, runs[0].slot.task.gold
    if gold and len(answers) == 1 and not answers & {"", *gold} and not any(run.solved for run in runs):
        return f"the runs agree on another answer, {answers.pop()}"
    if any(len(set(own)) > 1 for own in scores.values()):
        return "its repeats disagree"
    means = {mean(own) for own in scores.values()}
    return None if len(means) > 1 else "every arm scores 1" if means == {1} else "every arm scores the same"
