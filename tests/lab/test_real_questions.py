"""Arms that are other agents or other files, tasks graded by a commit's tests, and what a report leads with."""

import json
import sys

import pytest
from loopback import Failure, call, say
from support import cli, git, write
from test_lab import Lab
from test_tasks import commit

from dynctx.lab.ab.other_agent import can_hide_answers

AGENT = f"""#!{sys.executable} -IS
import json, os, pathlib, sys, urllib.request
messages = [{{"role": "user", "content": [{{"type": "text", "text": sys.argv[1]}}]}}]
tools = [{{"name": "a"}}]
for step in range(int(sys.argv[2])):
    messages[-1]["content"][-1]["cache_control"] = {{"type": "ephemeral"}}
    body = json.dumps({{"model": "claude-sonnet-4-5", "max_tokens": 9, "tools": tools, "messages": messages}})
    headers = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body.encode(), headers)
    urllib.request.urlopen(request).read()
    del messages[-1]["content"][-1]["cache_control"]
    name = f"c{{os.environ['PWD'].split('/')[-2]}}{{step}}"
    use = dict(type="tool_use", id=name, name="a", input=dict())
    result = dict(type="tool_result", tool_use_id=name, content="ab " * 3000)
    messages += [dict(role="assistant", content=[use]), dict(role="user", content=[result])]
pathlib.Path("made").write_text(sys.argv[1])
print("It is in a.py.", *(os.path.getsize(path) for path in sys.argv[3:]))
"""


@pytest.fixture
def lab(project, provider):
    write(project / "agent", AGENT).chmod(0o755)
    return Lab(project, provider)


def test_another_agent_is_metered_with_and_without_folding(lab, provider):
    prompt = "Say $(touch x) 'it' {prompt}"
    lab.tasks({"prompt": prompt, "check": "grep -qF '$(touch x)' made && test ! -e x", "gold_files": ["a.py"]})
    command = f'command="./agent {{prompt}} 30 {lab.project}/tasks.jsonl"'
    done = lab.ab("--arm", f"plain {command}", "--arm", f"folded {command} with=fold")
    plain, folded = lab.summary["arms"].values()
    assert (done.exit_code, plain["success"], folded["success"], plain["steps"]) == (0, 1, 1, 30)
    assert plain["input_tokens"] + folded["input_tokens"] == provider.billed()["input_tokens"]
    assert (folded["cost"] < 0.8 * plain["cost"], plain["file_recall"]) == (True, None)
    assert provider.requests[0].user_text == prompt
    page = (lab.out / "report.html").read_text()
    assert ("It is in a.py. 0" in page) == can_hide_answers()
    assert page.index("Beside plain, folded cost") < page.index("% less, took") < page.index("too few to be sure")
    assert not any(title in page for title in ("Tool use", "What was read", "Set aside"))


@pytest.mark.parametrize(
    ("steps", "second", "verdict"),
    [
        (0, None, "void. Its command got no answer through the gateway"),
        (2, Failure(529, "Overloaded"), "void. The provider failed"),
        (2, say("Two and", cut_after="Two", cut_by="hang"), "void. Its time ran out while it waited"),
        (2, Failure(400, "prompt is too long: 9 tokens > 8 maximum"), "not solved"),
    ],
)
def test_a_commands_run_is_void_only_if_it_says_nothing_of_the_agent(lab, provider, steps, second, verdict):
    lab.tasks({"check": "test -e made", "timeout": 3})
    provider.play(say("One."), second)
    assert verdict in lab.ab("--arm", f'theirs command="./agent {{prompt}} {steps}"').output


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("command=./agent", "needs {prompt}"),
        ('command="nowhere {prompt}"', "no program nowhere"),
        ('command="./agent {prompt}" read_lines=9', "can't go with a command"),
        ("instruction_file=nowhere.md", "is no file"),
        ("skills=agent", "is no folder"),
    ],
)
def test_a_wrong_arm_is_named(lab, arm, message):
    lab.tasks({})
    assert message in lab.ab("--arm", f"theirs {arm}").output


def test_an_arm_has_its_own_instructions_and_skills(lab, provider, project):
    skill = "---\nname: {0}\ndescription: About {0}.\n---\nSteps.".format
    write(project / "repo/claude.md", "The old rule.")
    write(project / "shared/skills/older/SKILL.md", skill("older"))
    (project / "repo/.claude").symlink_to(project / "shared")
    write(project / "repo/.agents/skills/oldest/SKILL.md", skill("oldest"))
    write(project / "new.md", "The new rule.")
    write(project / "linked/SKILL.md", skill("newer"))
    (project / "skills").mkdir()
    (project / "skills/newer").symlink_to(project / "linked")
    lab.tasks({})
    arms = ["dynamic", "new instruction_file=new.md skills=skills", "bare instruction_file=none skills=none"]
    flags = [word for arm in arms for word in ("--arm", arm)]
    assert lab.ab("-j", "1", *flags).exit_code == 0
    marks = ("old rule", "About oldest", "new rule", "About newer")
    assert [[request.text.count(mark) for mark in marks] for request in provider.requests] == [
        [1, 1, 0, 0],
        [0, 0, 1, 1],
        [0, 0, 0, 0],
    ]
    assert (project / "shared/skills/older/SKILL.md").exists()
    write(project / "skills/newer/SKILL.md", skill("changed"))
    assert "has changed since" in lab.ab(*flags).output


def test_mining_keeps_what_fails_before_and_passes_after_and_hides_the_tests(project, provider, monkeypatch):
    monkeypatch.setenv("DYNCTX_SANDBOX", "true")
    git("init")
    commit(project, "Start", {"calc.py": "A = 1\n", "tests/test_a.sh": "grep -q A calc.py\n"})
    fix = commit(
        project, "Add the constant for b", {"calc.py": "A = 1\nB = 2\n", "tests/test b.py": "from calc import B"}
    )
    commit(project, "Only tidy the code up", {"calc.py": "A = 1\nB = 2  # Two.\n", "tests/test_c.py": "import calc"})
    commit(project, "Add a broken test too", {"calc.py": "A = 1\nB = 3\n", "tests/test_d.py": "1 / 0"})
    commit(project, "Change code with no test", {"calc.py": "A = 2\nB = 3\n"})
    mined = cli("tasks", "mine", "--check", f"PYTHONPATH=. {sys.executable} {{tests}}", "-o", "tasks.jsonl")
    assert [reason in mined.output for reason in ("fails after", "passes before", "Mined 1 task.")] == [True] * 3
    assert json.loads((project / "tasks.jsonl").read_text())["tests_from"] == fix
    assert "Kept 1 of 1" in cli("tasks", "screen", "tasks.jsonl").output

    look = call("shell", command=f"ls tests {project}/tests; git log --all --oneline; echo > 'tests/test b.py'")
    provider.play(look, say("Done."), call("shell", command="echo 'B = 5' >> calc.py"), say("Done."))
    cli("ab", "tasks.jsonl", "--out", "out", "-m", "anthropic:claude-sonnet-5-5", "--repeats", "1", "-j", "1")
    seen = provider.requests[1].result
    assert ("test_a.sh" in seen, "test b" in seen, "tidy" in seen) == (True, False, False)
    assert [arm["success"] for arm in json.loads((project / "out/summary.json").read_text())["arms"].values()] == [0, 1]


def test_what_a_guess_solves_is_screened_out_or_shown_as_the_floor(lab, project):
    for number in range(12):
        write(project / f"repo/part{number}.py", f"x = {'1' * (200 - number)}\n")
    write(project / "repo/billing.py", "x = 1\n")
    golds = ["part0.py", "part9.py", "part9.py", "part9.py", "part11.py"]
    lab.tasks(*({"gold_files": [gold]} for gold in golds), {"check": "true"})
    broken = [{"id": "a", "check": "nonesuch"}, {"id": "b", "setup": "false", "check": "false"}]
    write(project / "broken.jsonl", "\n".join(json.dumps(row | {"repo": "repo", "prompt": "Go."}) for row in broken))
    assert cli("tasks", "screen", "broken.jsonl").output.count("rejected: it can't be run") == 2
    reasons = json.loads(cli("tasks", "screen", "tasks.jsonl", "--json").stdout)
    assert [reason and reason.split(" solves")[0] for reason in reasons.values()] == [
        "a guess that names the largest files",
        *["a guess that names the other tasks' usual answers"] * 3,
        None,
        "its check passes with nothing done",
    ]
    lab.model(lambda _: [say("It is part9.py.")])
    done = lab.ab("--arm", "dynamic")
    assert lab.summary["floor"] == {"guess": "the other tasks' usual answers", "success": 0.5}
    assert "(a guess)" in done.output
    assert "The arm dynamic solved 3 runs without calling any tool." in lab.summary["warnings"]
