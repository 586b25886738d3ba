"""The labelled queries that the search benchmarks share.

`search_queries.jsonl` is model-labelled. An issue's files are those that a real fix changed, but its text is a model's.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

OWN = Path(__file__).with_name("search_queries.jsonl")


def add_arguments(parser):
    def absolute(name):
        return Path(name).resolve()

    parser.add_argument("--repos", type=absolute, required=True, help="a clone of each repository, at its commit")
    parser.add_argument("--dev", type=Path, help="the public development queries")
    parser.add_argument("--tools", type=Path, help="the folder of get_corpus.py, for --dev")
    parser.add_argument("--corpus", type=absolute, help="where get_corpus.py put the sources, for --dev")


def by_tree(options, splits):
    """Return the queries of some splits by their folders. The public ones are the split "public"."""
    trees = defaultdict(list)
    for row in map(json.loads, OWN.read_text().splitlines()):
        if row["split"] in splits:
            name = row["repository"].partition("/")[2]
            trees[options.repos / name].append(row | {"package": name})
            path, _, symbol = row["gold_symbols"][0].rpartition(":")
            if not (symbol.isalpha() and symbol.islower()):  # A plain word would be a sentence.
                named = {"kind": "symbol", "query": symbol, "gold_files": [path], "gold_symbols": [f"{path}:{symbol}"]}
                trees[options.repos / name].append(row | {"package": name} | named)
    if options.dev and "public" in splits:
        sys.path.insert(0, str(options.tools))
        from get_corpus import tree_dir

        for row in map(json.loads, options.dev.read_text().split("\n")[:-1]):
            kind = row["kind"] if row["kind"] in ("symbol", "issue") else "sentence"
            trees[tree_dir(options.corpus, row)].append(row | {"split": "public", "kind": kind})
    return trees
