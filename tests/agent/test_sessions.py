"""The journal, resuming, crashes, and `dynctx sessions`."""

import asyncio
import json
import signal

import pytest
from forked import Forked, dynctx
from loopback import Provider, call, calls, say
from support import alive, cli, eventually

from dynctx import DynctxError
from dynctx.store.sessions import list_sessions


def start_and_wait_for_command(provider, project):
    command = "echo partial; setsid sleep 60 & echo $! $$ > pids.new; sleep .3; mv pids.new pids; sleep 60"
    provider.play(calls(call("shell", command=command), call("read", path=".")))
    process = Forked("run", "--json", "--mode", "full", "Go")
    eventually((project / "pids").exists)
    return process, (project / "pids").read_text().split()


def test_after_kill_9_the_call_points_to_its_output_and_its_processes_are_gone(agent, provider, project):
    process, pids = start_and_wait_for_command(provider, project)
    process.kill()
    process.wait()
    eventually(lambda: not any(map(alive, pids)))
    provider.play(call("read", path="$CTX/outputs/1.txt"), say("Back."))
    assert dynctx("run", "--continue").stdout == "Back.\n"
    interrupted, unstarted, output = provider.last.results
    assert interrupted.endswith("is in $CTX/outputs/1.txt")
    assert unstarted == "Not run: dynctx was killed."
    assert output == "1\tpartial"
    assert "The shell is new" in provider.last.user_text
    assert provider.last.continues(provider.requests[0])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_cleanly(provider, project, number):
    process, pids = start_and_wait_for_command(provider, project)
    process.send_signal(number)
    result = json.loads(process.wait().stdout.splitlines()[-1])
    assert (process.returncode, result["status"]) == (130, "interrupted")
    assert not any(map(alive, pids))


async def test_a_journal_cut_at_any_line_resumes(agent, provider):
    await agent.run(calls(call("read", path="."), call("shell", command="seq 9000"), thinking="Hm."), say("Done."))
    journal = agent.folder.journal
    lines = journal.read_bytes().splitlines(keepends=True)
    for kept in range(1, len(lines)):
        journal.write_bytes(torn := b"".join(lines[:kept]) + lines[kept][:25])
        assert (await agent.run(resume=True)).status == "done"
        assert agent.events[0].text == f"Skipped line {kept + 1} of the journal (25 bytes): it is torn or damaged."
        assert journal.read_bytes().startswith(torn + b"\n{")
    listed = cli("sessions", "show")
    assert "Skipped line" in listed.stderr
    assert "## Step 1" in listed.stdout


async def test_a_journal_from_a_newer_dynctx_is_refused_untouched(agent):
    await agent.run()
    journal = agent.folder.journal
    journal.write_text(newer := journal.read_text().replace('"format":1', '"format":99'))
    with pytest.raises(DynctxError, match="format 99"):
        await agent.run(resume=True)
    assert journal.read_text() == newer


async def test_two_runs_in_one_project_do_not_collide(agent, provider, project):
    def reply(request):
        return say("Done.") if request.results else call("shell", command=f"yes {request.user_text[-1]} | head -99999")

    provider.play(*[reply] * 4)
    async with agent.harness() as one, agent.harness() as two:
        await asyncio.gather(one.run("A"), two.run("B"))
        names = {one.session_id: "A", two.session_id: "B"}
        with pytest.raises(DynctxError, match="in use"):
            await agent.run(resume=one.session_id)
        assert "running" in cli("sessions", "prune", one.session_id).stdout
    for folder in list_sessions(project):
        assert (folder.context / "outputs/1.txt").read_text() == f"{names.pop(folder.id)}\n" * 99999
    assert not names


async def test_our_files_are_owner_only_and_outside_the_project(agent, project, home):
    await agent.run(call("shell", command="seq 9000"))
    assert list(project.iterdir()) == []
    private = (home, agent.folder.journal, agent.folder.context, agent.context("$CTX/outputs/1.txt"))
    assert [path.stat().st_mode & 0o077 for path in private] == [0] * 4


async def test_a_resumed_session_keeps_its_model(agent, provider):
    await agent.run(model="anthropic:claude-opus-5-5")
    await agent.run(model=None, resume=True)
    assert provider.last.body["model"] == "claude-opus-5-5"


async def test_list_show_export_and_prune(agent, project):
    assert "no sessions" in cli("sessions").stdout
    first = await agent.run(call("read", path="."), say("```\n## Step 9\n\x1b[2J"), prompt="[bold]first\x1b[31m")
    second = await agent.run(prompt="second")
    assert [row["id"] for row in json.loads(cli("sessions", "list", "--json").stdout)] == [
        second.session,
        first.session,
    ]
    assert "[bold]first\\x1b[31m" in cli("sessions").stdout
    shown = cli("sessions", "show", first.session[-6:]).stdout
    assert "### Result of read\n\n```\n(empty folder)\n```" in shown
    assert "````\n```\n## Step 9\n\\x1b[2J\n````" in shown
    cli("sessions", "export", "-o", "out.jsonl")
    exported = [json.loads(line) for line in (project / "out.jsonl").read_text().splitlines()]
    assert exported == [json.loads(line) for line in agent.folder.journal.read_text().splitlines()]
    assert "No session of this project matches" in cli("sessions", "show", "zzz").stderr

    assert cli("sessions", "prune").exit_code == 2
    assert "No session matches" in cli("sessions", "prune", "--older-than", "1").stdout
    cli("sessions", "prune", "--keep", "0", "--dry-run")
    assert cli("sessions", "prune", "--keep", "1").stdout == f"Deleted {first.session}\n"
    assert [folder.id for folder in list_sessions(project)] == [second.session]


async def test_a_resumed_session_keeps_its_address(agent, provider):
    with Provider() as other:
        await agent.run(base_url=other.url)
        await agent.run(model=None, resume=True)
    assert (len(other.requests), len(provider.requests)) == (2, 0)
