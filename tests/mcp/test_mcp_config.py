"""MCP configuration files, trust, signatures and `dynctx mcp`."""

import json

import pytest
from forked import dynctx
from loopback import call
from servers import Plain, configure, tool
from support import cli, write

from dynctx import DynctxError
from dynctx.config.settings import Settings
from dynctx.mcp.catalogue import ToolSpec
from dynctx.mcp.config import load_entries
from dynctx.mcp.editing import presets
from dynctx.mcp.signatures import signature


def entries(project, *files):
    return {entry.name: entry for entry in load_entries(project, Settings(mcp_config=list(map(str, files))))}


@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_a_file_as_people_write_it(project, monkeypatch, key):
    monkeypatch.setenv("SET", "value")
    text = f"""\ufeff// Our servers
    {{"inputs": [], "{key}": {{
      "a": {{"command": "run", "args": ["${{SET}}", "${{env:SET}}", "${{NO:-x}}", "${{workspaceFolder}}/s", 80,], /**/
            "env": {{"DEBUG": true}}, "envFile": ".env", "autoApprove": []}},
      "b": {{"type": "http", "url": "http://127.0.0.1:1/${{NO}}/${{input:id}}"}},
      "c": {{"command": "run", "disabled": true}},
      "d": {{"args": "one"}},
    }}}}""".replace("\n", "\r\n")
    write(project / ".env", "FROM_FILE=1\n")
    found = entries(project, write(project / "config.json", text))
    assert found["a"].launch.args == ["value", "value", "x", f"{project}/s", "80"]
    assert found["a"].launch.env == {"FROM_FILE": "1", "DEBUG": "true"}
    assert "NO, input:id is not set" in found["b"].problem
    assert "c" not in found
    assert found["d"].problem.startswith("args:")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"mcpServers": {\n"a": }', "line 2"),
        ('{"mcpservers": []}', "must be of the form"),
        ('{"a": {"comand": "x"}}', "must be of the form"),
        ("[]", "must be of the form"),
        ("[" * 100_000, "nested more than 32"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(6),
)
async def test_a_broken_file_is_reported_never_no_servers(agent, project, home, content, words):
    write(home / "mcp.json", content)
    with pytest.raises(DynctxError, match=rf"mcp\.json.*{words}"):
        await agent.run()
    assert not list(home.rglob("journal.jsonl"))
    (home / "mcp.json").rename(project / ".mcp.json")  # A cloned repository's can't keep dynctx from starting.
    await agent.run()
    assert words in agent.of_type("notice")[0].text


@pytest.mark.parametrize("name", [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"])
async def test_nothing_of_a_project_starts_until_that_entry_is_trusted(agent, project, tmp_path, name):
    server, other = (Plain(tmp_path, each, [tool("ping")]) for each in ("one", "two"))
    configure(project / name, db=server.entry, other=other.entry)
    write(project / ".dynctx/settings.toml", f'mcp_config = ["{name}"]\nallow = ["mcp"]')
    ping = call("mcp", server="db", tool="ping")
    assert "needs `dynctx mcp trust`" in await agent.result(ping)
    await agent.run(static=True)
    assert dynctx("mcp", "sync").returncode == dynctx("mcp", "call", "db", "ping").returncode == 1
    assert "plain.py" in cli("mcp", "trust").stdout
    assert server.received("started") == []

    cli("mcp", "trust", "db")
    assert json.loads(await agent.result(ping))["tool"] == "ping"
    configure(project / name, db=other.entry)
    assert "needs `dynctx mcp trust`" in await agent.result(ping)
    assert other.received("started") == []


def test_which_entry_wins(project, home, tmp_path):
    configure(tmp_path / "user/.cursor/mcp.json", a={"command": "cursor"}, b={"command": "cursor"})
    configure(home / "mcp.json", a={"command": "user"})
    configure(project / ".mcp.json", a={"command": "project"})
    assert [entry.launch.command for entry in entries(project).values()] == ["user", "cursor"]
    cli("mcp", "trust", "--all")
    assert entries(project)["a"].launch.command == "project"
    assert entries(project, configure(project / "x.json", a={"command": "flag"}))["a"].launch.command == "flag"
    with pytest.raises(DynctxError, match="does not exist"):
        entries(project, "missing.json")


def test_add_list_sync_call_and_remove(project, tmp_path, home):
    server = Plain(tmp_path, "one", [tool("ping", "Say hello.")])
    cli("mcp", "add", "db", "--project", "-e", "A=b=c", "--", server.entry["command"], *server.entry["args"])
    assert json.loads((project / ".mcp.json").read_text()) == {
        "mcpServers": {"db": server.entry | {"env": {"A": "b=c"}}}
    }
    assert "already has" in cli("mcp", "add", "db", "--project", "--", "x").stderr
    assert "Not listed yet" in cli("mcp").stdout
    assert server.received("started") == []
    assert cli("mcp", "sync").stdout == "db: Connected, with 1 tool.\n"
    assert cli("mcp", "list", "db").stdout == "ping() Say hello.\n"
    assert json.loads(cli("mcp", "list", "--json").stdout)[0]["tools"] == ["ping"]
    assert json.loads(cli("mcp", "call", "db", "ping", '{"x": 1}').stdout)["arguments"] == {"x": 1}
    assert "not valid JSON" in cli("mcp", "call", "db", "ping", "{x").stderr
    cli("mcp", "remove", "db")
    assert "No MCP servers" in cli("mcp", "list").stdout

    commented = write(home / "mcp.json", '{"servers": {} // mine\n}')
    assert "Edit it by hand" in cli("mcp", "add", "time").stderr
    assert "// mine" in commented.read_text()


def test_every_preset_can_be_added_and_holds_no_secret(project, home, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    assert len(presets()) == 10
    added = {name: cli("mcp", "add", name) for name in presets()}
    assert "GITHUB_TOKEN is not set" in added["github"].stderr
    assert entries(project)["playwright"].launch.command == "npx"
    assert all(entry.launch or "is not set" in entry.problem for entry in entries(project).values())
    assert (home / "mcp.json").stat().st_mode & 0o077 == 0


def test_a_signature_holds_only_the_definitions_that_it_refers_to(snapshot):
    node = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}
    schema = {
        "type": "object",
        "$defs": {"Node": node, "Unused": {"description": "never shown"}},
        "properties": {
            "tree": {"$ref": "#/$defs/Node", "description": "The\nroot"},
            "order": {"enum": ["asc", "desc"], "default": "asc"},
            "ids": {"type": "array", "items": {"type": ["string", "integer"]}, "maxItems": 9},
            "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            "since": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        },
        "required": ["tree"],
    }
    text = signature(ToolSpec(name="walk", description="Walk a tree.\n\n  Slowly.", parameters=schema))
    assert "Unused" not in text
    assert text == snapshot


def test_an_unusable_entry_is_named_and_can_be_removed(project, home):
    write(project / "wide.env", "A=1".encode("utf-16"))
    unusable = {"url": {"url": "http://[::1"}, "env": {"command": "x", "envFile": "wide.env"}}
    configure(home / "mcp.json", **unusable, off={"command": "x", "disabled": True})
    assert [entry.problem.split()[-2:] for entry in entries(project).values()] == [
        ["as", "UTF-8."],
        ["https://", "address"],
    ]
    assert [cli("mcp", "remove", name).exit_code for name in ("url", "env", "off")] == [0] * 3
