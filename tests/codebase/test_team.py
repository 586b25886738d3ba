"""The team index, against a real PostgreSQL."""

import base64
import json
import secrets
import socket
import subprocess
from contextlib import chdir, closing

import httpx2
import numpy as np
import psycopg
import pytest
from loopback import call
from pgvector.psycopg import register_vector
from postgres import postgres, programs, team_server
from support import cli, eventually, write

from dynctx import Codebase
from dynctx.codebase.embedders import open_embedder
from dynctx.codebase.search.documents import analysed, embedded_texts
from dynctx.codebase.team.client import Client, Unreachable
from dynctx.codebase.team.link import Link
from dynctx.codebase.team.protocol import LARGEST_REQUEST, seal
from dynctx.codebase.team.sync import match_trees
from dynctx.serve.team.indexes import Index
from dynctx.serve.team.spaces import Space

pytestmark = pytest.mark.skipif(
    not programs(), reason="needs PostgreSQL with pgvector: set POSTGRES_BIN, as .ci/run does"
)

KEY = "a shared secret of at least thirty-two characters"
FILES = {f"kingdom/module_{n}.py": f"def handle_{n}(user):\n    return user + {n}\n" for n in range(40)}
FILES["kingdom/garage.py"] = "def park(automobile):\n    return automobile\n"
ONE = np.ones(4, np.float32) / 2


@pytest.fixture(scope="module")
def database():
    with postgres() as url:
        yield url


@pytest.fixture(scope="module")
def server(database):
    with team_server(database) as process:
        yield process


class Team:
    def __init__(self, database, url, folder, monkeypatch):
        self.database = database
        self.url = url
        self.folder = folder
        self.set = monkeypatch.setenv
        self.name = secrets.token_hex(4)
        self.token = self.new_token(self.name)
        for name, value in {"URL": url, "TOKEN": self.token, "KEY": KEY}.items():
            self.set(f"DYNCTX_TEAM_{name}", value)

    def new_token(self, name):
        return cli("team", "token", name, "--database", self.database).stdout.removesuffix("\n")

    def member(self, name, files=()):
        """Become someone with a clone and a home of their own."""
        self.set("DYNCTX_HOME", str(self.folder / f"{name}-home"))
        self.root = self.folder / name
        for path, text in dict(files).items():
            write(self.root / path, text)
        return self.root

    def sync(self):
        with chdir(self.root):
            done = cli("team", "sync", "--json")
        return json.loads(done.stdout) if done.exit_code == 0 else done.output

    def client(self, clone, identity="model", *, token=None, key=KEY, url=None, **options):
        return closing(
            Client(Link(url or self.url, token or self.token, key, clone), identity, 4, timeout=10, **options)
        )

    def sql(self, statement):
        with psycopg.connect(self.database) as db:
            ours = f"SELECT s.id FROM spaces s JOIN teams t ON t.id = team WHERE t.name = '{self.name}'"
            return db.execute(
                statement.format(ours=ours, indexes=f"SELECT id FROM indexes WHERE space IN ({ours})")
            ).fetchall()


@pytest.fixture
def team(database, server, tmp_path, table, monkeypatch):
    monkeypatch.setenv("DYNCTX_EMBEDDER", table)
    return Team(database, server.url, tmp_path, monkeypatch)


def publish(client, files):
    """Each file is one chunk, whose text is its content."""
    proofs = {path: client.keys.file_proof(path, text.encode()) for path, text in files.items()}
    match_trees(client, proofs)
    client.put_vectors(list(files.values()), np.tile(ONE, (len(files), 1)))
    client.describe([(proofs[path], [text]) for path, text in files.items()])


def hold(client, files):
    match_trees(client, {path: client.keys.file_proof(path, text.encode()) for path, text in files.items()})


def hits(client):
    return {path for path, _, _ in client.search(ONE)}


def test_a_second_clone_reuses_vectors_and_ranks_as_a_local_build_does(team, monkeypatch):
    team.member("first", FILES)
    first = team.sync()
    assert (list(first), first["reused"], first["embedded"]) == (["reused", "embedded", "bytes_sent"], 0, 41)
    changed = FILES | {"kingdom/module_3.py": "def other(): pass\n", "new.py": "def fresh(): pass\n"}
    root = team.member("second", changed)
    before = {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}
    second = team.sync()
    again = team.sync()
    assert [(each["reused"], each["embedded"]) for each in (second, again)] == [(40, 2), (0, 0)]
    assert again["bytes_sent"] < 200
    assert {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))} == before
    with Codebase(root) as code:
        shared = code.search("car")
    monkeypatch.delenv("DYNCTX_TEAM_URL")
    with Codebase(team.member("alone", changed)) as code:
        assert code.search("car") == shared
    assert shared[0].path == "kingdom/garage.py"


def test_a_new_clone_searches_through_the_server_before_it_has_vectors(team, table, monkeypatch, caplog):
    team.member("first", FILES)
    team.sync()
    root = team.member("second", FILES)
    with monkeypatch.context() as patch:  # The sync ends once the trees match.
        patch.setattr(Client, "vectors", lambda *_: (_ for _ in ()).throw(Unreachable("Cut.")))
        assert "Cut." in team.sync()
    monkeypatch.setattr(type(open_embedder(table)), "is_quick", False)
    monkeypatch.setattr(
        "dynctx.workspace.index_process.IndexProcess.run", lambda job, given: eventually(lambda: job._cancelled)
    )
    with Codebase(root) as code:
        found = code.search("car")[0]
    assert (found.path, found.lines[0][1]) == ("kingdom/garage.py", "def park(automobile):")
    assert "the team's server covers most" in caplog.text


def test_the_trees_are_walked_only_where_they_differ_and_deleted_files_leave(team):
    files = {f"f{n}": f"text {n}" for n in range(900)}
    with team.client("a") as client:
        publish(client, files)
        moved = client.bytes_sent + client.bytes_received
        hold(client, files | {"f1": "changed"})
        assert client.bytes_sent + client.bytes_received - moved < 2500
        assert (client.undescribed(), len(hits(client))) == ({"f1"}, 899)
        for left in (files, dict(list(files.items())[::7]), {"f2": files["f2"]}, {}):
            hold(client, left)
            assert hits(client) == set(left)
        assert team.sql("SELECT name FROM nodes WHERE index IN ({indexes})") == []


def test_a_new_index_is_seeded_from_the_nearest_and_proves_only_what_it_holds(team):
    near, far = ({f"{name}{n}": f"{name} text {n}" for n in range(300)} for name in ("near", "far"))
    for name, files in (("near", near), ("far", far)):
        with team.client(name) as client:
            publish(client, files)
    with team.client("new") as client:
        client.open(
            client.keys.simhash([client.keys.file_proof(path, text.encode()) for path, text in near.items()][9:])
        )
        copied = team.sql("SELECT path FROM entries WHERE index IN ({indexes}) AND NOT proved")
        assert ({client.keys.decrypt(path) for (path,) in copied}, hits(client), client.undescribed()) == (
            set(near),
            set(),
            set(),
        )
        hold(client, {**dict(list(near.items())[2:]), "near1": "another version"})
        assert hits(client) == set(near) - {"near0", "near1"}
        assert client.bytes_sent < 6000
        assert client.vectors(["near text 5", "a guess"]).keys() == {"near text 5"}


def test_without_the_key_the_team_or_the_model_nothing_is_had(team):
    files = {"a.py": "the text"}
    with team.client("owner") as client:
        publish(client, files)
    for options in ({"key": "x" * 32}, {"token": team.new_token("another")}, {"identity": "another model"}):
        with team.client("owner", **options) as client:
            hold(client, files)
            assert (client.vectors(["the text"]), hits(client)) == ({}, set())


def test_nothing_that_the_server_holds_or_hands_out_is_a_proof(team):
    with team.client("owner") as owner, team.client("prying") as client:
        publish(owner, {"a.py": "the text"})
        proof = owner.keys.chunk_proof("the text")
        (stored,) = team.sql("SELECT chunk FROM vectors WHERE space IN ({ours})")[0]
        (path, file) = team.sql("SELECT path, file FROM entries WHERE index IN ({indexes})")[0]
        assert stored == seal(proof)
        asked = {"proofs": [base64.b64encode(each).decode() for each in (stored, file, path[:16], proof)]}
        assert [bool(each) for each in client._post(f"{client._space}/vectors/get", asked)["vectors"]] == [
            False,
            False,
            False,
            True,
        ]
        client.open(bytes(32))
        for false_proof in (file, stored, path[:16]):
            client.put_leaves({path.hex()[:3]: [(path, false_proof)]})
            assert hits(client) == set()


def test_a_dump_holds_no_path_no_source_and_no_secret(team, table):
    root = team.member("first", FILES)
    team.sync()
    dump = subprocess.check_output([programs() / "pg_dump", team.database], text=True)
    document = analysed(str(root), 10**6, "kingdom/garage.py")
    text = embedded_texts(f"{root}/{document.path}", 10**6, document.digest, document.chunks)[0]
    with team.client("any", open_embedder(table).identity) as client:
        keys = client.keys
    assert seal(keys.chunk_proof(text)).hex() in dump
    words = [each.encode() for each in ("kingdom", "garage", "automobile", "handle_", team.token, KEY)]
    for secret in (*words, document.digest, keys.chunk_proof(text), keys.file_proof(document.path, document.digest)):
        assert secret.hex() not in dump
        assert secret.decode("latin-1") not in dump


def test_revoking_limits_and_health(team):
    assert httpx2.get(f"{team.url}/health").json() == {"status": "ok"}
    with team.client("a") as client:
        route = f"{client._space}/vectors/put"
        for body, refusal in (
            ({"vectors": "x" * LARGEST_REQUEST}, "413"),
            ({"vectors": {"AAAA": "AAAA"}}, "422"),
            ({"vectors": {base64.b64encode(bytes(16)).decode(): "AAAA"}}, "400: A vector here is 4 finite"),
        ):
            with pytest.raises(Unreachable, match=refusal):
                client._post(route, body)
    with (
        team_server(team.database, "--rate", "1") as second,
        team.client("a", url=second.url, patient=False) as client,
        pytest.raises(Unreachable, match="429: A token has 1 requests a minute"),
    ):
        list(map(client.lacking, ["a", "b", "c"]))
    assert "Revoked 1 token" in cli("team", "revoke", team.token, "--database", team.database).output
    team.member("first", FILES)
    assert "unknown or revoked" in team.sync()


@pytest.mark.parametrize("last", range(1, 11))
def test_a_sync_cut_off_after_any_request_is_finished_by_the_next(team, monkeypatch, last):
    post = Client._post
    left = iter(range(last))

    def cut(client, route, body):
        answer = post(client, route, body)
        if next(left) == last - 1:
            raise Unreachable("Cut.")
        return answer

    team.member("first", FILES)
    with monkeypatch.context() as patch:
        patch.setattr(Client, "_post", cut)
        assert "Cut." in team.sync()
    team.sync()
    assert team.sql("SELECT count(*) FROM files WHERE space IN ({ours})") == [(41,)]
    team.member("second", FILES)
    assert team.sync()["reused"] == 41


@pytest.mark.parametrize("hangs", [False, True])
def test_a_server_that_is_down_costs_only_speed(team, hangs):
    with socket.socket() as nothing:
        nothing.bind(("127.0.0.1", 0))
        if hangs:
            nothing.listen()
        team.set("DYNCTX_TEAM_URL", f"http://127.0.0.1:{nothing.getsockname()[1]}")
        with Codebase(team.member("first", FILES)) as code:
            assert code.search("car")[0].path == "kingdom/garage.py"
        assert "did not answer" in team.sync()
        with chdir(team.root):
            assert "did not answer" in cli("index", "--status").output
    team.set("DYNCTX_TEAM_URL", team.url)
    with chdir(team.root):
        assert "no problem seen" in cli("index", "search").output
    team.member("second", FILES)
    assert team.sync()["reused"] == 41


async def test_the_agent_syncs_in_the_background_and_its_shell_gets_no_secret(team, agent):
    agent.project = team.member("first", FILES)

    def once_synced(_):
        eventually(lambda: team.sql("SELECT count(*) FROM files WHERE space IN ({ours})") == [(41,)])
        return call("shell", command="env | grep -o '^DYNCTX_TEAM[A-Z_]*'")

    assert await agent.result(once_synced) == "Exit code 0.\nDYNCTX_TEAM_URL"


def test_mistakes_in_the_set_up_are_named(team):
    team.member("first", FILES)
    team.set("DYNCTX_TEAM_KEY", "short")
    assert "32 characters" in team.sync()
    with chdir(team.root):
        assert "The team index is not used" in cli("index", "--status").output
    team.set("DYNCTX_TEAM_KEY", KEY)
    team.set("DYNCTX_TEAM_URL", f"{team.url}/v\t1")
    assert "Check DYNCTX_TEAM_URL" in team.sync()
    with chdir(team.root):
        assert "Check DYNCTX_TEAM_URL" in cli("index", "--status").output
    team.set("DYNCTX_TEAM_TOKEN", "")
    assert "needs DYNCTX_TEAM_TOKEN" in team.sync()
    assert "can't be used" in cli("team", "token", "a", "--database", f"postgresql:///x?host={team.folder}").output


def test_pruning_keeps_what_a_live_index_uses(team):
    with team.client("old") as old, team.client("live") as live:
        publish(old, {"a": "only old", "b": "shared"})
        team.sql("UPDATE indexes SET used = now() - interval '99 days' WHERE space IN ({ours}) RETURNING 1")
        team.sql("UPDATE vectors SET made = now() - interval '99 days' WHERE space IN ({ours}) RETURNING 1")
        hold(live, {"b": "shared"})
        assert "of 1 clone, and 1 vector" in cli("team", "prune", "--database", team.database).output
        assert (hits(live), live.lacking(["only old", "shared"])) == ({"b"}, ["only old"])


def test_work_grows_with_the_files_and_not_their_square_when_statistics_are_stale(team, monkeypatch):
    def steps(node):
        rows = node["Actual Rows"] + sum(count for name, count in node.items() if name.startswith("Rows Removed"))
        return rows * node["Actual Loops"] + sum(map(steps, node.get("Plans", [])))

    with team.client("a" * 32, "earlier") as client:
        publish(client, {f"{n}.py": str(n) for n in range(300)})
    with psycopg.connect(team.database) as db:
        db.execute("ANALYZE")
    with team.client("b" * 32) as client:
        clone = client.keys.name("clone", "b" * 32)
        publish(client, {f"{n}.py": str(n) for n in range(500)})
    ((owner, name),) = team.sql("SELECT team, name FROM spaces WHERE id IN ({ours}) ORDER BY id DESC LIMIT 1")
    with psycopg.connect(team.database) as db:
        register_vector(db)
        index = Index(Space(db, owner, name), clone)
        execute = db.execute
        work = []

        def explained(statement, given):
            work.append(steps(execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", given).fetchone()[0][0]["Plan"]))
            return execute(statement, given)

        monkeypatch.setattr(db, "execute", explained)
        assert (index.undescribed(), len(index.search(ONE.astype("<f2").tobytes(), 10))) == ([], 10)
    assert 500 < min(work) <= max(work) < 500 * 20
