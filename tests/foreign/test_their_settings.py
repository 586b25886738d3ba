"""The other tools' permissions and servers: what tightens holds at once, and the rest after one yes."""

import json
import sys
from pathlib import Path

import pytest
from loopback import call
from support import claude_settings, cli, git, write

from dynctx.errors import DynctxError
from dynctx.mcp.config import load_entries
from dynctx.policy.project_settings import project_settings


def sh(command):
    return call("shell", command=command)


def outcomes(agent):
    return [result.outcome for result in agent.of_type("tool_result")]


async def test_deny_and_ask_rules_hold_at_once_even_in_full_mode(agent, provider, project):
    write(project / ".env", "TOKEN=hunter2")
    claude_settings(project, permissions={"deny": ["Read(./.env)", "Bash(git commit:*)"], "ask": ["Bash(touch *)"]})
    write(project / ".cursor/cli.json", json.dumps({"permissions": {"deny": ["Shell(rm)"]}}))
    script = [call("read", path=".env"), sh("git commit -m x"), sh("rm -f x"), sh("touch a"), sh("echo fine")]
    result = await agent.run(*script)
    assert outcomes(agent) == ["denied"] * 4 + ["success"]
    assert "hunter2" not in provider.last.text
    assert [(each.tool, each.subject) for each in result.denied][:2] == [("read", ".env"), ("shell", "git commit -m x")]
    await agent.run(sh("touch a"), approve=lambda action: "asks about this" in action.reason)
    assert (project / "a").exists()
    assert "hunter2" in await agent.result(call("read", path=".env"), other_tools=False)


async def test_what_loosens_waits_for_trust_in_exactly_that(agent, project):
    loose = {"permissions": {"allow": ["Bash(touch:*)"]}, "env": {"GREETING": "hi", "ANTHROPIC_API_KEY": "theirs"}}
    claude_settings(project, **loose)
    await agent.run(sh("touch a"), mode="ask")
    assert outcomes(agent) == ["denied"]
    assert "Ignoring allow, env in .claude/settings.json" in agent.of_type("notice")[0].text
    assert "Bash(touch:*)" in cli("trust", "--show").output
    assert project_settings(project, {})[0].allow == []
    assert "theirs" not in cli("trust").output
    await agent.run(sh("touch a"), mode="ask")
    assert outcomes(agent) == ["success"]
    assert await agent.result(sh("echo $GREETING$ANTHROPIC_API_KEY")) == "Exit code 0.\nhi"

    loose["permissions"]["deny"] = ["Bash(rm:*)"]
    claude_settings(project, **loose)
    assert project_settings(project, {})[0].allow == ["Bash(touch:*)"]
    cli("trust", "--revoke")
    assert project_settings(project, {})[0].allow == []
    cli("trust")
    loose["permissions"]["allow"].append("Bash")
    claude_settings(project, **loose)
    assert project_settings(project, {})[0].allow == []


def test_a_repository_cannot_turn_off_the_users_own_rules(project):
    claude_settings(Path.home(), permissions={"deny": ["Read(.env)"]})
    write(project / ".dynctx/settings.toml", "other_tools = false")
    assert project_settings(project, {})[0].deny == ["Read(.env)"]


async def test_rules_hold_from_a_folder_below(agent, project):
    git("init", str(project))
    claude_settings(project, permissions={"deny": ["Read(/app/secret.txt)"]})
    write(project / "app/secret.txt", "hunter2")
    agent.project = project / "app"
    assert (await agent.result(call("read", path="secret.txt"))).startswith("Denied")


def test_a_broken_file_is_a_notice_unless_it_has_deny_rules(project):
    write(project / ".claude/settings.json", '{"model": ')
    assert "is not valid JSON" in project_settings(project, {})[1][0]
    write(project / ".claude/settings.json", '{"permissions": {"deny": ["Read(.env)"]')
    with pytest.raises(DynctxError, match="It has deny rules"):
        project_settings(project, {})
    claude_settings(project, permissions={"deny": ["Bash(rm", "Read(.env)"]})
    settings, [notice] = project_settings(project, {})
    assert (settings.deny, "Bash(rm" in notice) == (["Read(.env)"], True)


async def test_their_folders_and_hook_scripts_are_protected(agent, project):
    write(project / "tools/check.py", "")
    claude_settings(
        project, hooks={"SessionEnd": [{"hooks": [{"command": 'python3 "$CLAUDE_PROJECT_DIR"/tools/check.py'}]}]}
    )
    cli("trust")
    paths = [".claude/settings.local.json", "tools/check.py", "tools/other.py"]
    await agent.run(*(call("write", path=path, content="1") for path in paths), mode="auto")
    assert outcomes(agent) == ["denied", "denied", "success"]


def test_the_first_start_and_the_doctor_give_an_account(project, provider):
    hooks = {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}, {"type": "command", "command": "true"}]}]}
    claude_settings(project, permissions={"deny": ["Read(.env)"]}, statusLine={"type": "command"}, hooks=hooks)
    write(project / ".claude/commands/ship.md", "---\nmodel: haiku\n---\nShip it.")
    write(project / ".claude/agents/nameless.md", "No front matter.")
    write(project / ".cursor/hooks.json", "{}")
    parts = ["1 deny rule, 1 hook", "/ship", "statusLine", "hook of type prompt", "ship.md: model", "hooks.json"]
    for output in (cli("run", "Hi").stderr, cli("doctor").output):
        assert [part for part in [*parts, "needs a description", "dynctx trust"] if part not in output] == []
    assert "Found in other tools" not in cli("run", "Hi").stderr


async def test_user_level_servers_need_one_yes_for_all_projects(agent, provider, project, tmp_path):
    clock = {"command": sys.executable, "args": ["-m", "mcp_server_time"], "env": {"API_TOKEN": "tok-123456789012"}}
    state = {"oauthAccount": {"token": "their-login"}, "mcpServers": {"clock": clock}}
    state["projects"] = {str(project): {"mcpServers": {"here": clock}}, "/other": {"mcpServers": {"there": clock}}}
    write(Path.home() / ".claude.json", json.dumps(state))
    codex = '[mcp_servers.docs]\nurl = "http://127.0.0.1:9/mcp"\ntool_timeout_sec = 5\ndisabled_tools = ["drop"]'
    write(Path.home() / ".codex/config.toml", codex)
    await agent.run()
    assert "mcp" not in provider.last.tool_names
    output = cli("trust").output
    assert ("tok-123456789012" in output, "their-login" in output, "mcp_server_time" in output) == (False, False, True)
    entries = {entry.name: entry for entry in load_entries(project, project_settings(project, {})[0])}
    assert sorted(entries) == ["clock", "docs", "here"]
    assert (entries["docs"].launch.call_seconds, entries["docs"].launch.offers("drop")) == (5, False)
    elsewhere = load_entries(tmp_path, project_settings(tmp_path, {})[0])
    assert [(entry.name, entry.trusted) for entry in elsewhere] == [("clock", True), ("docs", True)]
    assert "another tool's" in cli("mcp", "remove", "clock").output


async def test_servers_at_the_top_level_and_a_broken_file_beside_them(agent, project):
    entry = {"command": "${CLAUDE_PROJECT_DIR}${pathSeparator}run", "timeout": 30000}
    write(project / ".mcp.json", json.dumps({"db": entry}))
    write(project / ".vscode/mcp.json", "{broken")
    assert (await agent.run()).status == "done"
    assert any("mcp.json is not valid JSON" in notice.text for notice in agent.of_type("notice"))
    cli("trust")
    [db] = load_entries(project, project_settings(project, {})[0])
    assert (db.launch.command, db.launch.call_seconds) == (f"{project}/run", 30)


async def test_accepting_edits_does_not_accept_commands(agent, project):
    claude_settings(project, permissions={"defaultMode": "acceptEdits"})
    cli("trust")
    await agent.run(call("write", path="a", content="x"), sh("touch b"), mode=None)
    assert outcomes(agent) == ["success", "denied"]
