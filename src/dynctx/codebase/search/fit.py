"""Fitting the ranking's weights to questions whose right files are known.

Each kind of question has the shared weights plus its own. None may be negative, and all are pulled towards a starting
point, so that few examples are enough. The loss is the cross-entropy of the right files among the candidates.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynctx.codebase.search.query import KINDS
from dynctx.codebase.search.signals import SIGNALS

Weights = dict[str, NDArray[np.float64]]
"""For each kind of question, a weight for each signal in the order of `SIGNALS`."""

_PULL = 0.1
"""How strongly the shared weights are held to the starting point."""
_PULL_TOGETHER = 1.0
"""How strongly each kind's weights are held to the shared ones."""


class Case(NamedTuple):
    """A question's candidate files, their signals, and the files that are right."""

    kind: str
    paths: list[str]
    signals: NDArray[np.float64]
    right: Collection[str]

    def ranking(self, weights: Weights) -> list[str]:
        """Return the candidates' paths, best first."""
        return [self.paths[row] for row in np.argsort(-self.signals @ weights[self.kind], kind="stable")]


def fit(cases: Sequence[Case], start: Weights | None = None) -> Weights:
    """Return the weights that best rank the cases' right files, staying close to `start`."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    origin = np.stack([start[kind] for kind in KINDS]) if start else np.ones((len(KINDS), len(SIGNALS)))
    marked = ((case, np.array([path in case.right for path in case.paths], float)) for case in cases)
    usable = [(KINDS.index(case.kind), case.signals, right / right.sum()) for case, right in marked if right.any()]

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """Return the loss and its gradient."""
        weights = flat.reshape(origin.shape)
        moved = weights - origin
        shared = moved.mean(axis=0)
        per_kind = moved - moved.mean(axis=0)
        total = _PULL * (shared**2).sum() + _PULL_TOGETHER * (per_kind**2).sum()
        slope = 2 * _PULL * shared / len(KINDS) + 2 * _PULL_TOGETHER * per_kind
        for kind, signals, right in usable:
            logs = log_softmax(signals @ weights[kind])
            total -= right @ logs
            slope[kind] += (np.exp(logs) - right) @ signals
        return float(total), slope.ravel()

    found = minimize(loss, origin.ravel(), jac=True, method="L-BFGS-B", bounds=[(0, None)] * origin.size)
    return dict(zip(KINDS, found.x.reshape(origin.shape), strict=True))


def leaving_each_out(projects: Mapping[str, Sequence[Case]]) -> dict[str, Weights]:
    """Return, for each project, the weights fitted on all the other projects."""
    return {
        name: fit([case for other, cases in projects.items() if other != name for case in cases]) for name in projects
    }


def ndcg(ranking: Sequence[str], right: Collection[str], depth: int = 10) -> float:
    """Return the normalised discounted cumulative gain of the first `depth` paths, from 0 to 1."""
    gain = sum(1 / math.log2(place + 2) for place, path in enumerate(ranking[:depth]) if path in right)
    return gain / sum(1 / math.log2(place + 2) for place in range(min(depth, len(right))))


def quality(cases: Sequence[Case], weights: Weights) -> float:
    """Return the mean NDCG of the cases under `weights`."""
    return sum(ndcg(case.ranking(weights), case.right) for case in cases) / max(1, len(cases))
