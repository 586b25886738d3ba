"""What the model is told: the prompt, the tools and the project's instructions."""

import json

import pytest
from loopback import call
from support import write


async def test_the_prompt_and_tools(agent, provider, snapshot):
    await agent.run()
    tools = [json.dumps(tool) for tool in provider.last.body["tools"]]
    assert "\n\n".join([provider.last.system, *tools]) == snapshot


async def test_the_prompt_is_the_same_in_every_project_and_mode(agent, provider, project):
    await agent.run()
    agent.project = write(project / "other/AGENTS.md", "Other rules.").parent
    await agent.run(mode="read-only")
    first, second = (request.body for request in provider.requests)
    assert (first["system"], first["tools"]) == (second["system"], second["tools"])
    assert "Read-only mode" in provider.last.user_text


async def test_instructions_come_from_the_user_and_the_repository_down(agent, provider, project, home):
    (project / ".git").mkdir()
    write(home / "AGENTS.md", "RULE-user")
    write(project / "AGENTS.md", "\ufeffRULE-top\r\n\r\n")
    write(project / "CLAUDE.md", "@AGENTS.md\n@docs/more.md\n")
    write(project / "docs/more.md", "RULE-imported")
    write(project / "app/agents.md", "RULE-app")
    (project / "app/CLAUDE.md").symlink_to("agents.md")
    write(project / "app/deep/AGENTS.md", "RULE-deep")
    agent.project = project / "app"
    await agent.run()
    rules = [word.removesuffix("</note>") for word in provider.last.user_text.split() if "RULE" in word]
    assert rules == ["RULE-user", "RULE-top", "RULE-imported", "RULE-app"]


@pytest.mark.parametrize(
    "touch",
    [
        call("read", path="a/b/x.py"),
        call("write", path="a/b/new.py", content=""),
        call("shell", command="cd a/b"),
        call("shell", command="wc a/b/x.py"),
        call("grep", path="a/b"),
    ],
)
async def test_nested_instructions_come_once_when_the_folder_is_reached(agent, provider, project, touch):
    write(project / "a/CLAUDE.md", "RULE-a")
    write(project / "a/b/x.py", "")
    write(project / "c/AGENTS.md", "RULE-c")
    await agent.run(touch, call("read", path="a/b/x.py"))
    await agent.run(call("read", path="a"), resume=True)
    assert "RULE" not in provider.requests[0].user_text
    assert "Instructions from a/CLAUDE.md, for work under a/:\n\nRULE-a" in provider.requests[1].user_text
    assert provider.last.user_text.count("RULE") == 1


async def test_instructions_that_cannot_be_loaded_whole_are_reported(agent, provider, project, tmp_path):
    (project / "AGENTS.md").symlink_to(write(tmp_path / "private.txt", "PRIVATE"))
    write(project / "CLAUDE.md", "wide".encode("utf-16"))
    write(project / "big/AGENTS.md", "rule\n" * 20_000)
    await agent.run(call("read", path="big"))
    outside, wide = (notice.text for notice in agent.of_type("notice"))
    assert "leads outside the project" in outside
    assert "UTF-16" in wide
    assert "PRIVATE" not in provider.last.user_text
    assert "Read big/AGENTS.md for the rest" in provider.last.user_text


async def test_an_import_does_not_get_round_a_deny_rule(agent, provider, project):
    write(project / "AGENTS.md", "@.env")
    write(project / ".env", "PRIVATE")
    await agent.run(deny=["read(.env)"])
    assert "PRIVATE" not in provider.last.user_text
