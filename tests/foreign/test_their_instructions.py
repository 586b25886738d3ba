"""The other tools' instruction files, each loaded when it applies and no sooner."""

from pathlib import Path

import pytest
from loopback import call
from support import cli, write


@pytest.mark.parametrize(
    "name",
    [
        ".claude/CLAUDE.md",
        "CLAUDE.local.md",
        "~/.claude/CLAUDE.md",
        "~/.claude/rules/mine.md",
        ".claude/rules/deep/style.md",
        ".cursorrules",
        "~/.codex/AGENTS.md",
        "AGENTS.override.md",
    ],
)
async def test_each_always_on_file_is_sent_once_unless_turned_off(agent, provider, project, name):
    write(project / Path(name).expanduser(), "\ufeffUse tabs.\r\n")
    await agent.run(call("read", path="."))
    await agent.run(resume=True)
    assert provider.last.text.count("Use tabs.") == 1
    await agent.run(other_tools=False)
    assert "Use tabs." not in provider.last.text


async def test_imports_in_a_sentence_but_not_in_code_or_out_of_the_project(agent, provider, project):
    write(project / "CLAUDE.md", "See @docs/a.md, not `@docs/b.md` or @someone.\n```\n@docs/b.md\n```\n@~/private.md")
    write(project / "docs/a.md", "Alpha.")
    write(project / "docs/b.md", "Beta.")
    write(Path.home() / "private.md", "Private.")
    await agent.run()
    assert [word in provider.last.text for word in ("Alpha.", "Beta.", "Private.")] == [True, False, False]
    assert "leads outside the project" in agent.of_type("notice")[0].text
    assert "private.md to the model" in cli("trust").output
    await agent.run()
    assert "Private." in provider.last.text


async def test_scoped_rules_wait_for_a_matching_file_and_described_ones_are_a_line(agent, provider, project):
    write(project / ".claude/rules/api.md", '---\npaths:\n  - "src/api/**/*.{ts,tsx}"\n---\nValidate input.')
    write(project / ".cursor/rules/py.mdc", "---\ndescription:\nglobs: *.py, *.pyi\nalwaysApply: false\n---\nAnnotate.")
    write(project / ".cursor/rules/db.mdc", "---\ndescription: Migrations: how to\n---\nNever drop.")
    write(project / ".cursor/rules/all.mdc", "---\nglobs: *.go\nalwaysApply: true\n---\nBe brief.")
    write(project / "src/api/v1/user.ts", "let a")
    await agent.run(call("read", targets=["src/api/v1/user.ts"]), call("write", path="new/b.py", content="b = 1"))
    rules = ("Be brief.", "Validate input.", "Annotate.", "Never drop.")
    sent = [[rule for rule in rules if rule in request.text] for request in provider.requests]
    assert sent == [list(rules[:1]), list(rules[:2]), list(rules[:3])]
    assert "- .cursor/rules/db.mdc: Migrations: how to" in provider.requests[0].text
    assert "alwaysApply" not in provider.last.text


async def test_one_text_under_several_names_is_sent_once(agent, provider, project):
    for name in ("AGENTS.md", ".cursorrules", "~/.claude/CLAUDE.md"):
        write(project / Path(name).expanduser(), "Use tabs.")
    await agent.run()
    assert provider.last.text.count("Use tabs.") == 1
