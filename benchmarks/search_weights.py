"""Fit the ranking's weights on the tuning and public queries, and show what each group of signals earns.

    uv run benchmarks/search_weights.py --repos REPOS --dev DEV.jsonl --tools TOOLS --corpus CORPUS --out WEIGHTS.json

Each query is also fitted without the reranker's signals, since a search often has to do without them.
"""

import argparse
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean

import numpy as np
import search_sets

from dynctx.codebase.indexes import Indexes
from dynctx.codebase.search import fit, ranking, weights
from dynctx.codebase.search.query import KINDS
from dynctx.codebase.search.signals import GROUPS, SIGNALS
from dynctx.config.settings import Settings

FOLDS = 4
COLUMNS = (*KINDS, "naming", "frame")
FRAME = "It crashes\n    at /srv/app/{}:30"
"""A made-up query in which one frame is the only clue. These are scored, and never fitted on."""


def without(cases, dropped):
    """Zero some signals. The candidates stay the same."""
    kept = np.array([name not in dropped for name in SIGNALS])
    return [case._replace(signals=case.signals * kept) for case in cases]


def fitted(cases):
    return fit.fit(cases + without([each for each in cases if each.kind != "symbol"], GROUPS["reranker"]))


def naming_a_file(projects, names):
    """The issues that have a traceback or a path that leads to some file, the right one or not."""
    issues = (case for name in names for case in projects[name] if case.kind == "issue")
    return [case for case in issues if case.signals[:, SIGNALS.index("mentioned")].any()]


def cross_validated(projects, frames, dropped):
    scores = defaultdict(list)
    for fold in range(FOLDS):
        held = sorted(projects)[fold::FOLDS]
        found = fitted(without([case for name in projects if name not in held for case in projects[name]], dropped))
        for case in without([case for name in held for case in projects[name]], dropped):
            scores[case.kind].append(fit.quality([case], found))
        extra = {"naming": naming_a_file(projects, held), "frame": [case for name in held for case in frames[name]]}
        for column, cases in extra.items():
            scores[column] += [fit.quality([case], found) for case in without(cases, dropped)]
    return [fmean(scores[kind]) for kind in COLUMNS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    search_sets.add_arguments(parser)
    parser.add_argument("--out", type=Path, help="only write the weights to this file")
    options = parser.parse_args()
    projects = defaultdict(list)
    frames = defaultdict(list)
    for root, rows in search_sets.by_tree(options, ("tuning", "public")).items():
        with closing(Indexes(root, Settings())) as indexes:
            indexes.ranked.build()
            with indexes.ranked.current(None) as current:
                for row in rows:
                    projects[row["package"]].append(ranking.case(current, row["query"], set(row["gold_files"])))
                    if row["kind"] == "issue":
                        file = row["gold_files"][0]
                        frames[row["package"]].append(ranking.case(current, FRAME.format(file), {file}))
    if options.out:
        weights.save(fitted([case for cases in projects.values() for case in cases]), options.out)
        return
    print(f"{len(naming_a_file(projects, projects))} issues name a file, and are also scored alone, as 'naming'.")
    print(f"{sum(map(len, frames.values()))} made-up queries hold nothing but a 'frame'.")
    print(f"NDCG@10 after fitting without each group\n{'':22}", *(f"{kind:>10}" for kind in COLUMNS))
    for name, dropped in {"nothing": (), **GROUPS}.items():
        print(f"{name:22}", *(f"{score:10.3f}" for score in cross_validated(projects, frames, dropped)), flush=True)


if __name__ == "__main__":
    main()
