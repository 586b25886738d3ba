"""Hooks, by Claude Code's protocol."""

import json
import shlex

import pytest
from loopback import call, say
from support import claude_settings, cli, summarising, write


def sh(command):
    return call("shell", command=command)


def printing(answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def deciding(decision, **more):
    return printing({"hookSpecificOutput": {"permissionDecision": decision, **more}})


@pytest.fixture
def hook(project):
    """Return a function that adds a hook to the project's file, and trusts it."""
    events = {}

    def add(event, command, matcher=None, **fields):
        events.setdefault(event, []).append({"matcher": matcher, "hooks": [{"command": command, **fields}]})
        claude_settings(project, hooks=events)
        cli("trust")

    return add


@pytest.fixture
def heard(project, hook):
    """Return a function that records what an event's hooks are given."""

    def listen(*events, matcher=None):
        for event in events:
            hook(event, "cat >> heard.jsonl; echo >> heard.jsonl", matcher)
        return lambda: [json.loads(line) for line in (project / "heard.jsonl").read_text().splitlines()]

    return listen


def notices(agent):
    return "\n".join(notice.text for notice in agent.of_type("notice"))


async def test_a_hook_does_not_run_untrusted(agent, project):
    claude_settings(project, hooks={"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]})
    await agent.run()
    assert not (project / "ran").exists()
    assert "Ignoring hooks" in notices(agent)


async def test_events_come_in_order_with_claude_codes_names_and_fields(agent, project, heard):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"]
    given = heard(*events, "SessionEnd")
    write(project / "a.py", "a = 1\n")
    script = [call("read", targets=["a.py"]), call("edit", path="a.py", old="1", new="2"), sh("echo hi"), sh("exit 3")]
    await agent.run(*script, say("Done."), prompt="Go.")
    start, prompt, *calls, stop, end = given()
    assert (start["source"], start["cwd"], prompt["prompt"]) == ("startup", str(project), "Go.")
    assert [(each["hook_event_name"], each["tool_name"]) for each in calls] == [
        *((event, tool) for tool in ("Read", "Edit", "Bash") for event in ("PreToolUse", "PostToolUse")),
        ("PreToolUse", "Bash"),
        ("PostToolUseFailure", "Bash"),
    ]
    edit = {"file_path": f"{project}/a.py", "old_string": "1", "new_string": "2", "replace_all": False}
    assert [calls[0]["tool_input"], calls[2]["tool_input"]] == [{"file_path": f"{project}/a.py"}, edit]
    assert (calls[5]["tool_input"], calls[5]["tool_response"]["stdout"]) == ({"command": "echo hi"}, "hi")
    assert (stop["stop_hook_active"], stop["last_assistant_message"], end["reason"]) == (False, "Done.", "other")


@pytest.mark.parametrize(
    "command", ["echo 'Not that.' >&2; exit 2", deciding("deny", permissionDecisionReason="Not that.")]
)
async def test_a_call_is_blocked_by_matcher_and_condition(agent, project, hook, command):
    hook("PreToolUse", command, "Write|Bash", **{"if": "Bash(touch *)"})
    hook("PreToolUse", f"grep -q secret && {{ {command}; }}; exit 0", "Read")
    write(project / "secret.txt", "hunter2")
    write(project / "plain.txt", "words")
    script = [sh("cd .; touch a"), sh("echo b"), call("read", targets=["secret.txt", "plain.txt"])]
    touched, echoed, read = await agent.results(*script)
    assert (touched, echoed) == ("Denied by a hook of the user's: Not that.", "Exit code 0.\nb")
    assert ("hunter2" in read, "words" in read, (project / "a").exists()) == (False, True, False)


async def test_a_hook_can_allow_and_ask_but_not_overrule_a_rule(agent, project, hook):
    hook("PreToolUse", deciding("allow"), "Bash")
    hook("PreToolUse", deciding("ask", permissionDecisionReason="Look first"), "Write|Grep")
    script = [sh("touch a"), sh("touch b"), sh("touch c")]
    await agent.run(*script, mode="ask", deny=["touch b"], ask=["touch c"])
    assert [(project / name).exists() for name in "abc"] == [True, False, False]
    asked = []
    await agent.run(call("write", path="d", content="x"), call("grep", pattern="x"), approve=asked.append)
    assert [(action.kind, "Look first" in action.reason) for action in asked] == [("edit", True), ("Grep", True)]


async def test_a_permission_request_is_answered_in_the_users_place(agent, project, hook):
    hook("PermissionRequest", printing({"hookSpecificOutput": {"decision": {"behavior": "allow"}}}), "Write")
    result = await agent.run(call("write", path="a", content="x"), sh("touch b"), mode="ask")
    assert (result.changed, [each.tool for each in result.denied]) == (["a"], ["shell"])


async def test_a_rewritten_call_is_checked_again(agent, hook):
    hook("PreToolUse", printing({"hookSpecificOutput": {"updatedInput": {"command": "echo new"}}}), "Bash")
    assert await agent.result(sh("echo old")) == "Exit code 0.\nnew"
    assert "A hook changed the call to: shell echo new" in notices(agent)
    assert (await agent.result(sh("echo old"), deny=["echo new"])).startswith("Denied")


async def test_feedback_and_context_reach_the_model_and_long_output_goes_to_a_file(agent, provider, hook):
    hook("SessionStart", "echo 'On main.'; echo 'export FROM_HOOK=yes' >> $CLAUDE_ENV_FILE")
    hook("UserPromptSubmit", "seq 100000")
    hook("PostToolUse", "echo 'Lint failed.' >&2; exit 2", "Bash")
    result = await agent.run(sh("true"), sh("echo $FROM_HOOK"))
    assert provider.last.result == "Exit code 0.\nyes"
    assert "On main." in provider.requests[0].text
    assert "Lint failed." in provider.requests[1].text
    assert len(provider.last.text) < 15_000
    assert agent.context("$CTX/outputs/1.txt").read_text().endswith("99999\n100000")
    assert result.usage.by_source["hooks"].input_tokens > 0


async def test_a_blocked_prompt_is_never_sent(agent, provider, hook):
    hook("UserPromptSubmit", "grep -q password && { echo 'No secrets.' >&2; exit 2; }; exit 0")
    result = await agent.run(prompt="My password is x")
    assert (result.status, "No secrets." in result.reason, provider.requests) == ("error", True, [])
    await agent.run(resume=True)
    assert "password" not in provider.last.text


async def test_a_stop_hook_keeps_the_model_going_but_not_for_ever(agent, provider, hook):
    hook("Stop", printing({"decision": "block", "reason": "Run the tests."}))
    result = await agent.run()
    assert (result.status, result.steps) == ("done", 9)
    assert "Run the tests." in provider.last.text
    assert "is overruled" in notices(agent)


async def test_continue_false_ends_the_run(agent, hook):
    hook("PostToolUse", printing({"continue": False, "stopReason": "The build is broken"}))
    result = await agent.run(sh("true"))
    assert (result.status, result.steps, result.reason) == ("error", 1, "A hook stopped the run: The build is broken")


async def test_a_hook_that_hangs_or_crashes_is_reported(agent, hook):
    hook("PreToolUse", "sleep 60", timeout=0.1)
    hook("PreToolUse", "no-such-program")
    hook("PreToolUse", "sleep 60 & echo '{not json}'")
    assert await agent.result(sh("echo hi")) == "Exit code 0.\nhi"
    assert [words in notices(agent) for words in ("killed after 0.1 s", "exit code 127", "not valid")] == [True] * 3


async def test_hooks_around_a_summary_and_its_focus(agent, provider, project, heard):
    given = heard("PreCompact", "PostCompact", "SessionStart", matcher="manual|compact")
    await agent.run(sh("seq 2000"), sh("seq 2000"), sh("seq 2000"))
    provider.play(*summarising(provider, []))
    async with agent.harness(resume=True) as harness:
        await harness.compact("the parser")
    assert "focus on this: the parser" in provider.last.text
    before, after, start = given()
    assert (before["custom_instructions"], after["compact_summary"]) == ("the parser", "A summary.")
    assert start["source"] == "compact"


async def test_our_own_settings_take_hooks(agent, home):
    write(home / "settings.toml", '[[hooks.PreToolUse]]\nmatcher = "shell"\ncommand = "exit 2"')
    assert (await agent.result(sh("true"))).startswith("Denied by a hook")
