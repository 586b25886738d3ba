"""Kills, full disks, read-only projects and company. KILLS=200 makes the long run."""

import asyncio
import itertools
import os
import random
import subprocess
import threading
import time
from pathlib import Path

import pytest
from forked import Forked
from loopback import call, calls, say
from support import DYNCTX, eventually, is_summary_request, write

from dynctx import Codebase
from dynctx.config.paths import index_folder
from dynctx.store.journal import read_journal

KILLS = int(os.environ.get("KILLS", 7))
needs_mounts = pytest.mark.skipif(not os.environ.get("REQUIRE_SANDBOX"), reason="needs bubblewrap, as .ci/run installs")


@pytest.mark.timeout(30 * KILLS)
async def test_kill_9_in_a_run_or_a_summary_loses_no_step_and_tears_no_file(agent, provider, project):
    chance = random.Random(1)
    numbers = itertools.count(1)
    acknowledged = set()
    file = write(project / "big.txt", "0\n" + "filler\n" * 300_000)
    arrived = threading.Event()
    wanted = [None]

    def reply(request):
        provider.play(reply)
        acknowledged.update(block.id for block in request.blocks if block.kind == "result")
        if wanted[0] == is_summary_request(request):
            arrived.set()
        if is_summary_request(request):
            return say("A summary.")
        now = file.read_text().partition("\n")[0]
        return calls(
            call("edit", path="big.txt", old=f"{now}\n", new=f"{next(numbers)}\n"), call("shell", command="seq 700")
        )

    provider.keep_requests = False
    provider.play(reply)
    for kill in range(KILLS * 7 // 10):
        arrived.clear()
        wanted[0] = kill % 2 == 1
        flags = ["--mode", "full", "--context-window", "8000", "--without", "fold", *(["--continue"] if kill else [])]
        with Forked("run", *flags, "Go.") as run:
            eventually(arrived.is_set)
            time.sleep(chance.uniform(0, 0.02 if wanted[0] else 0.6))
            run.kill()
        first, _, rest = file.read_text().partition("\n")
        assert (first.isdigit(), rest == "filler\n" * 300_000) == (True, True)
        assert acknowledged <= {event.id for event in read_journal(agent.folder.journal) if event.type == "tool_result"}
    provider.stop_script()
    assert (await agent.run(say("Finished."), resume=True)).text == "Finished."
    assert len(acknowledged) > 5


@pytest.mark.timeout(30 * KILLS)
def test_kill_9_in_an_index_build_leaves_right_answers(project, table, monkeypatch):
    monkeypatch.setenv("DYNCTX_EMBEDDER", table)
    chance = random.Random(2)
    for kill in range(KILLS * 3 // 10):
        for number in range(300):
            write(project / f"f{number}.py", f"def name_{kill}_{number}(user):\n    pass\n")
        with subprocess.Popen([*DYNCTX, "index"], stdout=subprocess.DEVNULL) as build:
            eventually(index_folder(project).exists)
            time.sleep(chance.uniform(0, 2.5))
            build.kill()
        with Codebase(project) as code:
            assert len(code.grep(f"name_{kill}_")) == 300
            assert code.search(f"name_{kill}_77")[0].path == "f77.py"


def run_with(mounts, script):
    """`script` is bash, in which `run` starts the agent."""
    shell = ["bash", "-c", f'run() {{ "${{program[@]}}" run --mode full Go; }}; program=("$@"); {script}', "-", *DYNCTX]
    command = ["bwrap", "--dev-bind", "/", "/", *map(str, mounts), *shell]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100)


@needs_mounts
def test_a_full_disk_is_named_and_the_users_file_stays_whole(provider, project, home):
    home.mkdir()
    provider.play(
        call("shell", command="echo old > a.txt; cat /dev/zero > filler"),
        call("write", path="a.txt", content="new\n" * 5000),
        call("shell", command="cat /dev/zero > $CTX/filler"),
        *[call("shell", command="seq 3000")] * 5,
    )
    mounts = [word for folder in (project, home) for word in ("--size", 500_000, "--tmpfs", folder)]
    done = run_with(mounts, 'cd "$PWD"; run; echo "exit $?"; cat a.txt; ls -A')
    assert "No space left on device" in provider.requests[2].result
    assert (done.stdout, "No space left on device" in done.stderr, "Traceback" in done.stderr) == (
        "exit 1\nold\na.txt\nfiller\n",
        True,
        False,
    )


@needs_mounts
def test_a_read_only_project_can_be_searched(provider, project):
    write(project / "a.py", "def zebra(): pass\n")
    provider.play(
        call("search", query="zebra"), call("write", path="b", content="b"), call("edit", path="a.py", old="z", new="y")
    )
    assert run_with(["--ro-bind", project, project], 'cd "$PWD"; run').returncode == 0
    assert [
        words in result.lower()
        for words, result in zip(("a.py", "read-only", "read-only"), provider.last.results, strict=True)
    ] == [True] * 3


async def test_two_agents_in_one_project_keep_each_others_edits(agent, provider, project):
    write(project / "a.py", "".join(f"{name}{n} = 0\n" for name in "ab" for n in range(5)))

    def reply(request):
        provider.play(reply)
        name = request.user_text[-1]
        step = len(request.results)
        if step < 10 and step % 2:
            return call("search", query=f"{name}0")
        return (
            call("edit", path="a.py", old=f"{name}{step // 2} = 0", new=f"{name}{step // 2} = 1")
            if step < 10
            else say("Done.")
        )

    async def work(name):
        async with agent.harness() as harness:
            return [event async for event in harness.stream(name) if event.type == "tool_result"]

    provider.play(reply, reply)
    results = [result for own in await asyncio.gather(work("a"), work("b")) for result in own]
    refused = [result.text for result in results if result.outcome != "success"]
    assert all("changed just now" in text for text in refused)
    assert (project / "a.py").read_text().count("= 1") == 10 - len(refused) >= 5


async def test_a_home_folder_as_the_project_is_not_indexed_unasked_or_opened_to_commands(agent, monkeypatch):
    monkeypatch.delenv("DYNCTX_SANDBOX")
    monkeypatch.delenv("DYNCTX_HOME")
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    agent.project = Path.home()
    for number in range(300):
        write(agent.project / f"notes/{number}.py", "zebra = 1\n")
    write(agent.project / ".ssh/key", "zebra's key")
    results = await agent.results(
        call("grep", pattern="zebra'|Do the task", path="."),
        call("read", path=".ssh/key"),
        call("shell", command="cat .ssh/key"),
        call("shell", command="grep -r zebra ."),
        call("shell", command="touch x"),
        call("write", path=".config/dynctx/settings.toml", content='mode = "full"'),
        call("write", path=".bashrc", content="x"),
        mode="auto",
    )
    assert results[0].startswith("No matches.")
    assert [result.startswith("Denied") for result in results[1:]] == [True] * 6
    assert ["needs approval" in result for result in results[1:]] == [False, True, True, True, False, True]
    assert not list(index_folder(agent.project).glob("grep*"))
