"""The `skills` strategy, its control, and `dynctx skills`."""

import json
import re

import pytest
from loopback import call
from support import cli, write

from dynctx import DynctxError
from dynctx.skills.library import find_skills
from dynctx.skills.skill import read_skill


def skill(folder, name, description="Does it.", body="THE-BODY", extra=""):
    return write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n{extra}---\n\n{body}\n")


async def test_bodies_references_and_scripts_are_reached_through_ctx(agent, provider, tmp_path):
    folder = skill(tmp_path / "user/.claude/skills", "deploy", "Ship to production.").parent
    write(folder / "references/hosts.md", "the host list")
    write(folder / "scripts/go.sh", "#!/bin/sh\necho went").chmod(0o755)
    body, found, ran = await agent.results(
        call("read", path="$CTX/skills/deploy/SKILL.md"),
        call("grep", pattern="host list", path="$CTX/skills"),
        call("shell", command="$CTX/skills/deploy/scripts/go.sh"),
        mode="ask",
        allow=["$CTX/skills/*"],
    )
    assert "- deploy: Ship to production." in provider.requests[0].system
    assert "THE-BODY" not in provider.requests[0].system
    assert body.endswith("THE-BODY")
    assert found == "$CTX/skills/deploy/references/hosts.md\n1:the host list"
    assert ran == "Exit code 0.\nwent"
    sources = agent.events[-1].usage.by_source
    assert sources["skills"].kept_out_tokens > 0
    assert not {"read", "grep", "shell"} & set(sources)


def test_every_folder_is_searched_and_the_project_wins(project, tmp_path):
    for where, base in (("project", project), ("home", tmp_path / "user")):
        for folder in ("agents", "claude", "dynctx"):
            skill(base / f".{folder}/skills", f"{where}-{folder}")
        skill(base / ".agents/skills/group", "review", f"From the {where}.")
    found = {each["name"]: each["description"] for each in json.loads(cli("skills", "list", "--json").stdout)}
    assert len([name for name in found if name.startswith(("project-", "home-"))]) == 6
    assert found["review"] == "From the project."


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("---\nname: a\ndescription: Do this: then that\n---\nBody", "Do this: then that"),
        ("\ufeff\r\n---\r\nName: a\r\n\r\nDescription: Fix #12 [now]\r\n--- \r\nBody\r\n", "Fix #12 [now]"),
        ("---\ndescription: >\n  Folded:\n  text\nmetadata:\n  a: 1\n---\nBody", "Folded: text"),
        (
            "---\ndescription: Runs on: to\n  a second line\nallowed-tools: [Read]\n---\nBody",
            "Runs on: to a second line",
        ),
        ("---\nname: a # mine\ndescription: One\n\n  two\nargument-hint: [x] [y]\n---\nBody", "One two"),
        ("---\ndescription:\n  Use when: asked\n---\nBody", "Use when: asked"),
        ('---\ndescription:\xa0"Quick" fixes: now\n---\nBody', '"Quick" fixes: now'),
        ("---\ndescription: 'It''s quoted'\n---\nBody", "It's quoted"),
        ("---\ndescription: `ticks` and *stars*, 日本語 🙂\n---\nBody", "`ticks` and *stars*, 日本語 🙂"),
    ],
)
def test_a_skill_as_people_write_it(tmp_path, text, description):
    loaded = read_skill(write(tmp_path / "a/SKILL.md", text))
    assert (loaded.name, loaded.description, loaded.body) == ("a", description, "Body")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# No front matter", ":1: it must start"),
        ("---\nname: a\n---\n", ":2: the front matter needs a description"),
        ('---\nname: a\ndescription: "unclosed\n---\n', ":3: the front matter is not valid YAML"),
        ("---".encode("utf-16"), ":1: it is not UTF-8"),
        ("---\ndescription: Café\n---\n".encode("cp1252"), ":1: it is not UTF-8 text, at line 2"),
        ("---\nname: [a]\ndescription: A\n---\n", ":2: the name must be text"),
        (f"---\nx: {'[' * 40}{']' * 40}\n---\n", ":2: it is nested more than 32"),
        pytest.param(f"---\nx: {'[' * 100_000}\n---\n", ":2: the front matter is over 20,000", id="long"),
    ],
)
def test_one_that_cannot_load_is_reported_with_file_and_line(tmp_path, text, words):
    with pytest.raises(DynctxError, match=f"SKILL.md{words}"):
        read_skill(write(tmp_path / "a/SKILL.md", text))


def test_aliases_are_never_expanded(tmp_path):
    lists = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20))
    extra = f"a0: &a0 x\n{lists}disable-model-invocation: *a19\nmetadata: *a19\n"
    assert list(read_skill(skill(tmp_path, "a", extra=extra)).warnings()) == ["metadata should map keys to text"]


@pytest.mark.parametrize(
    ("name", "fields", "warned"),
    [
        ("a/SKILL.md", "name: a\ncompatibility: Needs: git\nmetadata:\n  v: 1.0\nallowed-tools: Bash(git:*) Read", []),
        ("cafe\u0301/SKILL.md", "name: café", []),
        ("a/skill.md", "name: a", ["named SKILL.md"]),
        ("a/SKILL.md", "license: MIT", ["have a name"]),
        ("a/SKILL.md", "name: a\ncompatibility: >\n" + "  word\n" * 101, ["1 to 500"]),
        ("a/SKILL.md", "name: a\nmetadata:\n  v: [1]\nallowed-tools: [Read]", ["metadata", "allowed-tools"]),
    ],
    ids=range(6),
)
def test_departures_from_the_standard_are_warned_of(tmp_path, name, fields, warned):
    loaded = read_skill(write(tmp_path / name, f"---\ndescription: A.\n{fields}\n---\nBody"))
    assert all(words in warning for words, warning in zip(warned, loaded.warnings(), strict=True))


def test_a_misnamed_folder_and_a_folder_for_a_file_are_reported(project):
    skill(project / ".agents/Skills", "a")
    (project / ".claude/skills/b/SKILL.md").mkdir(parents=True)
    misnamed, folder = find_skills(project).problems
    assert "Rename it to skills" in misnamed
    assert "is a folder" in folder


async def test_a_bad_skill_costs_only_itself_and_links_reach_no_further(agent, provider, project, tmp_path):
    folder = project / ".agents/skills"
    write(folder / "bad/skill.md", "nothing")
    write(folder / "odd/SKILL.md", "---\nname: ../../odd\ndescription: Odd.\n---\n")
    (skill(folder, "good").parent / "key").symlink_to(write(tmp_path / "private", "PRIVATE"))
    (folder / "outside").symlink_to(skill(tmp_path / "elsewhere", "outside").parent)
    assert "Denied" in await agent.result(call("read", path="$CTX/skills/good/key"), mode="ask")
    bad, outside, _ = (notice.text for notice in agent.of_type("notice"))
    assert "bad/skill.md:1:" in bad
    assert "leads outside the project" in outside
    assert len(re.findall(r"^- (good|\S*odd\S*):", provider.last.system, re.MULTILINE)) == 2
    assert not (agent.folder.context.parent / "odd").exists()


async def test_a_large_catalogue_keeps_its_budget_and_the_rest_is_greppable(agent, provider, project):
    for n in range(400):
        skill(project / ".agents/skills", f"task-{n:03}", f"Handles case number {n} of the work. " * 3)
    skill(project / ".agents/skills", "a-manual", extra="disable-model-invocation: true # risky\n")
    found = await agent.result(call("grep", pattern="number 399", path="$CTX/skills/index.md"))
    assert len(provider.last.system) < 5000
    assert "more are in $CTX/skills/index.md" in provider.last.system
    assert "a-manual" not in provider.last.system
    assert "task-399: Handles" in found


async def test_the_control_puts_bodies_in_the_prompt(agent, provider, project):
    skill(project / ".agents/skills", "deploy")
    result = await agent.run(without="skills")
    assert "(in .agents/skills/deploy)\nDoes it.\n\nTHE-BODY" in provider.last.system
    assert "$CTX/skills" not in provider.last.system
    assert result.usage.by_source["skills"].input_tokens > 500


def test_new_and_check(project):
    assert cli("skills", "check", "--strict").stdout == "3 loaded, 0 not loaded, 0 warnings.\n"
    assert cli("skills", "new", "../Bad Name").exit_code == 1
    cli("skills", "new", "release", "--description", 'Cut it: "now"')
    assert 'Cut it: "now"' in cli("skills").stdout
    assert "already exists" in cli("skills", "new", "release").stderr
    assert cli("skills", "check", "--strict", ".agents/skills/release").exit_code == 0
    skill(project / ".agents/skills", "Loud_Name", body="See [this](missing.md).")
    checked = cli("skills", "check")
    assert (checked.exit_code, checked.stdout.count("warning:")) == (0, 2)
    write(project / ".agents/skills/bad/SKILL.md", "")
    assert cli("skills", "check").exit_code == 1


async def test_the_bundled_script_counts_failures(agent):
    flaky = "sh -c 'echo >> runs; [ $(wc -l < runs) != 3 ]'"
    result = await agent.result(call("shell", command=f"bash $CTX/skills/flaky-tests/scripts/repeat.sh 5 {flaky}"))
    assert result.startswith("Exit code 1.\n1 of 5 runs failed.")


async def test_the_copy_leads_to_the_original(agent, project):
    skill(project / ".agents/skills", "deploy")
    write(project / ".agents/skills/shared/ref.md", "")
    edited, sibling = await agent.results(
        call("edit", path="$CTX/skills/deploy/SKILL.md", old="THE-BODY", new="x"),
        call("read", path="$CTX/skills/deploy/../shared/ref.md"),
    )
    assert edited.endswith("Change the original: .agents/skills/deploy/SKILL.md")
    assert sibling.endswith("It is .agents/skills/shared/ref.md")
