"""Ranked search on labelled queries, each repository scored with weights fitted on the others; beside BM25 and semble.

    uv run benchmarks/search_quality.py DEV.jsonl --tools TOOLS --corpus CORPUS --semble-python PYTHON

TOOLS is the folder of score.py. semble gets the same static vectors as we do.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean

import numpy as np

from dynctx.codebase.embedders.distil import distilled
from dynctx.codebase.indexes import Indexes
from dynctx.codebase.search import fit, ranking
from dynctx.codebase.search.signals import GROUPS, SIGNALS
from dynctx.config.settings import Settings

MODEL = "Xenova/all-MiniLM-L6-v2"
SETTINGS = Settings(embedder=[f"distilled:{MODEL}"])
KINDS = {"sentences": ("semantic", "architecture"), "symbols": ("symbol",), "issues": ("issue",)}


def gathered(trees):
    cases = defaultdict(list)
    seconds = {}
    for root, rows in trees.items():
        with closing(Indexes(root, SETTINGS)) as indexes:
            started = time.perf_counter()
            indexes.ranked.build()
            seconds[root] = time.perf_counter() - started
            with indexes.ranked.current(None) as current:
                for row in rows:
                    cases[row["package"]].append((row, ranking.case(current, row["query"], set(row["gold_files"]))))
    return cases, seconds


def our_run(trees, weights, seconds):
    for root, rows in trees.items():
        with closing(Indexes(root, SETTINGS)) as indexes, indexes.ranked.current(None) as current:
            for row in rows:
                started = time.perf_counter()
                hits = ranking.search(current, row["query"], weights[row["package"]], 10, "", bool)
                times = {"query_ms": (time.perf_counter() - started) * 1000, "index_s": seconds[root]}
                yield {"system": "dynctx", "id": row["id"], "files": [hit.path for hit in hits], **times}


def without(cases, dropped):
    """The candidates stay the same."""
    kept = np.array([name not in dropped for name in SIGNALS])
    cases = {
        name: [(row, case._replace(signals=case.signals * kept)) for row, case in own] for name, own in cases.items()
    }
    weights = fit.leaving_each_out({name: [case for _, case in own] for name, own in cases.items()})
    scores = [(row["kind"], fit.quality([case], weights[name])) for name, own in cases.items() for row, case in own]
    return [fmean(score for kind, score in scores if kind in kinds) for kinds in KINDS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--tools", type=Path, required=True)
    parser.add_argument("--corpus", type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("--semble-python", help="a Python that has semble")
    parser.add_argument("--questions", type=Path, help="only write the queries in the form that `dynctx fit` takes")
    options = parser.parse_args()
    sys.path.insert(0, str(options.tools))
    from get_corpus import tree_dir

    trees = defaultdict(list)
    for row in map(json.loads, options.queries.read_text().split("\n")[:-1]):
        trees[tree_dir(options.corpus, row)].append(row)
    if options.questions:
        rows = (row | {"repo": str(root), "project": row["package"]} for root, own in trees.items() for row in own)
        options.questions.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DYNCTX_HOME=scratch, SEMBLE_CACHE_LOCATION=f"{scratch}/semble", HF_HUB_DISABLE_TELEMETRY="1")
        model = distilled(MODEL, fetch=True)
        run = Path(scratch, "run.jsonl")
        cases, seconds = gathered(trees)
        weights = fit.leaving_each_out({name: [case for _, case in own] for name, own in cases.items()})
        run.write_text("".join(json.dumps(line) + "\n" for line in our_run(trees, weights, seconds)))
        score = options.tools / "score.py"
        common = [options.queries, "--corpus", options.corpus, "--out", run]
        subprocess.run([sys.executable, score, "run", "bm25", *common], check=True, stdout=subprocess.DEVNULL)
        if options.semble_python:
            command = [options.semble_python, score, "run", "semble", *common, "--model", model]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        subprocess.run([sys.executable, score, "report", options.queries, run], check=True)
    print(f"\nNDCG@10 after fitting again without each group of signals\n{'':22}", *(f"{kind:>10}" for kind in KINDS))
    for name, dropped in {"all": (), **GROUPS}.items():
        print(f"{name:22}", *(f"{score:10.3f}" for score in without(cases, dropped)))


if __name__ == "__main__":
    main()
