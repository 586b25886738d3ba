"""Compares two arms, paired by task. A task's repeats are averaged first, as they are not independent tasks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

DECIDING = ("success", "cost", "input_tokens")
"""The measures that get a verdict. The 5% chance of a false one is shared among them and among the arms."""
RATIOS = ("cost", "input_tokens", "output_tokens", "steps", "seconds")
FEWEST_TASKS = 5

_ALPHA = 0.05
_POWER = 0.8
_SMALLEST_SOUGHT = 0.05
_NEGLIGIBLE = 0.001
_FEWEST_FLIPS = 6
_RESAMPLES = 4999

ByTask = Mapping[str, Sequence[float]]
Finding = Literal["higher", "lower", "no detectable difference", "too few tasks"]


@dataclass(frozen=True)
class Comparison:
    """Says how an arm differs from the baseline on one measure, and how sure that is."""

    measure: str
    tasks: int
    change: float
    """For `RATIOS` the geometric mean of the tasks' ratios, less one. Otherwise the mean difference."""
    interval: tuple[float, float] | None
    confidence: float
    verdict: Finding | None = None
    sought: float | None = None
    tasks_needed: int | None = None
    """How many tasks would give an 80% chance of detecting a change of the size `sought`."""


def compare(measure: str, base: ByTask, arm: ByTask, arms_compared: int = 1) -> Comparison | None:
    """Compare an arm with the baseline on one measure. Return None if no task has the measure in both."""
    is_ratio = measure in RATIOS
    deciding = measure in DECIDING
    differences = _paired_differences(base, arm, is_ratio)
    count = len(differences)
    if not count:
        return None
    alpha = _ALPHA / (len(DECIDING) * arms_compared) if deciding else _ALPHA

    def as_change(value: float) -> float:
        return math.expm1(min(value, 50)) if is_ratio else max(-1.0, min(1.0, value))

    mean = float(differences.mean())
    bounds = _interval(differences, alpha) if count >= FEWEST_TASKS else None
    if bounds and not is_ratio and not differences.any():
        # No task differed, so the bound is the largest share that could differ and still be missed by this many tasks.
        bounds = alpha ** (1 / count) - 1, 1 - alpha ** (1 / count)
    interval = (as_change(bounds[0]), as_change(bounds[1])) if bounds else None
    if not deciding:
        return Comparison(measure, count, as_change(mean), interval, 1 - alpha)
    # A few tasks that all flip one way have no spread, but five coins do that one time in sixteen.
    enough = is_ratio or np.count_nonzero(differences) >= _FEWEST_FLIPS
    if bounds and enough and bounds[0] * bounds[1] > 0 and abs(mean) > _NEGLIGIBLE:
        return Comparison(measure, count, as_change(mean), interval, 1 - alpha, "higher" if mean > 0 else "lower")
    sought = math.copysign(max(abs(mean), _SMALLEST_SOUGHT), mean)
    needed = max(count + 1, _tasks_needed(differences, abs(sought), alpha, is_ratio)) if count > 1 else None
    verdict: Finding = "no detectable difference" if bounds else "too few tasks"
    return Comparison(measure, count, as_change(mean), interval, 1 - alpha, verdict, abs(as_change(sought)), needed)


def _paired_differences(base: ByTask, arm: ByTask, is_ratio: bool) -> NDArray[np.float64]:
    """Return how the arm's mean differs from the baseline's for each task that both have.

    For a ratio this is its logarithm, so a task where either mean is not positive is left out.
    """
    differences: list[float] = []
    for task in sorted(base.keys() & arm.keys()):
        base_mean = float(np.mean(base[task]))
        arm_mean = float(np.mean(arm[task]))
        if not is_ratio:
            differences.append(arm_mean - base_mean)
        elif min(base_mean, arm_mean) > 0:
            differences.append(math.log(arm_mean / base_mean))
    return np.array(differences)


def _interval(differences: NDArray[np.float64], alpha: float) -> tuple[float, float]:
    """Return a confidence interval for the mean difference.

    It is the bootstrap's, which follows a skew, widened to Student's where that is wider. Alone, the bootstrap's is
    too narrow for a few dozen tasks.
    """
    mean = float(differences.mean())
    count = len(differences)
    found = stats.bootstrap(
        (differences,),
        np.mean,
        confidence_level=1 - alpha,
        method="percentile",
        n_resamples=_RESAMPLES,
        random_state=np.random.default_rng(0),
    ).confidence_interval
    half = float(stats.t.ppf(1 - alpha / 2, count - 1) * differences.std(ddof=1) / math.sqrt(count))
    return min(float(found.low), mean - half), max(float(found.high), mean + half)


def _tasks_needed(differences: NDArray[np.float64], sought: float, alpha: float, is_ratio: bool) -> int:
    """Estimate how many tasks it takes to detect a mean difference of `sought`, with the chance `_POWER`."""
    # A success rate can't move by a share without that share of the tasks differing, whatever was seen so far.
    variance = max(float(differences.var(ddof=1)), 0 if is_ratio else sought * (1 - sought))
    z = stats.norm.ppf(1 - alpha / 2)
    needed = (z + stats.norm.ppf(_POWER)) ** 2 * variance / sought**2 + z**2 / 2
    return max(FEWEST_TASKS if is_ratio else _FEWEST_FLIPS, math.ceil(needed))
