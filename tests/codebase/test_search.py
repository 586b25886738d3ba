"""Ranked search: its index, its embedders, its signals and its fitting."""

import base64
import json
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import call
from mcp import Client, StdioServerParameters
from support import cli, write

from dynctx import Codebase, DynctxError
from dynctx.codebase.embedders import open_embedder
from dynctx.codebase.search import manager, store, weights
from dynctx.codebase.search.chunks import chunks
from dynctx.codebase.search.documents import outlined
from dynctx.config.paths import index_folder
from dynctx.ledger.estimate import most_tokens
from dynctx.workspace.merkle import Merkle

FILES = {
    "app/auth.py": "import os\n\n\ndef login(user):\n    return user\n\n\n# Mails a link.\ndef reset_password(user):\n    send(user)\n",
    "app/billing.py": "class Invoice:\n    def total(self, n):\n        raise ValueError(f'the amount {n} cannot be below zero here')\n",
    "app/garage.py": "def park(automobile):\n    return automobile\n",
    "tests/test_auth.py": "def test_reset_password():\n    reset_password('reset password')\n",
    "README.md": "# App\n\nText.\n\n## Deploying\n\n```\n# not a heading\n```\nPush to the cluster.\n",
}


@pytest.fixture
def app(project):
    for path, text in FILES.items():
        write(project / path, text)
    return project


def first(code, query, **options):
    hit = code.search(query, **options)[0]
    return hit.path, hit.start, hit.end, hit.symbol


@pytest.fixture
def hosted(monkeypatch):
    """An embeddings API. `requests` has what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(body := json.loads(self.rfile.read(int(self.headers["content-length"]))))
            rows = [np.array(["car" in text or "automobile" in text, 0.1], np.float32) for text in body["input"]]
            data = [{"index": at, "embedding": base64.b64encode(row).decode()} for at, row in enumerate(rows)]
            server.ready.wait(30)
            self.send_response(server.status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data[::-1]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.status = 200
        server.ready = threading.Event()
        server.ready.set()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("VOYAGE_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.ready.set()
        server.shutdown()


def test_words_names_messages_and_tracebacks(app, caplog):
    trace = 'It fails\nTraceback (most recent call last):\n  File "/srv/x/app/auth.py", line 5, in f\nKeyError: 1'
    with Codebase(app) as code:
        assert first(code, "where are passwords reset") == ("app/auth.py", 8, 10, "reset_password")
        assert first(code, "resetPassword")[0] == "app/auth.py"
        assert first(code, "tests for resetting a password")[0] == "tests/test_auth.py"
        assert first(code, "Invoice.total") == ("app/billing.py", 2, 3, "Invoice.total")
        assert first(code, "Crash\nValueError: the amount -5 cannot be below zero here")[0] == "app/billing.py"
        assert first(code, trace) == ("app/auth.py", 4, 5, "login")
        assert first(code, "deploy to the cluster") == ("README.md", 5, 10, "Deploying")
        assert {hit.path for hit in code.search("reset password", path="tests")} == {"tests/test_auth.py"}
        assert code.search('") OR body:* [') == []
        for query, options in (("", {}), ("x", {"k": 0}), ("x", {"path": ".."}), ("x", {"path": "nowhere"})):
            with pytest.raises(DynctxError):
                code.search(query, **options)
    assert "Searched without vectors" in caplog.text


def test_a_name_that_nothing_defines_beats_definitions_that_resemble_it(app):
    write(app / "tests/flags.py", f"def user_login_limit():\n    {'pass; ' * 50}\n\n\nenv('MAX_USER_LOGIN')\n")
    with Codebase(app) as code:
        assert first(code, "MAX_USER_LOGIN") == ("tests/flags.py", 5, 5, "")


def test_results_follow_the_files_in_every_process(app):
    with Codebase(app) as code, Codebase(app) as other:
        assert other.search("zebra") == code.search("zebra") == []
        write(app / "app/garage.py", "def feed_zebra():\n    pass\n".encode("utf-16"))
        (app / "app/billing.py").unlink()
        for each in (code, other):
            assert first(each, "zebra") == ("app/garage.py", 1, 2, "feed_zebra")
            assert each.search("automobile invoice") == []
        write(app / ".dynctxignore", "garage.py\n")
        assert code.search("zebra") == []
        (app / ".dynctxignore").unlink()
        cli("index", "--clear")
        assert first(code, "zebra")[0] == "app/garage.py"
    write(index_folder(app) / manager.FOLDER / "catalogue.db", b"damaged" * 1000)
    assert json.loads(cli("search", "zebra", "--json").stdout)[0]["path"] == "app/garage.py"


@pytest.mark.parametrize("part", ["chunks/meta.json", "*/*.term", "*.vectors"])
def test_a_damaged_part_is_rebuilt(app, table, part):
    with Codebase(app, embedder=[table]) as code:
        expected = code.search("a car for the user")
    for file in (index_folder(app) / manager.FOLDER).glob(part):
        file.unlink() if file.suffix == ".json" else file.write_bytes(b"damaged")
    with Codebase(app, embedder=[table]) as code:
        assert code.search("a car for the user") == expected


def test_an_interrupted_build_carries_on(project, monkeypatch):
    for number in range(20):
        write(project / f"f{number:02}.py", f"def name{number}(): pass\n")
    monkeypatch.setattr(store, "_BATCH_BYTES", 1)
    monkeypatch.setattr(store, "_SECONDS_BETWEEN_COMMITS", -1)
    read = []
    original = store.analysed
    stop = [KeyboardInterrupt]

    def analysed(root, largest, path):
        if path == "f03.py" and stop:
            monkeypatch.setattr(store, "_SECONDS_BETWEEN_COMMITS", 60)
            raise stop.pop()
        read.append(path)
        return original(root, largest, path)

    monkeypatch.setattr(store, "analysed", analysed)
    with Codebase(project) as code, pytest.raises(KeyboardInterrupt):
        code.index("search")
    with Codebase(project) as code:
        assert [hit.path for hit in code.search("name1")] == ["f01.py"]
    assert read == [f"f{number:02}.py" for number in range(20)]


def test_a_large_tree_is_built_by_other_processes_with_the_first_embedder_to_be_had(app, table, monkeypatch):
    for number in range(300):
        write(app / f"many/f{number}.py", f"def name{number}(user): pass\n")
    monkeypatch.setenv("DYNCTX_EMBEDDER", f"static:/nowhere,{table}")
    status = json.loads(cli("index", "search", "--json").stdout)["search"]
    assert (status["files"], status["changed"], status["embedder"]) == (305, 0, table)
    with Codebase(app) as code:
        assert first(code, "my car")[0] == "app/garage.py"
        (app / "app/garage.py").rename(app / "app/lot.py")
        assert first(code, "my car")[0] == "app/lot.py"


def test_a_hosted_embedder_is_paid_once_for_a_chunk_and_never_sees_hidden_files(app, hosted, tmp_path, caplog):
    write(app / "secret.py", "key = 'hush'\n")
    options = {"embedder": ["voyage:voyage-code-3"], "deny": ["read(secret.py)"]}
    with Codebase(app, **options) as code:
        assert first(code, "car")[0] == "app/garage.py"
    assert "hush" not in str(hosted.requests)
    hosted.requests.clear()
    for path, text in {**FILES, "new.py": "def fresh(): pass\n"}.items():
        write(tmp_path / "clone/moved" / path, text)
    with Codebase(tmp_path / "clone", **options) as code:
        assert first(code, "car")[0] == "moved/app/garage.py"
        sent = [(each["input_type"], each["input"]) for each in hosted.requests]
        assert sent == [("document", ["fresh\ndef fresh(): pass"]), ("query", ["car"])]
        hosted.status = 401
        assert first(code, "invoice")[0] == "moved/app/billing.py"
    assert "Searched without vectors: voyage-code-3 did not answer" in caplog.text


async def test_slow_vectors_hold_up_neither_answers_nor_a_branch_switch(agent, app, hosted, monkeypatch):
    def switch(request):
        for number in range(150):
            write(app / f"new/f{number}.py", f"def fresh{number}(): pass\n")
        return call("symbols", kind="def", name="fresh7")

    monkeypatch.setattr(manager, "_WAIT_FOR_VECTORS", 0)
    hosted.ready.clear()
    found, defined = await agent.results(call("search", query="invoice"), switch, embedder=["voyage:m"])
    assert found.startswith("app/billing.py")
    assert found.endswith("[Vectors are still being made for 5 files; words and symbols cover those.]")
    assert defined.startswith("== new/f7.py:1-1 fresh7")


def test_a_build_that_fails_says_why(app, monkeypatch):
    monkeypatch.setattr(manager, "_AT_ONCE_FILES", 0)
    monkeypatch.setattr(sys, "executable", "false")
    assert "Indexing failed: its process ended with status 1" in cli("search", "invoice").output


def test_a_transformer_and_the_table_distilled_from_it(table, onnx_model):
    for name in (table, f"distilled:{table}"):
        embedder = open_embedder(name)
        vectors = embedder.embed(["the user", "an automobile in a long sentence", "user"])
        assert (vectors @ embedder.embed(["car"], query=True)[0] > 0.99).tolist() == [False, True, False]
        assert embedder.identity.startswith("static" if ":" in name else "onnx")


@given(
    st.lists(
        st.sampled_from(["def f():", "class C:", "    def m(s):", "        x = 1" * 30, "", "# c", "@d", "y" * 900])
    )
)
def test_chunks_hold_every_line_once(lines):
    for path in ("a.py", "a.md", "a.txt"):
        pieces = chunks(lines or [""], outlined(path, "\n".join(lines)))
        numbers = [number for start, end, _ in pieces for number in range(start, end + 1) if lines[number - 1]]
        assert numbers == [number for number, line in enumerate(lines, 1) if line]


_TREES = st.dictionaries(st.sampled_from(["a", "b/a", "b/c/a", "b/c/d", "e/f/g"]), st.sampled_from([b"1", b"2"]))


@given(_TREES, _TREES)
def test_merkle_trees_differ_where_their_files_do(one, other):
    tree = Merkle(one)
    differing = {path for path, _ in one.items() ^ other.items()}
    assert sorted(tree.differences(Merkle(other))) == sorted(differing)
    for path in differing:
        tree.put(path, other.get(path))
    assert tree.entries() == Merkle(other).entries()


async def test_the_tool_and_a_grep_that_misses(agent, app, snapshot):
    write(app / ".agents/skills/ship/SKILL.md", "---\nname: ship\ndescription: Releases\n---\nTag the canary build.\n")
    calls = call("search", query="reset a password"), call("grep", pattern=r"def password_reset\(")
    results = await agent.results(*calls, call("search", query="canary builds", path="$CTX/skills"))
    assert "\n\n".join(results[:2]) == snapshot
    assert results[2].startswith("$CTX/skills/ship/SKILL.md:")
    assert agent.events[-1].usage.by_source["search"].input_tokens > 0
    assert await agent.result(calls[1], without=["search"]) == "No matches."


def test_weights_are_learned_from_commits_and_kept_only_if_better(project):
    """Here a change named for `topicN` is always made in an example, which the shipped weights put last."""
    assert "0 examples" in cli("fit").output
    script = "git init -q; git add .; git commit -qm start"
    for number in range(32):
        topic = f"topic{zlib.crc32(bytes([number]))}"
        write(project / f"examples/e{number}.py", f"{topic} = 1\n")
        write(project / f"src/s{number}.py", f"{topic} = 1\n")
        script += f"; echo >> examples/e{number}.py; git commit -qam 'Mend the {topic}'"
    write(project.parent / "user/.gitconfig", "[user]\nname = t\nemail = t@example.com\n")
    subprocess.run(script, shell=True, check=True)
    assert "0.631 before, 1.000 after.\nThe new weights are kept." in cli("fit").output
    assert cli("search", f"Mend the {topic}").stdout.startswith("examples/e31.py")
    assert "no better" in cli("fit").output
    write(weights.project_file(project), '{"version": 2}')
    assert "has version 2" in cli("search", f"Mend the {topic}").output
    cli("fit", "--forget")
    assert cli("search", f"Mend the {topic}").stdout.startswith("src/s31.py")


async def test_other_agents_get_the_tools_over_mcp(app, home):
    environment = {"DYNCTX_HOME": str(home), "DYNCTX_EMBEDDER": "none"}
    command = StdioServerParameters(command=sys.executable, args=["-m", "dynctx", "serve", "mcp"], env=environment)
    write(app.parent / "outside.txt", "x")
    write(app / "many.txt", "hit\n" * 200)
    async with Client(command) as client:
        tools = (await client.list_tools()).tools

        async def text(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return f"Error: {result.content[0].text}" if result.is_error else result.content[0].text

        assert [tool.name for tool in tools] == ["grep", "search", "symbols", "read"]
        assert all(tool.name in client.instructions for tool in tools)
        assert most_tokens(json.dumps([[tool.name, tool.description, tool.input_schema] for tool in tools])) <= 600
        assert (await text("search", query="reset a password")).startswith("app/auth.py:8-10")
        assert (await text("symbols", kind="def", name="park")).startswith("== app/garage.py:1-2 park\ndef park")
        for _ in range(2):  # The host may have dropped the first answer.
            assert (await text("read", targets=["park"])).startswith("== app/garage.py:1-2 park\ndef park")
        assert "no URL" in await text("read", targets=["http://127.0.0.1:9/"])
        assert "Denied" in await text("read", targets=["../outside.txt"])
        assert "All: /" in await text("grep", pattern="hit")
        assert (await text("grep", pattern="x", path="..")).startswith("Error: Denied")
        assert (await text("symbols", kind="who")).startswith("Error: kind:")
