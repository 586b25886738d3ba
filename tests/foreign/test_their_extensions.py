"""Commands, skills with arguments, and subagents."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from forked import dynctx
from loopback import call, say
from person import Person
from servers import Plain, configure, tool
from support import claude_settings, cli, write

from dynctx.config.extensions import PromptCommand
from dynctx.errors import DynctxError
from dynctx.harness.commands import expand


def expanded(template, given, names=()):
    return expand(PromptCommand("c", "", template, Path(), names), given, {"CLAUDE_SESSION_ID": "s1"})


@pytest.mark.parametrize(
    ("template", "given", "text"),
    [
        ("Fix $ARGUMENTS now", "12 and 'x'", "Fix 12 and 'x' now"),
        ("$1 then $2", '"a b" c', "a b then c"),
        ("$0 then $1", "a b", "a then b"),
        ("$ARGUMENTS[1], $ARGUMENTS[0]", "a b", "b, a"),
        ("Costs $1.50 or \\$1 in ${CLAUDE_SESSION_ID}, $HOME", "", "Costs $1.50 or $1 in s1, $HOME"),
        ("Review", "don't $1", "Review\n\nARGUMENTS: don't $1"),
        ("Only $1", "a b", "Only a\n\nARGUMENTS: a b"),
        ("Open $FILE", 'FILE="a b"', "Open a b"),
        ("Say $ARGUMENTS", "!`touch x`", "Say !`touch x`"),
    ],
)
def test_placeholders(template, given, text):
    assert expanded(template, given).joined([]) == text


@pytest.mark.parametrize("script", ["echo $ARGUMENTS", 'echo "$ARGUMENTS"', "echo '$ARGUMENTS'", 'echo "$1" $2'])
def test_an_argument_stays_text_in_a_shell_command(script):
    given = "a;$(false)`false` it's"
    [line] = expanded(f"!`{script}`", given).scripts
    assert subprocess.check_output(["bash", "-c", line], text=True) == f"{given}\n"


def test_run_takes_commands_skills_and_mentions_and_refuses_an_unknown_one(project, provider):
    write(project / ".claude/commands/fix-issue.md", "---\nargument-hint: [n]\n---\nFix issue $ARGUMENTS. See @a.txt")
    write(project / ".claude/commands/git/sync.md", "Sync.")
    write(project / ".claude/skills/greet/SKILL.md", "---\ndescription: Greets\n---\nGreet $ARGUMENTS warmly.")
    write(project / "a.txt", "Alpha.")
    write(project / "long.txt", "word " * 5000)
    cli("run", "/fix-issue 12")
    assert ["Fix issue 12." in provider.last.text, "Alpha." in provider.last.text] == [True, True]
    assert "/fix-issue" not in provider.last.text
    cli("run", "/sync")
    assert provider.last.user_text.endswith("Sync.")
    assert "long.txt is long" in cli("run", "/greet Ann @long.txt").stderr
    assert "Greet Ann @long.txt warmly." in provider.last.text
    for text, hint in (("/fix-isue 12", "Did you mean /fix-issue?"), ("/xyzzy now", "no command /xyzzy")):
        refused = cli("run", text)
        assert (refused.exit_code, hint in refused.stderr, len(provider.requests)) == (1, True, 3)
    for text in ("/etc/hosts is wrong", "/tmp is full"):
        cli("run", text)
        assert provider.last.user_text.endswith(text)


async def test_a_commands_shell_is_under_policy_and_its_allowed_tools_need_trust(project, provider):
    front = "---\nallowed-tools: Bash(touch:*), Bash(printf:*)\n---\n"
    write(project / ".claude/commands/look.md", f"{front}State: !`touch a; printf ready` @~/notes.txt")
    write(Path.home() / "notes.txt", "Private.")
    refused = await asyncio.to_thread(dynctx, "run", "/look")
    assert (refused.returncode, provider.requests, (project / "a").exists()) == (1, [], False)
    assert "runs touch a; printf ready" in cli("trust").output
    person = Person(project, provider)
    async with person.session(mode="ask"):
        result = await person.turn("/look", call("shell", command="touch b"))
        assert "State: ready" in provider.last.text
        assert ("Private." in provider.last.text, person.asked, result.changed) == (False, [], ["a", "b"])
        await person.turn("Again", call("shell", command="touch c"))
        assert len(person.asked) == 1
        await person.undo()
        assert (await person.undo()).deleted == ["a", "b"]


async def test_a_programs_prompt_is_plain_text(agent, provider, project):
    write(project / "a.txt", "Alpha.")
    await agent.run(prompt="/xyzzy @a.txt")
    assert ("Alpha." in provider.last.text, provider.last.user_text.endswith("/xyzzy @a.txt")) == (False, True)


def define(project, fields=""):
    write(project / ".claude/agents/fixer.md", f"---\nname: fixer\ndescription: Fixes: typos\n{fields}\n---\nBe exact.")
    return call("agent", name="fixer", task="Fix it.")


async def test_a_subagent_has_its_own_prompt_tools_and_model_and_its_edits_can_be_undone(project, provider):
    hand_over = define(project, "tools: Read, Write\nmodel: haiku")
    person = Person(project, provider)
    async with person.session(mode="ask", deny=["edit(b)"]):
        writes = [call("write", path=name, content="x") for name in "ab"]
        result = await person.turn("Go", hand_over, *writes, say("Wrote a."), say("Done."))
        first, own, *_, last = provider.requests
        assert "- fixer: Fixes: typos" in first.system
        assert (own.system.startswith("Be exact."), own.tool_names, "haiku" in own.model) == (
            True,
            ["read", "write"],
            True,
        )
        assert last.result.startswith("Wrote a.\n[It changed a.")
        assert (result.changed, [each.subject for each in result.denied], len(person.asked)) == (["a"], ["b"], 1)
        assert result.usage.model_dump(include=set(provider.billed())) == provider.billed()
        assert (await person.undo()).deleted == ["a"]
    assert own.model in cli("usage", "--by", "model", "--json").output


async def test_a_subagent_shares_the_servers_that_it_names_and_the_hooks(agent, provider, project, home, tmp_path):
    configure(home / "mcp.json", hub=Plain(tmp_path, "hub", [tool("look"), tool("drop")]).entry)
    hand_over = define(project, "tools: mcp__hub__look, Bash")
    claude_settings(project, hooks={"SubagentStop": [{"matcher": "fixer", "hooks": [{"command": "touch stopped"}]}]})
    cli("trust")
    script = [call("mcp", server="hub", tool=name) for name in ("look", "drop")]
    await agent.run(hand_over, *script, call("shell", command="seq 100000"), say("Seen."))
    looked, dropped, long = provider.requests[-2].results
    assert (looked.startswith("Denied"), dropped) == (False, "Denied: hub/drop is not among your tools.")
    assert "$CTX/outputs/" in long
    assert (project / "stopped").exists()


async def test_a_subagent_can_be_denied_and_costs_nothing_where_there_is_none(agent, provider, project):
    await agent.run()
    assert "agent" not in provider.last.tool_names
    claude_settings(project, permissions={"deny": ["Task(fixer)"]})
    assert (await agent.result(define(project))).startswith("Denied")
    with pytest.raises(DynctxError, match="no strategy"):
        await agent.run(without=["agents"])


@pytest.mark.parametrize(
    ("fields", "made"),
    [
        ("tools: Bash", ["a", "b"]),
        ("tools: Read, Bash(touch a:*)", ["a"]),
        ("tools: Bash\npermissionMode: plan", []),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", []),
    ],
)
async def test_a_subagent_never_gets_more_than_its_file_gives_it(agent, project, fields, made):
    script = [call("shell", command=f"touch {name}") for name in "ab"]
    assert (await agent.run(define(project, fields), *script)).changed == made


async def test_a_denied_skill_is_not_offered(agent, provider, project):
    write(project / ".claude/skills/deploy/SKILL.md", "---\ndescription: Ships it\n---\nShip.")
    claude_settings(project, permissions={"deny": ["Skill(deploy)"]})
    await agent.run()
    assert ("deploy" in provider.last.text, agent.of_type("notice")) == (False, [])
