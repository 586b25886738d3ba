"""Ranked search on labelled queries, through `Codebase.search` with ten hits, and beside semble.

    uv run benchmarks/search_quality.py --repos REPOS --split "held out" --semble-python PYTHON

A file counts once. A function is found if a hit bears its name in its file. semble gets the same static vectors as we
do, and fifty hits. To measure an earlier release, put its source on PYTHONPATH.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from statistics import fmean, median, quantiles

import search_sets

from dynctx import Codebase
from dynctx.codebase.embedders.distil import distilled
from dynctx.codebase.search.fit import ndcg

SEMBLE = """
import json, sys
from semble import SembleIndex
index = SembleIndex.from_path(sys.argv[1], model_path=sys.argv[2])
print(json.dumps([[hit.chunk.file_path for hit in index.search(query, top_k=50)] for query in json.load(sys.stdin)]))
"""


def distinct(items):
    return list(dict.fromkeys(items))


def function_score(hits, row):
    wanted = {each.replace(":#", ":") for each in row["gold_symbols"]}
    names = []
    for place, hit in enumerate(hits):
        own = {f"{hit.path}:{part}" for part in hit.symbol.split(".")} & wanted - set(names)
        names.append(min(own, default=place))
    return ndcg(names, wanted)


def semble(python, root, rows):
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [python, "-c", SEMBLE, root, distilled("Xenova/all-MiniLM-L6-v2", fetch=True)],
            input=json.dumps([row["query"] for row in rows]).encode(),
            env=os.environ | {"SEMBLE_CACHE_LOCATION": cache, "HF_HUB_DISABLE_TELEMETRY": "1"},
            stdout=subprocess.PIPE,
            check=True,
        )
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    search_sets.add_arguments(parser)
    parser.add_argument("--split", default="held out", choices=["held out", "tuning", "public"])
    parser.add_argument("--semble-python", help="a Python that has semble")
    options = parser.parse_args()
    scores = defaultdict(lambda: defaultdict(list))
    for root, rows in search_sets.by_tree(options, [options.split]).items():
        with Codebase(root) as code:
            code.index("search")
            code.search("load the models")
            for row in rows:
                started = time.perf_counter()
                hits = code.search(row["query"])
                own = scores[row["kind"]]
                own["ms"].append((time.perf_counter() - started) * 1000)
                own["files"].append(ndcg(distinct(hit.path for hit in hits), row["gold_files"]))
                if "gold_symbols" in row:
                    own["functions"].append(function_score(hits, row))
        if options.semble_python:
            for row, files in zip(rows, semble(options.semble_python, root, rows), strict=True):
                scores[row["kind"]]["semble's files"].append(ndcg(distinct(files), row["gold_files"]))
    for kind, own in sorted(scores.items()):
        times = own.pop("ms")
        print(
            f"{len(times)} {kind}s: NDCG@10",
            ", ".join(f"{name} {fmean(values):.3f}" for name, values in own.items()),
            f"in {median(times):.0f} ms (95th percentile {quantiles(times, n=20)[-1]:.0f})",
        )


if __name__ == "__main__":
    main()
