"""Time and memory of the search index, from nothing, with the embedder already made.

    uv run benchmarks/search_speed.py TREE DEV.jsonl --semble-python PYTHON --rounds 3

It appends to one of the tree's files, and then puts it back.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from rig import PeakMemory, compile_imports, timed

from dynctx import Codebase
from dynctx.codebase.embedders.distil import distilled
from dynctx.config.paths import index_folder

MODEL = "Xenova/all-MiniLM-L6-v2"
SEMBLE = """
import json, sys, time
from semble import SembleIndex
from semble.index.dense import load_model
def timed(work, *arguments, **options):
    started = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - started
load_model(sys.argv[2])
index, seconds = timed(SembleIndex.from_path, sys.argv[1], model_path=sys.argv[2])
times = {kind: [timed(index.search, each, top_k=10)[1] for each in own] for kind, own in json.load(sys.stdin).items()}
print(json.dumps([seconds, len(index.chunks), times]))
"""


def show(name, seconds, chunks, times):
    medians = ", ".join(f"{kind} {median(own) * 1e3:.1f} ms" for kind, own in times.items())
    print(f"{name}: {chunks:,} chunks in {seconds:.1f} s; median {medians}", flush=True)


def edits(code, file):
    original = file.read_bytes()
    times = []
    try:
        for number in range(20):
            name = f"freshly_added_{'zqxjk'[number % 5]}{number}"
            file.write_bytes(
                original
                + (f"\ndef {name}(): pass\n" if file.suffix == ".py" else f"\nvoid {name}(void) {{}}\n").encode()
            )
            started = time.perf_counter()
            assert any(name in line for _, line in code.search(name)[0].lines)
            times.append(time.perf_counter() - started)
    finally:
        file.write_bytes(original)
    print(
        f"  An edit to a file of {len(original):,} bytes is found after {median(times) * 1e3:.0f} ms, "
        f"at worst {max(times) * 1e3:.0f}"
    )


def ours(tree, queries, edited):
    with Codebase(tree, embedder=[f"distilled:{MODEL}"], grep_index="never") as code, PeakMemory() as memory:
        seconds, _ = timed(code.index, "search")
        times = {kind: [timed(code.search, query)[0] for query in own] for kind, own in queries.items()}
        status = code._indexes.ranked.status()
        show("dynctx", seconds, status["chunks"], times)
        edits(code, tree / edited)
    print(
        f"  {status['files']:,} files, {status['index_bytes'] / 1e6:,.0f} MB on disk, "
        f"{memory.megabytes:,.0f} MB of memory"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda name: Path(name).resolve())
    parser.add_argument("queries", type=Path)
    parser.add_argument("--edit", default="django/forms/formsets.py", help="the file to edit")
    parser.add_argument("--semble-python", help="a Python that has semble")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.queries.read_text().split("\n") if line]
    queries = {kind: [row["query"] for row in rows if row["kind"] == kind] for kind in ("semantic", "symbol", "issue")}
    compile_imports()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DYNCTX_HOME=scratch, SEMBLE_CACHE_LOCATION=f"{scratch}/semble", HF_HUB_DISABLE_TELEMETRY="1")
        model = distilled(MODEL, fetch=True)
        for _ in range(options.rounds):
            for cache in (index_folder(options.tree), f"{scratch}/cache/vectors", f"{scratch}/semble"):
                shutil.rmtree(cache, ignore_errors=True)
            ours(options.tree, queries, options.edit)
            if options.semble_python:
                command = [options.semble_python, "-c", SEMBLE, options.tree, model]
                done = subprocess.run(command, input=json.dumps(queries), stdout=subprocess.PIPE, text=True, check=True)
                show("semble", *json.loads(done.stdout))


if __name__ == "__main__":
    main()
