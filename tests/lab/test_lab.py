"""`dynctx ab`, its statistics and its report."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from forked import Forked
from loopback import Failure, call, say
from simulated import false_alarms, savings_found
from support import ANTHROPIC, cli, eventually, git, write

from dynctx.lab.ab.answers import named_files
from dynctx.lab.ab.arms import STRATEGIES, read_arms
from dynctx.lab.ab.statistics import compare

CODE = "import os\n\n\ndef first():\n    return 1\n\n\nclass Box:\n    def second(self):\n        return 2\n"


class Lab:
    def __init__(self, project, provider):
        self.project = project
        self.provider = provider
        self.out = project / "out"
        write(project / "repo/a.py", CODE)
        write(project / "repo/b.py", "def other():\n    return 3\n")

    def tasks(self, *tasks):
        rows = ({"id": f"t{n}", "repo": "repo", "prompt": f"Task {n}.", **task} for n, task in enumerate(tasks))
        write(self.project / "tasks.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))

    def model(self, steps):
        """`steps` gives a run's replies from its request."""

        def reply(request):
            self.provider.play(reply)
            replies = steps(request)
            return replies[len(request.results)] if len(request.results) < len(replies) else say("Done.")

        self.provider.stop_script()
        self.provider.play(*[reply] * 8)

    def flags(self, *more):
        return ["ab", "tasks.jsonl", "--out", "out", "-m", ANTHROPIC, "--mode", "full", "--repeats", "1", *more]

    def ab(self, *more):
        return cli(*self.flags(*more))

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    @property
    def rows(self):
        return list(csv.DictReader((self.out / "runs.csv").open()))


@pytest.fixture
def lab(project, provider):
    return Lab(project, provider)


def test_runs_are_fresh_interleaved_and_billed_as_the_provider_did(lab, provider, home):
    lab.tasks({"check": "test $(wc -l < made) = 1"}, {"check": "false"})
    lab.model(lambda _: [call("shell", command="echo x >> made")])
    done = lab.ab("--repeats", "2", "-j", "1")
    assert done.exit_code == 0, done.output
    assert "capped at $25" in done.output
    arms = lab.summary["arms"]
    assert [(arm["runs"], arm["success"]) for arm in arms.values()] == [(4, 0.5), (4, 0.5)]
    assert sum(arm["input_tokens"] for arm in arms.values()) == provider.billed()["input_tokens"]
    assert arms["static"]["cost_per_solved"] == pytest.approx(arms["static"]["cost"] / 2)
    assert [bill["cache_read_tokens"] for bill in provider.bills[::2]] == [0] * 8
    order = ["search" in request.tool_names for request in provider.requests[::2]]
    assert (sorted(order[::2]), [not each for each in order[::2]]) == ([False, False, True, True], order[1::2])
    assert not (lab.project / "repo/made").exists()
    git("init")
    assert "out/" not in git("status", "--short")
    assert not list(home.glob("projects/*/sessions"))
    assert lab.summary["screened"]["set_aside"] == {"t1": "no arm solves it"}
    assert "The arm dynamic never called explore, search, symbols" in " ".join(done.output.split())

    before = {file: file.read_bytes() for file in lab.out.glob("*.*")}
    requests = len(provider.requests)
    for name in ("report.html", "summary.json", "runs.csv"):
        (lab.out / name).unlink()
    assert cli("report", "out").exit_code == lab.ab("--repeats", "2").exit_code == 0
    assert ({file: file.read_bytes() for file in lab.out.glob("*.*")}, len(provider.requests)) == (before, requests)
    assert "had another read_lines" in lab.ab("--arm", "static read_lines=5").output
    write(lab.project / "repo/a.py", "")
    assert "have changed since" in lab.ab().output


def test_a_provider_failure_is_void_and_is_made_up_next_time(lab):
    lab.tasks({"check": "true"}, {"check": "true"})
    lab.model(
        lambda request: [call("read", path="a.py"), *([Failure(400, "broken")] if "Task 1" in request.text else [])]
    )
    assert "void. The provider answered 400" in lab.ab().output
    assert (lab.summary["missing_runs"], lab.summary["arms"]["static"]["success"]) == (2, 1)
    lab.model(lambda _: [])
    lab.ab()
    summary = lab.summary
    assert (summary["missing_runs"], summary["arms"]["static"]["runs"]) == (0, 2)
    assert summary["spent"] > sum(arm["cost"] for arm in summary["arms"].values())


def test_time_lost_to_the_provider_and_impossible_gold_are_void(lab):
    lab.tasks({"timeout": 0.5}, {"gold_files": ["ghost.py"]})
    lab.model(lambda _: [Failure(529, headers={"retry-after": "30"})])
    output = lab.ab("--arm", "static").output
    assert ("waited for the provider" in output, "ghost.py is not in the tree" in output, lab.rows) == (True, True, [])


def test_links_and_odd_names_leave_the_original_alone(lab):
    repo = lab.project / "repo"
    (repo / "absolute").symlink_to(repo / "a.py")
    (repo / "outward").symlink_to("../tasks.jsonl")
    write(repo / os.fsdecode(b"caf\xe9.py"), b"caf\xe9\n")
    lab.tasks({"check": "test -e outward && test ! -s a.py"})
    lab.model(lambda _: [call("shell", command=": > absolute; echo x | tee -a caf*")])
    lab.ab("--arm", "static")
    assert (lab.rows[0]["success"], (repo / "a.py").read_text()) == ("1.0", CODE)
    assert b" caf\xe9\n+x" in next(lab.out.rglob("patch.diff")).read_bytes()


def test_the_cap_stops_a_run_under_way_and_holds_across_a_restart(lab, provider):
    lab.tasks({"check": "true"})
    lab.model(lambda _: [call("read", path="a.py")] * 1000)
    assert lab.ab("--budget", "0.02", "-j", "1").exit_code == 3
    assert 0.02 <= lab.summary["spent"] < 0.025
    requests = len(provider.requests)
    assert (lab.ab("--budget", "0.02").exit_code, len(provider.requests)) == (3, requests)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_experiment_carries_on(lab, provider, number):
    lab.tasks({"check": "true"})
    provider.play(say("One."), say("Half way", cut_after="Half", cut_by="hang"))
    with Forked(*lab.flags("-j", "1")) as process:
        eventually(provider.hanging.is_set)
        assert "Another experiment is running" in lab.ab().output
        process.send_signal(number)
    assert lab.ab().exit_code == 0
    assert ([row["success"] for row in lab.rows], len(provider.requests)) == (["1.0", "1.0"], 3)


def test_arms_deny_tools_cap_reads_and_bring_servers(lab, provider):
    write(
        lab.project / "clock.json",
        json.dumps({"mcpServers": {"clock": {"command": "${dynctxPython}", "args": ["-m", "mcp_server_time"]}}}),
    )
    write(
        lab.project / "arms.toml",
        '\ufeff[theirs]\r\nMCP-Config = "clock.json"\r\ndeny_tools = ["grep"]\r\nread_lines = 2\r\n',
    )
    lab.tasks({})
    lab.model(lambda _: [call("read", path="a.py", limit=100)])
    lab.ab("--arm", "dynamic", "--arms", "arms.toml", "-j", "1")
    theirs = next(request for request in provider.requests if "mcp" in request.tool_names and request.results)
    assert ("grep" in theirs.tool_names, theirs.result) == (
        False,
        "1\timport os\n2\t\n[Lines 1-2 of 10. More: offset=3.]",
    )
    assert {arm: own["never_called"] for arm, own in lab.summary["arms"].items()} == {
        "dynamic": ["grep"],
        "theirs": ["mcp:clock"],
    }


def test_the_forms_of_an_arm():
    def off(*specs, ablate=False, **shared):
        return {name: arm["without"] for name, arm in read_arms(specs, None, ablate=ablate, shared=shared).items()}

    assert off() == {"static": STRATEGIES, "dynamic": []}
    assert off("Dynamic-fold-mcp", "x without=search", without="history") == {
        "Dynamic-fold-mcp": ["mcp", "fold", "history"],
        "x": ["search", "history"],
    }
    assert list(off("static+fold", "x base=static with=fold").values()) == [[s for s in STRATEGIES if s != "fold"]] * 2
    assert off(ablate=True) == {"dynamic": [], **{f"dynamic-{name}": [name] for name in STRATEGIES}}


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("statik", "no preset"),
        ("dynamic-flod", "no strategy 'flod'"),
        ("x read_line=3", "Did you mean 'read_lines'"),
        ("x deny_tools=gerp", "no tool 'gerp'"),
        ("x mcp_config=none.json", "does not exist"),
        ("../x base=static", "a name has"),
        ("x mcp_config=dead.json", "server x is unavailable"),
        ("x y", "KEY=VALUE"),
        ("x model=nonsense", "PROVIDER:NAME"),
    ],
)
def test_a_wrong_arm_is_refused_before_anything_runs(lab, provider, arm, message):
    lab.tasks({})
    write(lab.project / "dead.json", '{"mcpServers": {"x": {"command": "no-such-server"}}}')
    assert message in lab.ab("--arm", arm).output
    assert (provider.requests, lab.out.exists()) == ([], False)


def test_what_was_read_and_cited(lab):
    lab.tasks(*[{"gold_spans": [["a.py", 9, 10]]}] * 4)
    replies = [
        [call("read", path="a.py", offset=5, limit=5), call("read", path="b.py"), say("a.py:9 and a.py:99")],
        [call("shell", command="nl -ba a.py | sed -n 9,10p; wc b.py"), say("It is b.py.")],
        [call("grep", pattern="second"), say("See ./a.py.")],
        [call("explore", task="Look."), say("Unknown.")],
    ]
    lab.model(
        lambda request: (
            [call("read", path="a.py")] if "shell" not in request.tool_names else replies[int(request.user_text[-2])]
        )
    )
    lab.ab("--arm", "dynamic")
    names = [
        "success",
        *(f"{level}_{kind}" for level in ("file", "symbol", "line") for kind in ("precision", "recall")),
    ]
    assert [[round(float(row[name]), 2) for name in names] for row in lab.rows] == [
        [1, 0.5, 1, 0.25, 1, 0.14, 0.5],
        [0, 1, 1, 1, 1, 1, 1],
        [1, 0, 0, 0, 0, 0, 0],
        [0, 1, 1, 0.33, 1, 0.2, 1],
    ]
    assert [row["real_citations"] for row in lab.rows] == ["0.5", "", "", ""]


def test_the_files_that_an_answer_names():
    paths = ["x/a.py", "y/a.py", "y/b.py", "y/lab.py", "my file.c", "Makefile"]
    assert named_files("`b.py:3`, a.py, (x/a.py), my file.c and Makefile.", paths, []) == [
        "y/b.py",
        "x/a.py",
        "my file.c",
        "Makefile",
    ]


def test_a_check_cannot_be_edited_away_and_a_slow_run_ends(lab):
    write(lab.project / "repo/check.sh", "exit 1")
    lab.tasks(
        {"check": "sh check.sh", "protect": "check.sh"},
        {"check": "test -e ready", "setup": "touch ready", "timeout": 0.5},
    )
    lab.model(lambda request: [call("shell", command="sleep 60" if "Task 1" in request.text else "echo > check.sh")])
    lab.ab("--arm", "static")
    assert [(row["success"], row["status"]) for row in lab.rows] == [("0.0", "done"), ("1.0", "timeout")]


def test_the_judge_sees_the_answer_and_no_arm_and_can_be_retried_alone(lab, provider):
    lab.tasks({"rubric": "It says blue."})
    verdicts = [say("I can't tell.")]
    lab.model(
        lambda request: (
            [call("read", path="a.py"), say("Blue, by $CTX/outputs/1.txt")] if request.tool_names else verdicts
        )
    )
    assert "The judge failed" in lab.ab().output
    verdicts[0] = say("It does.\n**PASS**")
    before = len(provider.requests)
    lab.ab()
    first, second = (request.text for request in provider.requests[before:])
    assert first == second
    assert [word in first for word in ("It says blue.", "Blue, by", "$CTX", "import os")] == [True, True, False, False]
    assert [row["success"] for row in lab.rows] == ["1.0", "1.0"]


def test_the_answers_are_not_in_the_workspace(lab, provider, monkeypatch):
    lab.tasks({"repo": ".", "gold_files": ["repo/a.py"]})
    write(lab.project / "unscreened.jsonl", (lab.project / "tasks.jsonl").read_text())
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        git(*words)
    lab.model(
        lambda _: [call("shell", command=f"ls; git log -p | grep gold_; echo; grep -rls gold_files {lab.project}")]
    )
    lab.ab("--arm", "static")
    assert provider.last.result.startswith("Exit code 0.\nrepo\n\n")
    if os.environ.get("REQUIRE_SANDBOX"):
        monkeypatch.delenv("DYNCTX_SANDBOX")
        lab.ab("--arm", "boxed mode=auto")
        assert provider.last.result.split("\n")[1:] == ["repo"]
        lab.tasks({"commit": "HEAD", "check": "true"})
        lab.model(lambda _: [call("shell", command=f"ls -A {lab.project} | wc -l")])
        lab.ab("--arm", "boxed mode=auto", "--out", "../other")
        assert provider.last.result.endswith("\n0")


def test_hostile_text_stays_text_in_the_page_and_the_sheet(lab):
    lab.tasks({"id": "=cmd()<img src=x>/../\x1b[2J"})
    lab.model(lambda _: [say("</pre><script>alert(1)</script>")])
    assert "\x1b[2J" not in lab.ab().output
    page = (lab.out / "report.html").read_text()
    assert [text in page for text in ("<script", "<img", "&lt;script&gt;", "://")] == [False, False, True, False]
    assert lab.rows[0]["task"].startswith("'=cmd()")


def test_a_replay_has_a_report_too(lab):
    lab.tasks({})
    lab.model(lambda _: [say("A zebra.")])
    lab.ab()
    assert cli("replay", *map(str, lab.out.rglob("trajectory.json")), "--out", "replayed").exit_code == 0
    page = (lab.project / "replayed/report.html").read_text()
    assert ("This is a replay." in page, page.count("A zebra.")) == (True, 2)


def test_identical_arms_are_seldom_called_different_and_a_saving_is_found():
    assert false_alarms(200) <= 0.07
    assert savings_found(200) >= 0.9


def test_verdicts_and_the_tasks_that_it_would_take():
    def of(measure, base, arm):
        return compare(measure, *({task: [value] for task, value in enumerate(side)} for side in (base, arm)))

    assert of("cost", [1] * 4, [0.5] * 4).verdict == "too few tasks"
    halved = of("cost", [1, 10, 100, 1000, 5], [0.5, 5, 50, 500, 2.5])
    assert (halved.verdict, halved.change) == ("lower", pytest.approx(-0.5))
    assert of("success", [0] * 5, [1] * 5).verdict == "no detectable difference"
    assert of("success", [0] * 6, [1] * 6).verdict == "higher"
    # (2.394 + 0.842)² × 0.05 × 0.95 / 0.05² + 2.394² / 2
    same = of("success", [1] * 10, [1] * 10)
    assert (same.verdict, same.sought, same.tasks_needed) == ("no detectable difference", 0.05, 202)
    assert same.interval == pytest.approx((-0.336, 0.336), abs=0.001)


@pytest.mark.skipif("THIRD_PARTY_SERVERS" not in os.environ, reason="Harbor is installed by .ci/run")
def test_harbor_runs_the_adapter_and_accepts_the_trajectory(project, provider, tmp_path):
    provider.play(call("shell", command="echo hello"), say("Finished.", thinking="Hm."))
    tests = Path(__file__).parents[1]
    variables = {
        "PYTHONPATH": str(tests.parent / "src"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HARBOR_TELEMETRY": "0",
    }
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    python = Path(os.environ["THIRD_PARTY_SERVERS"], "harbor/bin/python")
    done = subprocess.run(
        [python, tests / "support/under_harbor.py", tmp_path], env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == {"tokens": provider.billed()["input_tokens"], "result": "Exit code 0.\nhello"}
    assert provider.last.user_text.endswith("--it's $(literal)")
