"""The `terminals` strategy and its control, job control, and `dynctx term`."""

import os
import shutil
import sys

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import call
from support import DYNCTX, alive, cli, eventually, write

from dynctx.terminals.recorder import Recorder
from dynctx.terminals.recordings import last_command, recordings_folder


def sh(command=None, **options):
    return call("shell", **({"command": command} if command else {}), **options)


async def test_the_shell_log_has_each_command_with_folder_and_exit_code_as_it_runs(agent, project):
    (project / "sub").mkdir()
    live = "echo so far; until grep -qx 'so far' $CTX/terminals/shell.log; do sleep .02; done"
    await agent.results(sh("cd sub; printf '\\033[31mred'; exit 3"), sh(live, timeout=20))
    assert agent.context("$CTX/terminals/shell.log").read_text() == (
        f"[in {project}]\n$ cd sub; printf '\\033[31mred'; exit 3\nred\n[exit code 3]\n"
        f"[in {project}/sub]\n$ {live}\nso far\n[exit code 0]\n"
    )


async def test_a_job_is_awaited_logged_and_its_end_reported_once(agent, provider, project):
    command = "sleep .3; echo ready; until [ -e go ]; do sleep .02; done; echo later; exit 3"
    started, missed, *_ = await agent.results(
        sh(command, background=True, wait="^rea.y$"),
        sh(job="job-1", wait="ready", timeout=0.2),
        sh("touch go; until grep -q 'exit code' $CTX/terminals/job-1.log; do sleep .02; done", timeout=20),
        sh("true"),
    )
    assert started == "job-1 is running (log: $CTX/terminals/job-1.log). New output:\nready"
    assert missed.endswith("did not match wait in 0.2 s. No new output.")
    assert provider.last.user_text.count("job-1 has ended with exit code 3") == 1
    assert "later" not in provider.last.user_text
    log = agent.context("$CTX/terminals/job-1.log").read_text()
    assert log == f"[in {project}]\n$ {command}\nready\nlater\n[exit code 3]\n"
    assert agent.events[-1].usage.by_source["terminals"].kept_out_tokens > 0


async def test_an_interactive_program_takes_input_and_control_keys(agent, monkeypatch):
    monkeypatch.setenv("PYTHON_BASIC_REPL", "1")
    _, answered, _, interrupted, ended, late = await agent.results(
        sh(f"{sys.executable} -q", background=True, wait=">>> $"),
        sh(job="job-1", input="import time; time.sleep(.5); print('done', 6 * 7)", wait="done"),
        sh(job=1, input="print('asleep'); time.sleep(60)", wait="asleep"),
        sh(job="1", input="\x03", wait="KeyboardInterrupt", timeout=20),
        sh(job="job-1", input="\x04", wait="never printed", timeout=20),
        sh(job="job-1", input="x"),
    )
    assert "\ndone 42" in answered
    assert "KeyboardInterrupt" in interrupted
    assert ended.startswith("job-1 has ended with exit code")
    assert "takes no input" in late


async def test_stopping_a_job_ends_what_it_started_and_needs_no_approval(agent, project):
    _, stopped, check, unknown, muddled = await agent.results(
        sh("sleep 60 & echo $! > pid; echo up", background=True, wait="up"),
        sh(job="job-1", stop=True),
        lambda _: sh(f"echo {alive((project / 'pid').read_text())}"),
        sh(job="job-9"),
        sh("echo", stop=True),
        mode="auto",
        allow=["sleep *"],
    )
    assert stopped.startswith("job-1 has ended")
    assert check == "Exit code 0.\nFalse"
    assert "no job 'job-9'" in unknown
    assert "Give either command, or job" in muddled


async def test_input_is_judged_as_the_program_that_gets_it(agent, project):
    asked = []
    _, refused, denied = await agent.results(
        sh("bash --norc", background=True),
        sh(job="job-1", input="touch a"),
        sh(job="job-1", input="mkdir b"),
        mode="ask",
        deny=["mkdir *"],
        approve=lambda action: asked.append(action.detail) or not action.detail,
    )
    assert asked == ["", "touch a"]
    assert "denied" in refused
    assert "deny rule" in denied
    assert list(project.iterdir()) == []


async def test_the_control_adds_new_lines_to_each_turn(agent, provider, project):
    log = write(recordings_folder(project) / "user-1.log", "$ make\nOLD-LINE\n")

    def more(_):
        log.write_text(f"{log.read_text()}NEW-LINE\n")
        return sh("touch go; until [ -e said ]; do sleep .02; done; sleep .1", timeout=20)

    job = sh("until [ -e go ]; do sleep .02; done; echo JOB-LINE; touch said; sleep 60", background=True)
    result = await agent.run(job, more, sh("true"), without="terminals")
    assert "OLD-LINE" in provider.requests[0].user_text
    assert [provider.last.user_text.count(line) for line in ("OLD-LINE", "NEW-LINE", "JOB-LINE")] == [1, 1, 1]
    assert "$CTX/terminals" not in provider.last.content.decode()
    assert result.usage.by_source["terminals"].input_tokens > 0


RC_FILES = {
    "bash": (".bashrc", "PS1='mine> '; PROMPT_COMMAND='LAST=$?'"),
    "zsh": (".zshrc", "PROMPT='mine> '; precmd() { LAST=$? }"),
    "fish": (".config/fish/config.fish", "function fish_prompt; set -g LAST $status; echo -n 'mine> '; end"),
}


@pytest.mark.parametrize("shell", RC_FILES)
async def test_the_users_terminal_is_recorded_but_not_their_password(agent, provider, project, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    write(tmp_path / "user" / RC_FILES[shell][0], RC_FILES[shell][1])
    write(project / "login", "stty -echo; printf 'Password: '; read p; stty echo; echo; echo got ${#p}")
    write(project / "build", "echo compiling; printf 'error: no such header' >&2; exit 2")
    environment = os.environ | {"SHELL": shutil.which(shell), "TERM": "xterm"}
    term = pexpect.spawn(DYNCTX[0], [*DYNCTX[1:], "term"], env=environment, dimensions=(30, 111), timeout=30)
    screen = b""
    for keys, answer in [
        ("", "mine> "),
        ("stty size", "30 111"),
        ("sh login", "Password: "),
        ("hunter2-hidden", "got 14"),
        ("sh build", "no such header"),
    ]:
        term.send(f"{keys}\r" if keys else "")
        term.expect(answer)
        screen += term.before
        if answer not in ("mine> ", "Password: "):
            term.expect("mine> ")
            screen += term.before
    log = recordings_folder(project) / "user-1.log"
    eventually(lambda: "[exit code 2" in log.read_text())

    found = await agent.result(call("grep", pattern="error|hunter", path="$CTX/terminals"), mode="ask")
    assert f"exit code 2 in {project}: sh build" in provider.requests[0].user_text
    assert found.startswith("$CTX/terminals/user-1.log\n")
    assert found.endswith(":error: no such header")
    assert "hunter2" not in log.read_text()
    assert b"7717" not in screen

    term.setwinsize(40, 99)
    term.send('sleep .2; stty size; echo "was $LAST"; exit 5\r')
    term.expect("40 99\r\nwas 2")
    term.expect(pexpect.EOF)
    term.close()
    assert term.exitstatus == 5
    assert "was 2" in agent.context("$CTX/terminals/user-1.log").read_text()
    cli("term", "--clear")
    assert not log.exists()
    assert not agent.context("$CTX/terminals/user-1.log").exists()


@given(st.data())
def test_recording_does_not_depend_on_how_the_bytes_arrive(tmp_path_factory, data):
    report = b"\x1b]7717;%d;/a\x1f%s\x07"
    screens = [b"$ vi\r\n\x1b[?1049hFULL SCREEN\x1b[?1049l\x1b[1mbye\x1b[0m\r\n", b"$ \r\n"]
    raw = report % (0, b"") + screens[0] + report % (1, b"vi") + screens[1] + report % (1, b"")
    cuts = sorted(data.draw(st.lists(st.integers(0, len(raw)), max_size=4)))
    recorder = Recorder(log := write(tmp_path_factory.getbasetemp() / "recorded.log", ""), 10**6, str)
    shown = b"".join(recorder.feed(raw[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    recorder.close()
    assert shown == b"".join(screens)
    assert log.read_text() == "$ vi\nbye\n[exit code 1 in /a: vi]\n$ \n"


def test_term_needs_a_terminal(project):
    assert "needs a terminal" in cli("term").stderr


async def test_wait_sees_a_redrawn_prompt_a_short_answer_and_what_was_just_shown(agent):
    asked, answered, *_, again = await agent.results(
        sh("printf '\\rgo? '; read -s x; echo; echo ready; sleep 60", background=True, wait="go", timeout=20),
        sh(job="1", input="y", wait="ready", timeout=20),
        sh("echo Listening; sleep 60", background=True),
        sh(job="2", wait="Listening", timeout=3),
    )
    assert "did not match" not in asked + answered + again


def test_the_last_command_may_be_silent_unlisted_or_unfinished(tmp_path):
    recorder = Recorder(log := tmp_path / "user-1.log", 10**6, str)
    recorder.feed(b"\x1b]7717;0;/a\x1f\x07$  false\r\n\x1b]7717;1;/a\x1f\x07")
    assert last_command(log).footer == "exit code 1 in /a"
    recorder.feed(b"$ serve\r\nTraceback\r\n")
    assert (last_command(log).first_line, last_command(log).last_line) == (3, 4)
    assert "has not ended" in last_command(log).footer
