"""The team index against a real PostgreSQL, whose programs are in POSTGRES_BIN.

    uv run benchmarks/team.py REPOSITORY [clone|change|crowd ...]

clone: a second clone with 8% of its files changed, with the ONNX embedder.
change: the bytes that one changed file moves in a tree of 50,000.
crowd: 20 clients of two teams through two servers, one of which is killed half way.
"""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from rig import compile_imports, timed

# isort: split
from postgres import postgres, team_server

from dynctx.codebase.indexes import Indexes
from dynctx.codebase.search.documents import embedded_texts
from dynctx.codebase.search.store import Store
from dynctx.codebase.team.client import Client, Unreachable
from dynctx.codebase.team.link import Link
from dynctx.codebase.team.sync import sync
from dynctx.config.settings import Settings
from dynctx.serve.team.database import migrated, new_token

EMBEDDER = "onnx:Xenova/all-MiniLM-L6-v2"
KEY = "a key for the benchmark, of enough length"
QUERIES = [
    "where is the configuration read",
    "how are errors reported to the user",
    "clean up temporary files",
    "parse the command line",
    "retry after a failure",
    "compare two values approximately",
    "cache results between runs",
    "format a traceback",
    "load a plugin",
    "capture standard output",
]


def token(database, team):
    with migrated(database) as db:
        return new_token(db, team)


def run(root, home, variables, *words):
    environment = os.environ | {"DYNCTX_HOME": str(home), "DYNCTX_EMBEDDER": EMBEDDER} | variables
    command = [sys.executable, "-m", "dynctx", *words]
    seconds, done = timed(subprocess.run, command, cwd=root, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    # A search leaves its vectors to be finished in the background, which would slow the next command.
    while any(str(home) in word for each in psutil.process_iter(["cmdline"]) for word in each.info["cmdline"] or ()):
        time.sleep(0.5)
    return seconds, done


def clone(database, folder):
    first, second = (shutil.copytree(sys.argv[1], folder / name) for name in ("first", "second"))
    files = sorted(path for path in second.rglob("*") if path.is_file())
    changed = random.Random(1).sample(files, round(0.08 * len(files)))
    for file in changed:  # Every tenth line, so that most of the file's chunks differ.
        lines = file.read_bytes().split(b"\n")
        for at in range(0, len(lines), 10):
            lines[at] += b"  # changed"
        file.write_bytes(b"\n".join(lines))

    def top(home, variables):
        answers = (run(second, home, variables, "search", query, "--json")[1].stdout for query in QUERIES)
        return [[(hit["path"], hit["start"]) for hit in json.loads(answer)] for answer in answers]

    alone, _ = run(second, folder / "alone", {}, "search", QUERIES[0])
    shutil.copytree(folder / "alone/cache/vectors", folder / "teammate/cache/vectors")  # To save a second build.
    with team_server(database) as server:

        def new_team(name):
            """A team that has synced only the first clone. Each try needs its own, as it uploads what it embeds."""
            team = {"DYNCTX_TEAM_URL": server.url, "DYNCTX_TEAM_TOKEN": token(database, name), "DYNCTX_TEAM_KEY": KEY}
            run(first, folder / "teammate", team, "team", "sync")
            return team

        tries = [run(second, folder / name, new_team(name), "search", QUERIES[0]) for name in ("a", "b", "c")]
        assert all("the team's server covers most" in done.stderr for _, done in tries), tries
        soon = median(seconds for seconds, _ in tries)
        team = new_team("new")
        took, done = run(second, folder / "new", team, "team", "sync", "--json")
        report = json.loads(done.stdout)
        same = sum(
            ours == local for ours, local in zip(top(folder / "new", team), top(folder / "alone", {}), strict=True)
        )
    share = report["reused"] / (report["reused"] + report["embedded"])
    print(f"{len(changed)} files changed: {report}, {share:.1%} reused, in {took:.0f} s")
    print(f"First search with vectors: {soon:.1f} s against {alone:.0f} s alone, {alone / soon:.0f} times sooner")
    print(f"The same top 10 as a local build for {same} of {len(QUERIES)} queries")


class Hashing:
    """A vector that any text's owner can work out, so that a mixed one shows. `salt` differs between teams."""

    is_quick = True

    def __init__(self, salt):
        self.salt = salt
        self.identity = "hashing"

    def embed(self, texts, *, query=False):
        data = b"".join(hashlib.sha256(f"{self.salt}{text}".encode()).digest() for text in texts)
        return (np.frombuffer(data, np.int8).reshape(-1, 32) / 1024).astype(np.float32)


def store_of(root):
    with closing(Indexes(root, Settings(embedder=["none"]))) as indexes, indexes.ranked.current(None) as current:
        return Store(root, current.view.store.folder, current.view.store.largest)


def tree(root, count, own=()):
    for number in range(count):
        (file := root / f"part{number // 100}/file{number}.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            f"def work_{number}():\n    return {root.name!r}\n" if number in own else f"def work_{number}(): pass\n"
        )
    return root


def change(database, folder):
    os.environ["DYNCTX_HOME"] = str(folder / "home")
    moved = []
    post = Client._post

    def counting(client, route, body):
        before = client.bytes_sent + client.bytes_received
        answer = post(client, route, body)
        if route.endswith("vectors/put"):
            moved.append(0)
        else:
            moved.append(client.bytes_sent + client.bytes_received - before)
        return answer

    Client._post = counting
    root = tree(folder / "large", 50_000)
    with team_server(database) as server:
        link = Link(server.url, token(database, "change"), KEY, "large")
        for label in ("The first sync of 50,000 files", "One changed file"):
            moved.clear()
            store = store_of(root)
            start = time.perf_counter()
            sync(store, Hashing(""), link, lambda *_: None)
            seconds = time.perf_counter() - start
            print(f"{label}: {sum(moved):,} bytes both ways besides vectors, {len(moved)} requests, {seconds:.1f} s")
            (root / "part7/file700.py").write_text("def other(): pass\n")
    Client._post = post


def member(number, folder, urls, own_token):
    """In a process of its own. It goes to the other server if its own fails, as a load balancer would send it."""
    os.environ["DYNCTX_HOME"] = str(folder / f"home{number}")
    root = folder / f"clone{number}"
    embedder = Hashing(number // 10)
    store = store_of(root)
    failures = 0
    print(flush=True)
    sys.stdin.readline()
    time.sleep(number * 0.25)  # So that some download while others upload.
    for url in urls:
        try:
            report = sync(store, embedder, link := Link(url, own_token, KEY, str(number)), lambda *_: None)
            break
        except Unreachable:
            failures += 1
    wanted = {
        entry.path: embedded_texts(
            f"{root}/{entry.path}", store.largest, entry.digest, store.catalogue.chunks(entry.id)
        )[0]
        for entry in store.catalogue.entries()
    }
    right = dict(zip(wanted, embedder.embed(list(wanted.values())), strict=True))
    query = np.ones(32, np.float32)
    matrix = np.fromfile(store.matrix(embedder).file, np.float32).reshape(-1, 32)
    with closing(Client(link._replace(url=urls[-1]), "hashing", 32, timeout=60)) as client:
        served = {path: score for path, _, score in client.search(query)}
    lost = len(wanted.keys() ^ served.keys())
    mixed = sum(abs(score - right[path] @ query) > 1e-3 for path, score in served.items() if path in right)
    mixed += sum(not np.array_equal(matrix[entry.id], right[entry.path]) for entry in store.catalogue.entries())
    print(json.dumps([failures, report.reused, lost, int(mixed)]))


def crowd(database, folder):
    tokens = [token(database, name) for name in ("one", "other")]
    with team_server(database) as doomed, team_server(database) as lasting:
        members = []
        for number in range(20):
            tree(folder / f"clone{number}", 900, set(random.Random(number).sample(range(900), 72)))
            urls = [doomed.url, lasting.url][number % 2 :]
            command = [
                sys.executable,
                __file__,
                "--member",
                json.dumps([number, str(folder), urls, tokens[number // 10]]),
            ]
            members.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
            members[-1].stdout.readline()

        def kill_half_way():
            with migrated(database) as db:
                start = db.execute(count := "SELECT count(*) FROM vectors").fetchone()[0]
                while db.execute(count).fetchone()[0] < start + 900 + 720:  # Half of what the two teams will have.
                    time.sleep(0.02)
            doomed.kill()

        threading.Thread(target=kill_half_way, daemon=True).start()
        with ThreadPoolExecutor(20) as pool:
            answers = [json.loads(out) for out, _ in pool.map(lambda each: each.communicate("\n"), members)]
    cut, reused, lost, mixed = map(sum, zip(*answers, strict=True))
    print(f"20 clients, {cut} cut off by the kill: {reused:,} chunks reused, {lost} files lost, {mixed} vectors mixed")


if sys.argv[1] == "--member":
    number, folder, *rest = json.loads(sys.argv[2])
    member(number, Path(folder), *rest)
else:
    compile_imports()
    with postgres() as url:
        for name in sys.argv[2:] or ("clone", "change", "crowd"):
            with tempfile.TemporaryDirectory() as scratch:
                {"clone": clone, "change": change, "crowd": crowd}[name](url, Path(scratch))
