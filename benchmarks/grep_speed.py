"""Instant Grep beside ripgrep, ripgrepx and tgrep, on a large tree.

uv run benchmarks/grep_speed.py LINUX QUERIES.jsonl --rgx PATH
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

from rig import PeakMemory, compile_imports, timed

from dynctx import Codebase
from dynctx.codebase.grep.manager import index_file
from dynctx.workspace.ripgrep import Ripgrep, executable

# Written after the design was settled, with more common names among them.
OTHER_QUERIES = [
    *"nf_conntrack_confirm btrfs_commit_transaction drm_gem_object_put no_such_symbol_here kfree_rcu udelay".split(),
    *r"rcu_read_(un)?lock_bh CONFIG_(NUMA|SMP)\b \bskb_(push|pull)\( (?i)use.after.free pr_err\(.*ENOMEM".split(),
    r"\bewma\b",
    *r"^#include.<linux/bpf\.h> 0x[dD]ead[bB]eef ->f_pos\b \bxz\b [A-Z]{30} compatible.=.\"ti,am".split(),
    "Linus Torvalds",
    r"struct \w+_ops \w+ = \{",
    "return 0;",
]
FLOODS = ["#include", r"\bint\b"]  # The time goes on making the list of matches.


def plain(patterns):
    return [{"pattern": pattern, "flags": []} for pattern in patterns]


def command(program, query, tree):
    words = [*program, "-n", *query["flags"], "--", query["pattern"]]
    seconds, done = timed(subprocess.run, words, cwd=tree, stdin=subprocess.DEVNULL, capture_output=True)
    rows = (row.decode(errors="replace").split(":", 2) for row in done.stdout.split(b"\n"))
    return seconds, sorted((row[0], int(row[1])) for row in rows if len(row) == 3 and row[1].isdigit())


def call(code, query):
    flags = query["flags"]
    options = {"ignore_case": "-i" in flags, "fixed": "-F" in flags, "word": "-w" in flags}
    seconds, found = timed(code.grep, query["pattern"], glob=flags[1] if "-g" in flags else None, **options)
    return seconds, [(match.path, match.line) for match in found]


def scan(tree):
    """With the files in the page cache."""
    return median(
        [command([executable()], {"pattern": "absent_everywhere", "flags": []}, tree)[0] for _ in range(5)][2:]
    )


def build(code, tree):
    before = scan(tree)
    with PeakMemory() as memory:
        seconds, _ = timed(code.index, "grep")
    source = sum((tree / name).stat().st_size for name in Ripgrep(tree, ["."]).files())
    size = index_file(tree).stat().st_size
    print(
        f"Build: {seconds:.1f} s, {seconds / ((before + scan(tree)) / 2):.1f} scans; "
        f"{memory.megabytes:.0f} MB over all processes; "
        f"index {size / 1e6:.0f} MB, {size / source:.1%} of {source / 1e6:.0f} MB"
    )


def compare(title, queries, answer, tree, *, each=False):
    """One run of each query, straight after ripgrep's, so no cache of ours or of the CPU's helps."""
    rows = []
    for query in queries:
        theirs, expected = command([executable()], query, tree)
        own, got = answer(query)
        rows.append((theirs, own, got == expected))
        if each:
            print(
                f"  {theirs * 1e3:6.0f} {own * 1e3:8.1f} ms {len(expected):7,} lines  {query['pattern']}",
                *query["flags"],
            )
    theirs, own, equal = zip(*rows, strict=True)
    print(
        f"{title}: {geometric_mean(own) * 1e3:.1f} ms against {geometric_mean(theirs) * 1e3:.0f}, "
        f"{geometric_mean(theirs) / geometric_mean(own):.1f} times as fast; at worst "
        f"{max(b / a for a, b, _ in rows):.2f} of ripgrep's time; {sum(equal)} of {len(rows)} equal"
    )


def edits(code, tree, count=1000):
    """Appends, rewrites, renames into place and new files, each by a shell."""
    files = sorted(name for name in Ripgrep(tree, ["."]).files() if name.endswith(".c"))
    forms = ["echo $1 >> $2", 'sed -i "1i $1" $2', "(cat $2; echo $1) > $2~; mv $2~ $2", "echo $1 > $2.$1.c"]
    seen = 0
    times = []
    for number in range(count):
        mark = f"edited_{number}_just_now"
        subprocess.run(
            ["sh", "-c", forms[number % 4], "sh", mark, files[number * 7 % len(files)]], cwd=tree, check=True
        )
        seconds, found = timed(code.grep, mark)
        seen += len(found) == 1
        times.append(seconds)
    print(f"Edits seen: {seen:,} of {count:,}; the query after one takes {median(times) * 1e3:.1f} ms at the median")


def ripgrepx(program, queries, tree):
    def server(verb):
        return subprocess.run([program, "--server", verb], cwd=tree, capture_output=True, text=True).stdout

    expected = [command([executable()], query, tree) for query in queries]
    started = time.perf_counter()
    server("start")
    try:
        while "ready" not in server("status") and time.perf_counter() - started < 300:
            time.sleep(0.5)
        print(f"ripgrepx build: {time.perf_counter() - started:.0f} s")
        got = [command([program], query, tree) for query in queries]
    finally:
        server("stop")
    equal = [(a[0], b[0]) for a, b in zip(expected, got, strict=True) if a[1] == b[1]]
    ratio = geometric_mean(a / b for a, b in equal)
    print(f"ripgrepx: {len(equal)} of {len(queries)} equal; on those {ratio:.1f} times as fast as ripgrep")


def tgrep(program, queries, tree, index):
    """Its server listens on loopback, and does not watch the tree."""
    place = ["--index-path", index]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    seconds, _ = timed(subprocess.run, [program, "index", ".", *place], cwd=tree, check=True, **quiet)
    size = sum(file.stat().st_size for file in index.iterdir())
    print(f"tgrep build: {seconds:.0f} s; index {size / 1e6:.0f} MB")
    with subprocess.Popen([program, "serve", ".", "--no-watch", *place], cwd=tree, **quiet) as server:
        try:
            time.sleep(15)  # It loads the index, and checks every file.
            for title, asked in (("tgrep", queries), ("tgrep, other queries", plain(OTHER_QUERIES))):
                compare(title, asked, lambda query: command([program, *place], query, tree), tree, each=True)
        finally:
            server.terminate()


def measure(tree, queries, *, whole):
    others = plain(OTHER_QUERIES)
    with Codebase(tree) as code:
        build(code, tree)
        compare("Codebase.grep", queries, lambda query: call(code, query), tree, each=whole)
        compare("Other queries", others, lambda query: call(code, query), tree, each=whole)
        compare("Floods", plain(FLOODS), lambda query: call(code, query), tree, each=whole)
    with Codebase(tree, watch=False) as code:
        print(f"Opening the index: {timed(code.index, 'grep')[0]:.2f} s")
        compare("Sweep mode", queries, lambda query: call(code, query), tree)
    dynctx = Path(sys.executable).with_name("dynctx")
    compare("dynctx grep, alone", queries, lambda query: command([dynctx, "grep"], query, tree), tree)
    with subprocess.Popen([dynctx, "index", "--watch"], cwd=tree, stdout=subprocess.PIPE) as watcher:
        try:
            watcher.stdout.readline()
            for title, asked in (("dynctx grep, with a live process", queries), ("The same, other queries", others)):
                compare(title, asked, lambda query: command([dynctx, "grep"], query, tree), tree, each=whole)
        finally:
            watcher.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda name: Path(name).resolve())
    parser.add_argument("queries", type=Path)
    parser.add_argument("--rgx", help="the ripgrepx executable")
    parser.add_argument("--tgrep", default=shutil.which("tgrep"), help="the tgrep executable (default: from PATH)")
    options = parser.parse_args()
    compile_imports()
    queries = [json.loads(line) for line in options.queries.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DYNCTX_HOME=f"{scratch}/home", RGX_CACHE_DIR=f"{scratch}/rgx")
        measure(options.tree, queries, whole=True)
        if options.rgx:
            ripgrepx(options.rgx, queries, options.tree)
        if options.tgrep:
            tgrep(options.tgrep, queries, options.tree, Path(scratch, "tgrep"))
        print("\nA copy of every tenth file")
        tenth = Path(scratch, "tenth").resolve()
        for name in sorted(Ripgrep(options.tree, ["."]).files())[::10]:
            (tenth / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(options.tree / name, tenth / name)
        measure(tenth, queries, whole=False)
        with Codebase(tenth) as code:
            code.index("grep")
            edits(code, tenth)


if __name__ == "__main__":
    main()
