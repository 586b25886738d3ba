"""The lab's loader and retrieval metrics on ContextBench rows, against values worked out another way, in SQL.

    uv run benchmarks/retrieval.py contextbench50.jsonl

The rows' repositories are not needed: each reader is made up from the gold spans, and its files are filled with
ten-line functions, so that the symbol of a line is known by arithmetic.
"""

import json
import math
import random
import sqlite3
import sys
import tempfile
from pathlib import Path

from dynctx.lab.ab.reading import symbols_at
from dynctx.lab.ab.retrieval import retrieval
from dynctx.lab.tasks.task import read_tasks

QUERY = """
with recursive lines(side, path, line, last) as (
    select * from spans union all select side, path, line + 1, last from lines where line < last),
units as (select distinct side, path, {unit} as unit from lines),
counts as (select path, unit, sum(side = 'gold') as gold, sum(side = 'read') as seen from units group by 1, 2)
select coalesce(1.0 * sum(gold * seen) / nullif(sum(seen), 0), 0), 1.0 * sum(gold * seen) / sum(gold) from counts
"""
UNITS = {"file": "0", "symbol": "(line - 1) / 10", "line": "line"}


def by_sql(gold, read):
    database = sqlite3.connect(":memory:")
    database.execute("create table spans(side, path, first, last)")
    database.executemany(
        "insert into spans values (?, ?, ?, ?)", [("gold", *s) for s in gold] + [("read", *s) for s in read]
    )
    rows = {level: database.execute(QUERY.format(unit=unit)).fetchone() for level, unit in UNITS.items()}
    return {
        f"{level}_{kind}": row[at] for level, row in rows.items() for at, kind in enumerate(("precision", "recall"))
    }


def relative(path):
    """Some are under /workspace, with or without a folder for the repository."""
    if not path.startswith("/"):
        return path
    return path.split("/", 3 if "__" in path else 2)[-1]


def readers(gold, chance):
    yield []
    yield gold
    yield [(path, 1, last + 200) for path, _, last in gold]
    for _ in range(5):
        some = [
            (path, max(1, first + chance.randint(-30, 30)), last + 30)
            for path, first, last in gold
            if chance.random() < 0.6
        ]
        yield [*some, ("elsewhere", 1, chance.randint(1, 300))]


def symbols(spans, root):
    return {
        f"{path}/{name}" for path, first, last in spans for name in symbols_at(root, "a.py", {*range(first, last + 1)})
    }


file = Path(sys.argv[1])
compared = 0
wrong = 0
with tempfile.TemporaryDirectory() as folder:
    for line, task in zip(file.read_text().split("\n"), read_tasks(file), strict=False):
        gold = [
            (
                relative(span["file"]),
                span["start_line"],
                span["end_line"],
            )
            for span in json.loads(line)["gold_context"]
        ]
        functions = range(max(last for *_, last in gold) // 10 + 32)
        Path(folder, "a.py").write_text("".join(f"def f{number}():\n" + "    pass\n" * 9 for number in functions))
        gold_symbols = symbols(task.gold_spans, Path(folder))
        for read in readers(gold, random.Random(task.id)):
            ours = retrieval(task, read, symbols(read, Path(folder)), gold_symbols)
            expected = by_sql(gold, read)
            compared += len(expected)
            wrong += sum(not math.isclose(ours[name], value) for name, value in expected.items())
print(f"{compared:,} values compared, {wrong} differ")
