"""The command line and the demo, as processes."""

import json
import re
import subprocess
import sys
from typing import get_args

from forked import dynctx
from loopback import Failure, call, say
from support import DYNCTX, cli

from dynctx.cli.run import run
from dynctx.config.settings import Effort, Mode


def test_the_answer_goes_to_stdout_and_progress_to_stderr(provider, project):
    provider.play(Failure(429, "slow", {"retry-after": "0"}), call("shell", command="touch x"), say("No\x1b]0;x\x07."))
    done = dynctx("run", "Make", "x")
    assert (done.returncode, done.stdout) == (0, "No\\x1b]0;x\\x07.\n")
    for expected in ("429: slow. Retry 1", "> shell touch x", "--allow 'touch *' or --mode full", "2 steps"):
        assert expected in done.stderr
    assert done.stderr.count("can't ask") == 1
    assert provider.last.user_text.endswith("Make x")


def test_json_events_end_with_the_result(provider, project):
    provider.play(call("read", path="."), call("read", path="."))
    done = dynctx("run", "--json", "--max-steps", "1", "--without", "outputs", "Look")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [event["type"] for event in events][-4:] == ["response", "tool_call", "tool_result", "result"]
    assert (done.returncode, events[-1]["status"], events[-1]["text"]) == (3, "max_steps", "")
    resumed = dynctx("run", "--json", "--resume", events[-1]["session"], "More")
    assert json.loads(resumed.stdout.splitlines()[-1])["text"] == "Done."


def test_piped_input_becomes_a_file(provider, project):
    provider.play(
        lambda request: call("grep", pattern="^line 5000$", path=re.search(r"\$CTX\S+", request.user_text)[0])
    )
    piped = "".join(f"line {n}\r\n" for n in range(10_000))
    subprocess.run([*DYNCTX, "run", "Why?"], input=piped.encode(), capture_output=True, check=True)
    assert len(provider.last.user_text) < 2000
    assert provider.last.result == "$CTX/inputs/1.txt\n5001:line 5000"
    dynctx("run", input="The prompt itself\n")
    assert provider.last.user_text.endswith("\n\nThe prompt itself")


def test_mistakes_get_a_message_and_leave_no_session(project, home):
    for arguments, words in [
        (["run", "Hi"], "Set ANTHROPIC_API_KEY or OPENAI_API_KEY"),
        (["run"], "Give a PROMPT"),
        (["run", "--without", "outputz", "Hi"], "no strategy 'outputz'"),
        (["run", "--max-steps", "0", "Hi"], "max_steps = 0"),
        (["run", "--continue"], "There are no sessions"),
        (["run", "--model", "openai:x", "--base-url", "http://127.0.0.1:abc", "Hi"], "base_url must be an address"),
        (["run", "--resume", "", "Hi"], "There are no sessions"),
        (["usage"], "There are no sessions"),
    ]:
        done = cli(*arguments)
        assert done.exit_code != 0
        assert words in done.stderr
    assert not list(home.rglob("journal.jsonl"))


def test_help_imports_nothing_heavy():
    code = "import sys, dynctx.cli; print(*{'pydantic', 'rich', 'asyncio'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_flags_offer_what_the_settings_take():
    choices = {option.name: tuple(option.type.choices) for option in run.params if hasattr(option.type, "choices")}
    assert choices == {"effort": get_args(Effort), "mode": get_args(Mode)}


def test_the_demo_fits_one_screen_and_shows_each_idea(project, home):
    done = dynctx("demo")
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert done.stdout.count("script") == 1
    for words in ("looks up an MCP tool", "stay in a file", "gets just the failure back", "(fold)", "dynctx wrap"):
        assert words in done.stdout
    ours, control = map(float, re.findall(r"input tokens +\$([\d.]+)", done.stdout))
    assert ours < control
    assert not list(home.glob("projects/*/sessions"))


def test_the_demos_suite_needs_no_key_stresses_each_strategy_and_ends_with_its_report(project, home):
    done = dynctx("demo", "--suite")
    assert done.returncode == 0, done.stderr
    assert "The model is a script" in done.stdout
    assert done.stdout.endswith(f"The report is {home}/demo/report.html\n")
    static, dynamic = json.loads((home / "demo/summary.json").read_text())["arms"].values()
    assert (static["success"], dynamic["success"], dynamic["never_called"]) == (0.9, 1, [])
    assert dynamic["input_tokens"] < static["input_tokens"]
    acted = {name for name, share in dynamic["by_source"].items() if share["kept_out_tokens"]}
    assert acted >= {"outputs", "mcp", "skills", "terminals", "fold", "history", "explore"}
    assert not list(home.glob("projects/*/sessions"))
    assert not list(project.iterdir())
