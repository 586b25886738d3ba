"""Instant Grep against ripgrep: generated cases, and the patterns of recorded agent runs.

uv run benchmarks/grep_exact.py --cases 100000 --runs RUNS --tree DJANGO
"""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import rig  # noqa: F401  Puts the tests on the path.
from differential import World, ours, ripgrep

from dynctx import Codebase
from dynctx.codebase.grep.search import Search

CASES_A_TREE = 500


def generated(seed):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DYNCTX_HOME=f"{folder}/home", HOME=folder)
        world = World(Path(folder, "above/tree"), seed)
        original = Search.__init__

        def counted(self, pattern, scope, candidates, helpers):
            world.counts["by the index"] += candidates is not None
            original(self, pattern, scope, candidates, helpers)

        Search.__init__ = counted
        differences = world.run(CASES_A_TREE, watch=seed % 3 > 0)
        Search.__init__ = original
        return [(seed, *each) for each in differences], world.counts


def strings(value):
    if isinstance(value, dict) and value.get("name") == "Grep" and "pattern" in value.get("input", {}):
        yield f"grep -e {shlex.quote(value['input']['pattern'])}"
    if isinstance(value, str):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from strings(each)


def recorded(runs):
    """Each pattern with its -i, -F and -w. One in grep's basic syntax is tried as typed, and with `\\|` as `|`."""
    for file in sorted(runs.rglob("*.json*")):
        texts = []
        for line in file.read_text().split("\n") if file.suffix == ".jsonl" else [file.read_text()]:
            with suppress(json.JSONDecodeError):  # People's sessions have torn lines.
                texts += strings(json.loads(line))
        for command in (found for text in texts for found in re.findall(r"\b(?:e?grep|rg) (.*)", text)):
            words = shlex.shlex(command, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            flags = ""
            with suppress(ValueError):
                for word in words:
                    if word.startswith("-"):
                        flags += "" if word.startswith("--") else word
                    elif not (word.isdigit() and flags[-1:] in tuple("ABCm")):
                        for pattern in {word, word.replace("\\|", "|")}:
                            yield pattern, "i" in flags, "F" in flags, "w" in flags
                        break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=0)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--runs", type=Path, help="a folder of recorded runs")
    parser.add_argument("--tree", type=Path, help="where their patterns are searched for")
    options = parser.parse_args()
    differences = []
    counts = Counter()
    with ProcessPoolExecutor() as pool:
        for own, counted in pool.map(
            generated, range(options.first_seed, options.first_seed + options.cases // CASES_A_TREE)
        ):
            differences += own
            counts += counted
            if sys.stderr.isatty():
                print(f"{len(differences)} differences so far: {dict(counts)}", file=sys.stderr)
    print(f"Generated: {len(differences)} differences in {options.cases:,} cases: {dict(counts)}")
    if options.runs:
        searches = sorted(set(recorded(options.runs)))
        before = len(differences)
        with tempfile.TemporaryDirectory() as os.environ["DYNCTX_HOME"], Codebase(options.tree) as code:
            code.index("grep")
            for pattern, *flags in searches:
                chosen = dict(zip(("ignore_case", "fixed", "word"), flags, strict=True))
                if ours(code, pattern, **chosen) != ripgrep(options.tree, pattern, **chosen):
                    differences.append((pattern, chosen))
        print(f"Recorded: {len(differences) - before} differences in {len(searches):,} searches")
    for difference in differences[:40]:
        print(difference)
    raise SystemExit(bool(differences))


if __name__ == "__main__":
    main()
