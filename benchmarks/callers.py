"""`callers` against a compiler or a language server, on a sample of a project's functions.

    uv run benchmarks/callers.py PROJECT python|typescript|go --compilers FOLDER

FOLDER has Go in `env/`, and typescript and pyright in `node_modules/`. Only the compiler's files are scored.
"""

import argparse
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from dynctx import Codebase
from dynctx.workspace.file_kinds import is_aside, is_test

MOST_CALLS = 150
"""A name with more calls is not sampled, as it would decide the score alone."""


def by_the_compiler(root, language, installed):
    """Return the rows that the language's program in `compilers/` prints."""
    programs = Path(__file__).resolve().with_name("compilers")
    modules = installed / "node_modules"
    configs = sorted(root.glob("packages/*/tsconfig.json")) or [root / "tsconfig.json"]
    command = {
        "python": [sys.executable, programs / "python.py", root, modules / ".bin/pyright-langserver"],
        "typescript": ["node", "--max-old-space-size=6000", programs / "typescript.js", root, *configs],
        "go": [installed / "env/bin/go", "run", programs / "calls.go", root],
    }[language]
    offline = {"GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "0", "NODE_PATH": str(modules)}
    printed = subprocess.check_output(command, env=os.environ | offline)
    return [json.loads(line) for line in printed.splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=lambda name: Path(name).resolve())
    parser.add_argument("language", choices=["python", "typescript", "go"])
    parser.add_argument("--compilers", type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("--sample", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print the differences")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = by_the_compiler(options.root, options.language, options.compilers)
    for row in rows:  # A file that is reached by a link is the file that the link leads to.
        for place in (row.get("at"), *row.get("of", ())):
            if place and (file := (options.root / place[0]).resolve()).is_relative_to(options.root):
                place[0] = str(file.relative_to(options.root))
    files = {row["file"] for row in rows if "file" in row}
    named = Counter(row["call"].lstrip("#") for row in rows if "call" in row)
    callers = defaultdict(set)
    for row in rows:
        for definition in row.get("of", ()):
            callers[tuple(definition)].add(tuple(row["at"]))
    undecided = {(row["call"], *row["at"]) for row in rows if row.get("of") == []}
    functions = [(*row["at"], row["function"]) for row in rows if 0 < named[row.get("function")] <= MOST_CALLS]
    functions = [
        each for each in dict.fromkeys(functions) if not (is_test(each[0]) or is_aside(each[0]) or "__" in each[2])
    ]
    sample = random.Random(options.seed).sample(functions, min(options.sample, len(functions)))
    counts = Counter()
    seconds = []
    with tempfile.TemporaryDirectory() as os.environ["DYNCTX_HOME"], Codebase(options.root, embedder="none") as code:
        code.index()
        for home, line, name in sample:
            truth = callers[home, line]
            started = time.perf_counter()
            places = code.symbols("callers", f"{home}:{name}")
            seconds.append(time.perf_counter() - started)
            places = [each for each in places if each.of.startswith(f"{home}:{line} ") and each.path in files]
            shown = {(each.path, each.line) for each in places}
            sure = {(each.path, each.line) for each in places if each.kind == "call" and not each.guess}
            wrong = {each for each in sure - truth if (name, *each) not in undecided}
            counts.update(true=len(truth), sure=len(sure), right=len(sure & truth), wrong=len(wrong))
            counts.update(shown=len(shown & truth), called=bool(truth), none=bool(truth and not shown))
            if options.show and (wrong or truth - sure):
                print(
                    f"{home}:{line} {name}: wrong {len(wrong)} {sorted(wrong)[:1]}, "
                    f"missed {len(truth - sure)} {sorted(truth - sure)[:1]}, not shown {len(truth - shown)}"
                )
    print(
        f"{len(sample)} functions, {counts['true']} calls. Resolved: precision {counts['right'] / counts['sure']:.3f} "
        f"({counts['right'] / (counts['right'] + counts['wrong']):.3f} without the calls that the compiler can't "
        f"follow), recall {counts['right'] / counts['true']:.3f}. Shown: {counts['shown'] / counts['true']:.3f}. "
        f"Falsely empty: {counts['none']} of {counts['called']}. Median {median(seconds) * 1e3:.0f} ms."
    )


if __name__ == "__main__":
    main()
