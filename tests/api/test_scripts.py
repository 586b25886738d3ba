"""What scripts and apps ask of a run, and learn from its result."""

import json

import pytest
from loopback import call, say
from loopback.dialects import KEY
from pydantic import BaseModel
from support import CHAT, cli, summarising, write

from dynctx import DynctxError


class Verdict(BaseModel):
    ok: bool
    files: list[str]


async def test_an_output_type_is_checked_and_keeps_the_prefix(agent, provider):
    provider.play(say("Hello."), say('{"ok": "maybe"}'), say('Here:\n```json\n{"ok": true, "files": ["a"]}\n```'))
    async with agent.harness() as harness:
        assert (await harness.run("Hi")).output is None
        assert (await harness.run("Judge.", output_type=Verdict)).output == Verdict(ok=True, files=["a"])
        assert "files: Field required" in provider.last.text
        assert provider.last.continues(provider.requests[0])
        with pytest.raises(DynctxError, match="rejected 3 times"):
            await harness.run("Count.", output_type=int)


def test_an_output_schema_gives_json_on_stdout(project, provider):
    write(project / "s.json", json.dumps({"type": "array", "items": {"type": "integer"}}))
    provider.play(say('["one"]'), say("[1]"), say("[2]"))
    assert cli("run", "--output-schema", "s.json", "Count.").stdout == "[1]\n"
    last = cli("run", "--json", "--output-schema", "s.json", "Count.").stdout.splitlines()[-1]
    assert json.loads(last)["output"] == [2]
    write(project / "s.json", '{"type": "list"}')
    assert "schema is not valid at $.type" in cli("run", "--output-schema", "s.json", "Count.").stderr


async def test_instructions_and_a_key_of_the_callers(agent, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another")
    monkeypatch.delenv("OPENAI_API_KEY")
    for model in (agent.model, CHAT):
        result = await agent.run(call("shell", command=f"echo {KEY}"), model=model, api_key=KEY, instructions="Rhyme.")
        assert (result.status, provider.last.system.endswith("Rhyme.")) == ("done", True)
    assert KEY not in agent.folder.journal.read_text()
    with pytest.raises(DynctxError, match="name the model"):
        await agent.run(model=None, api_key=KEY)


def test_a_run_says_what_was_denied_and_what_changed(project, provider):
    provider.play(call("write", path="a.txt", content="x"))
    assert "Denied 1 call, so the task may not be done: write a.txt. No file was changed." in cli("run", "Go").stderr
    for name in ("gone", "kept", "grown"):
        write(project / name, "x")
    provider.play(call("shell", command="rm gone; echo y >> grown; touch new"), call("write", path="w", content=""))
    done = cli("run", "--mode", "full", "--json", "Go")
    result = json.loads(done.stdout.splitlines()[-1])
    assert (result["changed"], result["denied"]) == (["gone", "grown", "new", "w"], [])
    assert "Changed 4 files" in done.stderr


def test_a_timeout_ends_the_run_and_it_can_go_on(project, provider):
    provider.play(call("shell", command="sleep 60"))
    done = cli("run", "--mode", "full", "--timeout", "1.5", "--json", "Go")
    assert (done.exit_code, json.loads(done.stdout.splitlines()[-1])["status"]) == (3, "timeout")
    assert cli("run", "--continue").exit_code == 0


async def test_an_added_folder_is_like_the_project(agent, provider, tmp_path):
    write(tmp_path / "lib/a.txt", "Alpha.")
    script = [call("read", path="../lib/a.txt")]
    script += [call("write", path=f"../{name}", content="x") for name in ("lib/b", "lib/.git/hooks/pre-commit", "c")]
    await agent.run(*script, mode="auto", add_dir=["../lib"])
    assert [each.outcome for each in agent.of_type("tool_result")] == ["success", "success", "denied", "denied"]
    assert f"also work in {tmp_path}/lib" in provider.last.text
    with pytest.raises(DynctxError, match="not a folder"):
        await agent.run(add_dir=["../nowhere"])


async def test_usage_is_added_up_by_day_project_and_model(agent, provider, tmp_path):
    await agent.run()
    await agent.run(model=CHAT)
    (other := tmp_path / "other").mkdir()
    agent.project = other
    await agent.run()
    for key, requests in (("day", [3]), ("project", [2, 1]), ("model", [2, 1])):
        rows = json.loads(cli("usage", "--by", key, "--days", "2", "--json").output)
        assert [row["requests"] for row in rows] == requests
        assert sum(row["input_tokens"] for row in rows) == provider.billed()["input_tokens"]
    assert CHAT in cli("usage", "--by", "model").output


async def test_the_checklist_is_written_unasked_and_outlasts_a_summary(agent, provider, project):
    write(project / "long.txt", "some words\n" * 2000)
    script = [call("write", path="$CTX/todo.md", content="- [ ] Parse\n- [ ] Test\n")]
    script += [call("edit", path="$CTX/todo.md", old="[ ] Parse", new="[x] Parse"), call("read", path="long.txt")]
    result = await agent.run(*script, mode="read-only")
    assert (result.denied, result.changed, len(agent.of_type("checklist"))) == ([], [], 2)
    provider.play(*summarising(provider, []))
    async with agent.harness(resume=True) as harness:
        await harness.compact()
        await harness.run("Go on.")
    assert "Your checklist, $CTX/todo.md:\n- [x] Parse\n- [ ] Test" in provider.last.text
