"""The shell: its state, its limits, and that nothing outlives the session."""

import re
import socket
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import call
from loopback.dialects import KEY
from support import alive

from dynctx.shell.plaintext import PlainText, plain_text


def sh(command, **options):
    return call("shell", command=command, **options)


async def test_folder_variables_and_functions_are_kept(agent, project, monkeypatch):
    monkeypatch.setenv("GOING", "here")
    (project / "sub dir").mkdir()
    moved, state, failed, after = await agent.results(
        sh("cd 'sub dir'; export A=$'x\\ny'; b=(1 '2 3'); greet() { echo hi $1; }; unset GOING; umask 077"),
        sh('pwd; printenv A; echo "${b[1]} ${GOING-gone} $(umask) $#"; greet you'),
        sh("set -eu; trap 'echo bye' EXIT; C=3; cd ..; false"),
        sh("false; echo still here"),
    )
    assert moved == "Exit code 0. The shell is now in sub dir/ and stays there. No output."
    assert state == f"Exit code 0.\n{project}/sub dir\nx\ny\n2 3 gone 0077 0\nhi you"
    assert failed == "Exit code 1.\nbye"
    assert after == "Exit code 0.\nstill here"


async def test_the_state_is_kept_whatever_the_options_and_separators(agent):
    _, state = await agent.results(
        sh("shopt -s extglob\nf() { case $1 in +(a)) echo as;; esac; }; IFS=_; A_B=('p\nq' 'r\\\ns')", timeout=5),
        sh('f aa; printf \'%s|\' "$IFS" "${A_B[@]}"; shopt -q extglob'),
    )
    assert state == "Exit code 0.\nas\n_|p\nq|r\\\ns|"


async def test_exit_a_syntax_error_and_a_deleted_folder_leave_it_working(agent, project):
    results = await agent.results(
        sh("trap : EXIT; X=1; (X=2; exit 3); exit 7"),
        sh("echo $X; if"),
        sh("mkdir d; cd d; rmdir ../d"),
        sh("echo $X; pwd"),
        sh("kill -9 $$"),
    )
    assert results[0] == "Exit code 7. No output."
    assert "syntax error" in results[1]
    assert results[3].endswith(f"\n1\n{project}")
    assert results[4] == "Exit code 137. No output."


async def test_a_long_heredoc_runs_whole(agent, project):
    text = "'é\" $(x) " * 40_000
    await agent.results(sh(f"cat > big <<'END'\n{text}\nEND"))
    assert (project / "big").read_text() == f"{text}\n"


async def test_pagers_editors_and_stdin_do_not_hang(agent):
    setup = "git init -q; git config user.name a; git config user.email a@b; git config core.pager 'sleep 60'"
    results = await agent.results(
        sh(f"{setup}; git commit -q --allow-empty -m first; git -p log --format=%s", timeout=20),
        sh("cat; read line; git commit --allow-empty", timeout=20),
    )
    assert results[0] == "Exit code 0.\nfirst"
    assert results[1].startswith("Exit code 1.")


async def test_a_timeout_kills_that_command_alone(agent, project):
    results = await agent.results(
        sh("sleep 60 & echo $! > kept; KEEP=1"),
        sh("echo begun; trap '' TERM; setsid sleep 60 & echo $! > child; sleep 60", timeout=0.5),
        sh("echo $KEEP; kill -0 $(<kept) && echo kept; ps -o stat= -p $(<child) | grep -v Z || echo gone"),
    )
    assert results[1] == "Killed after 0.5 s. Give a longer timeout, or set background.\nbegun"
    assert results[2] == "Exit code 0.\n1\nkept\ngone"


async def test_a_server_put_in_the_background_answers_and_ends_with_the_session(agent, project):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    fetch = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && head -1 <&3"
    started, answered, ticking = await agent.results(
        sh(f"{sys.executable} -m http.server {port} --bind 127.0.0.1 & echo $! > pid", timeout=30),
        sh(f"until ({fetch}) 2>/dev/null; do sleep .1; done", timeout=30),
        sh("(while :; do echo x; sleep .1; done) & echo done", timeout=30),
    )
    assert "job-1 is running (log: $CTX/terminals/job-1.log)" in started
    assert answered == "Exit code 0.\nHTTP/1.0 200 OK"
    assert ticking.startswith("Exit code 0.")
    assert "done" in ticking.splitlines()
    assert "GET /" in agent.context("$CTX/terminals/job-1.log").read_text()
    assert not alive((project / "pid").read_text())


async def test_no_way_of_detaching_outlives_the_session(agent, project):
    ways = ["nohup sleep 60", "setsid sleep 60", "env -i sleep 60", "(trap '' TERM; sleep 60)"]
    await agent.results(*(sh(f"{way} >/dev/null 2>&1 & echo $! >> pids") for way in ways))
    pids = (project / "pids").read_text().split()
    assert len(pids) == 4
    assert not any(map(alive, pids))


async def test_a_flood_in_the_background_stays_within_the_quota(agent):
    _, seen = await agent.results(
        sh("echo first; yes", background=True, wait="y"),
        sh("until grep dropped $CTX/terminals/job-1.log; do sleep .05; done", timeout=30),
        output_quota=50_000,
    )
    log = agent.context("$CTX/terminals/job-1.log").read_text()
    assert re.search(r"here [\d,]+ bytes were dropped: over the 50,000-byte quota", seen)
    assert len(log) <= 50_100
    assert "first\ny\n" in log[:200]
    assert "y\ny\n" in log[-200:]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (r"\033[1;31mred\033[0m \033]0;title\007ok\n", "red ok"),
        (r"10%%\r50%%\r100%%\r\nnext\r\n", "100%\nnext"),
        (r"a\000b caf\351 \007é", r"a\0b caf\xe9 é"),
        (r"ab\bc", "ac"),
    ],
)
async def test_output_is_plain_valid_text(agent, printed, expected):
    assert await agent.result(sh(f"printf '{printed}'")) == f"Exit code 0.\n{expected}"


@given(st.lists(st.sampled_from([b"\x1b[31m", b"\r", b"\n", b"a", "é".encode(), b"\xff", b"\0", b"\b"])), st.data())
def test_plain_text_does_not_depend_on_how_the_bytes_arrive(pieces, data):
    raw = b"".join(pieces)
    cut = data.draw(st.integers(0, len(raw)))
    whole = PlainText()
    split = PlainText()
    text = whole.feed(raw) + whole.finish()
    assert split.feed(raw[:cut]) + split.feed(raw[cut:]) + split.finish() == text
    assert plain_text(text.decode()) == text.decode()


def test_a_long_line_is_released_whole_characters_at_a_time():
    raw = ("é" * 100_000).encode()
    text = PlainText()
    pieces = [text.feed(raw[start : start + 4097]) for start in range(0, len(raw), 4097)]
    assert any(pieces)
    assert b"".join([*pieces, text.finish()]) == raw


async def test_keys_reach_neither_commands_nor_the_journal(agent, project, provider, monkeypatch, home):
    monkeypatch.setenv("GROQ_API_KEY", "gsk-another-providers-key")
    monkeypatch.setenv("STRIPE_API_KEY", "the-projects-own")
    (project / ".env").write_text(f"KEY={KEY}\n")
    env, read, _ = await agent.results(
        sh("env | grep _API_KEY"), call("read", path=".env"), sh("cat .env; seq 9000; cat .env"), prompt=f"Use {KEY}"
    )
    assert env == "Exit code 0.\nSTRIPE_API_KEY=the-projects-own"
    assert read == "1\tKEY=[redacted]"
    assert not [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert await agent.result(sh("echo ${#GROQ_API_KEY}"), pass_env=["GROQ_API_KEY"]) == "Exit code 0.\n25"
