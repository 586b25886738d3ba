"""`dynctx replay`: each format, the arms, look-backs and bad files."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from loopback import call
from support import cli, write

PRICES = ("--prices", "3,15,0.3,3.75")


def steps(count=40, needs=None):
    """(thought, command, output). The last command uses `needs`, one of very many names in the first output."""
    first = ("Look.", "ls", "".join(f"item_{n}_name\n" for n in range(600)))
    rest = [("Go on.", f"make target{n % 2}", "an ordinary line of output\n" * 150) for n in range(count - 2)]
    return [first, *rest, ("Finish.", f"touch {needs or 'done'}", "")]


def mini(run):
    messages = [{"role": "system", "content": "You fix bugs. " * 400}, {"role": "user", "content": "Fix it."}]
    for thought, command, output in run:
        messages += [
            {"role": "assistant", "content": f"{thought}\n\n```bash\n{command}\n```"},
            {"role": "user", "content": output},
        ]
    return json.dumps({"messages": messages, "info": {}}, indent=1)


def atif(run):
    entries = [{"source": "system", "message": "You fix bugs. " * 400}, {"source": "user", "message": "Fix it."}]
    for n, (thought, command, output) in enumerate(run):
        calls = [{"tool_call_id": f"c{n}", "function_name": "shell", "arguments": {"command": command}}]
        results = [{"source_call_id": f"c{n}", "content": [{"type": "text", "text": output}] if output else None}]
        entries.append(
            {"source": "agent", "message": thought, "tool_calls": calls, "observation": {"results": results}}
        )
    return json.dumps({"schema_version": "ATIF-v1.6", "agent": {"name": "any", "version": "1"}, "steps": entries})


def claude(run):
    lines = [{"type": "summary"}, {"type": "user", "message": {"content": "Fix it."}}]
    for n, (thought, command, output) in enumerate(run):
        usage = {"input_tokens": 0, "cache_read_input_tokens": 19_000 + n * 1000, "cache_creation_input_tokens": 1000}
        message = {"id": f"m{n}", "model": "claude-sonnet-5-5", "usage": usage}
        use = {"type": "tool_use", "id": f"c{n}", "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": output}
        lines += [
            {"type": "assistant", "message": message | {"content": [{"type": "text", "text": thought}]}},
            {"type": "assistant", "message": message | {"content": [use]}},
            {"type": "assistant", "isSidechain": True, "message": {"id": f"s{n}", "content": "a subagent's"}},
            {"type": "user", "message": {"content": [result]}},
        ]
    return "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines))


def replayed(project, text, *options):
    return json.loads(cli("replay", str(write(project / "run.json", text)), "--json", *PRICES, *options).stdout)


@pytest.mark.parametrize("form", [mini, atif, claude])
def test_each_format_is_replayed_and_folding_pays(project, form):
    arms = replayed(project, form(steps(60)))["arms"]
    assert arms["recorded"]["requests"] == arms["fold"]["requests"] == 60
    assert arms["fold"]["input_tokens"] < 0.8 * arms["recorded"]["input_tokens"]
    assert arms["fold"]["input_cost"] < arms["recorded"]["input_cost"]
    assert (arms["recorded"]["folds"], arms["fold"]["look_backs"]) == (0, 0)


def test_the_same_run_costs_the_same_in_either_format(project):
    assert replayed(project, mini(steps()))["arms"] == replayed(project, atif(steps()))["arms"]


def test_the_cache_model_gives_the_bill_worked_out_by_hand(project):
    (run,) = replayed(project, claude(steps(10)))["runs"]
    bill = ((19_000 * 10 + 45_000) * 0.3 + 10_000 * 3.75) / 1e6
    assert run["billed_input_cost"] == pytest.approx(bill)
    assert run["arms"]["recorded"]["input_cost"] == pytest.approx(bill)


def test_a_name_found_only_in_folded_text_is_charged_a_look_back(project):
    free, charged = (
        replayed(project, mini(steps(needs=name)))["arms"]["fold"] for name in ("new_name", "item_599_name")
    )
    assert (free["look_backs"], charged["look_backs"]) == (0, 1)
    assert charged["requests"] == free["requests"] + 1
    assert charged["input_tokens"] > free["input_tokens"] + 3000


def test_spilling_and_summaries_are_replayed_too(project):
    run = [("Look.", "ls", "".join(f"item_{n}_name\n" for n in range(3000))), ("Use.", "cat item_1500_name", "")]
    assert replayed(project, mini(run))["arms"]["outputs"]["look_backs"] == 1
    assert replayed(project, mini(steps(20)), "--context-window", "4000")["arms"]["all"]["summaries"] > 0


async def test_our_own_journal(agent, provider):
    await agent.run(call("shell", command="seq 20000"), call("read", path="."))
    report = await asyncio.to_thread(cli, "replay", str(agent.folder.journal), "--json")
    arms = json.loads(report.stdout)["arms"]
    assert arms["recorded"]["requests"] == 3
    assert arms["outputs"]["input_tokens"] < arms["recorded"]["input_tokens"] / 10


def test_the_report_says_what_is_held_fixed_and_names_bad_files(project):
    write(project / "runs/good.jsonl", claude(steps(8)) + '\n{"type": "assis')
    write(project / "runs/other.json", '{"name": "a package"}')
    write(project / "runs/broken.json", '{"messages": [{"content": 1}]}')
    write(project / "runs/wide.json", "{}".encode("utf-16"))
    done = cli("replay", "runs")
    assert done.exit_code == 1
    for words in ("the largest parts were", "Bash", "behaviour is held fixed", "priced as claude-sonnet-5-5"):
        assert words in done.stdout
    for words in ("skipped 1 lines", "other.json holds no run", "broken.json is malformed", "wide.json is not UTF-8"):
        assert words in done.stderr


def test_a_run_that_compacted_itself_is_replayed_in_stretches(project):
    half = claude(steps(10)).lstrip("\ufeff")
    report = replayed(project, f'{half}\n{{"type": "system", "subtype": "compact_boundary"}}\n{half}')
    assert report["arms"]["recorded"]["input_tokens"] == 2 * (20_000 * 10 + 45_000)


def test_the_report_names_the_tool_of_each_result(project):
    write(project / "run.json", atif(steps(3)))
    assert cli("replay", "run.json", *PRICES, "--out", "out").exit_code == 0
    assert (project / "out/report.html").read_text().count("### Result of shell\n") == 3


class Log:
    """A session file of Claude Code's, whose lines name their parents, billed as a client with a steady prefix is."""

    def __init__(self):
        self.lines = []
        self.clock = 1_700_000_000
        self.size = 20_000
        self.cached = 0
        self.billed = 0
        self.last = None
        self.add("user", {"content": "Fix it."})

    def add(self, kind, message):
        time = datetime.fromtimestamp(self.clock, UTC).isoformat()
        line = {"type": kind, "uuid": f"u{len(self.lines)}", "parentUuid": self.last, "timestamp": time}
        self.lines.append(line | {"message": message})
        self.last = line["uuid"]

    def steps(self, count, *, model="claude-sonnet-5-5", wait=5):
        for _ in range(count):
            number = len(self.lines)
            usage = {"input_tokens": 0, "cache_read_input_tokens": self.cached}
            usage["cache_creation_input_tokens"] = self.size - self.cached
            use = {"type": "tool_use", "id": f"c{number}", "name": "Bash", "input": {"command": "true"}}
            self.add("assistant", {"id": f"m{number}", "model": model, "usage": usage, "content": [use]})
            self.clock += wait
            self.add("user", {"content": [{"type": "tool_result", "tool_use_id": use["id"], "content": "ok"}]})
            self.billed += self.size
            self.cached = self.size
            self.size += 100
        return self

    def __str__(self):
        return "\n".join(map(json.dumps, self.lines))


def test_a_rewind_and_a_copy_count_each_request_once(project):
    log = Log().steps(5)
    fork = (log.last, log.size, log.cached)
    write(project / "runs/first.jsonl", str(log.steps(15)))
    log.last, log.size, log.cached = fork
    write(project / "runs/resumed.jsonl", str(log.steps(20)))
    report = json.loads(cli("replay", "runs", "runs/first.jsonl", "--json").stdout)
    assert (report["arms"]["recorded"]["input_tokens"], report["arms"]["recorded"]["requests"]) == (log.billed, 40)
    for run in report["runs"]:
        assert run["modelled_input_cost"] == pytest.approx(run["billed_input_cost"], rel=0.05)


@pytest.mark.parametrize("change", ["shrink", "model", "gap"])
def test_the_cache_model_follows_a_shrinking_context_another_model_and_a_gap(project, change):
    log = Log().steps(9).steps(1, wait=900 if change == "gap" else 5)
    if change == "shrink":
        log.size = log.cached = 20_300
    else:
        log.cached = 0 if change == "model" else 15_000
    log.steps(10, model="claude-haiku-4-5" if change == "model" else "claude-sonnet-5-5")
    [run] = json.loads(cli("replay", str(write(project / "a.jsonl", str(log))), "--json").stdout)["runs"]
    assert run["modelled_input_cost"] == pytest.approx(run["billed_input_cost"], rel=0.05)
    assert [run["misses"][cause]["count"] for cause in ("expiry", "model")] == [change == "gap", change == "model"]


def test_the_agents_own_misses_are_shown_apart_and_credited_to_nothing(project):
    log = Log().steps(5)
    log.cached = 0
    report = replayed(project, str(log.steps(5)), "--out", "out")
    assert report["misses"]["prefix"] == {"count": 1, "cost": pytest.approx(20_400 * 3.45 / 1e6)}
    assert report["arms"]["all"]["input_cost"] == pytest.approx(report["arms"]["recorded"]["input_cost"])
    page = (project / "out/report.html").read_text()
    assert (page.count("<polyline"), page.count("<title>The agent changed its prefix")) == (2, 1)


def test_refreshes_are_charged_and_save_a_rewrite(project):
    log = Log().steps(2).steps(1, wait=600)
    log.cached = 0
    arms = replayed(project, str(log.steps(2)))["arms"]
    assert arms["warm"]["refreshes"] == 2
    saved = arms["recorded"]["input_cost"] - arms["warm"]["input_cost"]
    assert saved == pytest.approx(20_200 * (3.45 - 2 * 0.3) / 1e6)


def test_with_no_file_it_finds_every_agents_sessions(project):
    assert "Name a FILE" in cli("replay").stderr
    home = Path.home()
    write(home / ".claude/projects/p/a.jsonl", "# A comment\n// Another\n" + str(Log().steps(1)))
    for name in "bc":
        write(home / f".claude/projects/p/{name}.jsonl", '{"type": "summary", "summary": "Old"}')
    usage = {"input": 10, "output": 5, "cacheRead": 0, "cacheWrite": 2000}
    answer = {"role": "assistant", "model": "claude-sonnet-5-5", "usage": usage, "content": []}
    lines = [{"type": "session"}, {"type": "message", "message": answer}]
    write(home / ".pi/agent/sessions/p/a.jsonl", "\n".join(map(json.dumps, lines)))
    usage = {"input_tokens": 3000, "cached_input_tokens": 0, "output_tokens": 5}
    count = {"type": "token_count", "info": {"last_token_usage": usage, "total_token_usage": usage}}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
    lines = [{"type": "response_item", "payload": said}, *[{"type": "event_msg", "payload": count}] * 2]
    write(home / ".codex/sessions/2026/rollout-a.jsonl", "\n".join(map(json.dumps, lines)))
    done = cli("replay", "--json")
    sizes = {run["agent"]: run["arms"]["recorded"]["input_tokens"] for run in json.loads(done.stdout)["runs"]}
    assert (done.exit_code, sizes) == (0, {"Claude Code": 20_000, "codex": 3000, "pi": 2010})
    assert (done.stderr[:19], done.stderr.count("\n")) == ("Passed over 2 files", 1)


async def test_our_own_session_is_named_by_its_prompt_and_a_demos_is_left_out(agent, project):
    agent.provider.play(call("read", path="."))
    async with agent.harness() as harness:
        await harness.run("Count the sheep.")
    assert "Count the sheep." in cli("replay").stdout
    journal = agent.folder.journal
    journal.write_text(journal.read_text().replace(str(project), "/tmp/dynctx-demo-x/shipping"))
    assert "no sessions to replay" in cli("replay").stderr
