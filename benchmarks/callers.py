"""`callers` against jedi, on a sample of a Python project's functions.

    uv run benchmarks/callers.py PROJECT

For each sampled definition, jedi follows every call of that name. Those that it leads to the definition are the truth.
"""

import argparse
import ast
import os
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import jedi

from dynctx import Codebase
from dynctx.workspace.file_kinds import is_aside, is_test

MOST_CALLS = 150


def survey(root):
    """By Python's own parser: the definitions outside tests, and the calls of each name."""
    definitions = []
    calls = defaultdict(list)
    for file in sorted(root.rglob("*.py")):
        path = str(file.relative_to(root))
        try:
            tree = ast.parse(file.read_bytes())
        except SyntaxError:
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not (is_test(path) or is_aside(path)):
                definitions.append((path, node.lineno, node.name))
            for called in [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ()):
                if name := getattr(called, "attr", None) or getattr(called, "id", None):
                    calls[name].append((path, called.end_lineno, called.end_col_offset - 1))
    return [each for each in definitions if 0 < len(calls[each[2]]) <= MOST_CALLS and "__" not in each[2]], calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=lambda name: Path(name).resolve())
    parser.add_argument("--sample", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print the differences")
    options = parser.parse_args()
    root = options.root
    counts = Counter()
    definitions, calls = survey(root)
    project = jedi.Project(
        root, sys_path=[str(root / "src"), str(root), *jedi.get_default_environment().get_sys_path()]
    )
    with tempfile.TemporaryDirectory() as os.environ["DYNCTX_HOME"], Codebase(root) as code:
        for home, line, name in random.Random(options.seed).sample(definitions, options.sample):
            truth = set()
            undecided = set()
            for path, row, column in calls[name]:
                found = jedi.Script(path=root / path, project=project).goto(row, column, follow_imports=True)
                if (root / home, line) in {(each.module_path, each.line) for each in found}:
                    truth.add((path, row))
                elif not found:
                    undecided.add((path, row))
            places = [each for each in code.symbols("callers", name) if each.of.startswith(f"{home}:{line} ")]
            sure = {(each.path, each.line) for each in places if not each.guess}
            every = {(each.path, each.line) for each in places}
            counts["true"] += len(truth)
            for kind, ours in (("resolved", sure), ("with guesses", every)):
                counts.update(
                    {
                        (kind, "given"): len(ours),
                        (kind, "right"): len(ours & truth),
                        (kind, "undecided"): len(ours & undecided - truth),
                    }
                )
            if options.show and sure != truth:
                print(
                    f"{home}:{line} {name}: extra {sorted(sure - truth - undecided)[:2]}, "
                    f"guessed {sorted(truth & every - sure)[:2]}, lost {sorted(truth - every)[:2]}"
                )
    print(f"{options.sample} definitions, {counts['true']} calls by jedi")
    for kind in ("resolved", "with guesses"):
        given, right, undecided = (counts[kind, what] for what in ("given", "right", "undecided"))
        print(
            f"{kind}: precision {right / given:.3f}, or {right / (given - undecided):.3f} without the {undecided} "
            f"calls that jedi can't follow; recall {right / counts['true']:.3f}"
        )


if __name__ == "__main__":
    main()
