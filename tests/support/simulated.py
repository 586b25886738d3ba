"""Experiments with a noisy model, whose true difference is known."""

import numpy as np

from dynctx.lab.ab.statistics import DECIDING, compare


def verdicts(seed, *, saving=0.0, tasks=30, repeats=3, noise=0.3):
    """Tasks differ widely in size and difficulty. A run's tokens vary by `noise`, a failure wanders for half as long
    again, and the share that is cached varies too."""
    random = np.random.default_rng(seed)
    sizes = random.lognormal(12, 1, (tasks, 1))
    chances = random.beta(1, 1, (tasks, 1))
    arms = []
    for factor in (1, 1 - saving):
        success = random.random((tasks, repeats)) < chances
        tokens = factor * sizes * random.lognormal(0, noise, (tasks, repeats)) * np.where(success, 1, 1.5)
        cached = random.uniform(0.85, 0.95, (tasks, repeats))
        arms.append({"success": success * 1.0, "input_tokens": tokens, "cost": tokens * (1.25 - 1.15 * cached) * 3e-6})
    return {name: compare(name, *(dict(enumerate(arm[name])) for arm in arms)).verdict for name in DECIDING}


def false_alarms(experiments, **design):
    """The share in which any measure is called different."""
    return np.mean([bool({"higher", "lower"} & {*verdicts(seed, **design).values()}) for seed in range(experiments)])


def savings_found(experiments, **design):
    return np.mean([verdicts(seed, saving=0.2, **design)["input_tokens"] == "lower" for seed in range(experiments)])
