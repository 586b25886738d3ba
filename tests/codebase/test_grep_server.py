"""`dynctx grep` asks a live process of the project, and does without one that is dead, stuck or not to be trusted."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import DYNCTX, eventually, write

from dynctx import Codebase, DynctxError
from dynctx.codebase.grep import client


@pytest.fixture
def tree(project, monkeypatch):
    monkeypatch.setattr(client, "input_is_piped", lambda: False)
    write(project / "src/a.py", "needle\n")
    write(project / "src/b.py", "hay\n")
    return project


def named(*words):
    """Return the files that a live process has ripgrep read, or None if none answers."""
    command = Path(client.socket_folder()).exists() and client.ask(list(words))
    return command[command.index("--") + 1 :] if command else None


def sockets(tree):
    return list(Path(client.socket_folder()).glob(f"{client.key_of(tree)}.*"))


def grep():
    return subprocess.run([*DYNCTX, "grep", "-l", "needle"], stdin=subprocess.DEVNULL, capture_output=True).stdout


def test_a_watcher_answers_freshly_and_a_stuck_or_dead_one_is_passed_over(tree, monkeypatch):
    monkeypatch.setattr(client, "_PATIENCE_SECONDS", 10)
    with subprocess.Popen([*DYNCTX, "index", "--watch"], stdout=subprocess.PIPE) as watcher:
        try:
            assert b"Answering" in watcher.stdout.readline()
            [socket] = [each for each in sockets(tree) if f".{watcher.pid}." in each.name]
            assert (socket.stat().st_mode & 0o777, socket.parent.stat().st_mode & 0o777) == (0o600, 0o700)
            assert named("needle") == ["src/a.py"]
            (tree / "src/a.py").rename(tree / "src/c.py")
            assert named("needle") == ["src/c.py"]
            with monkeypatch.context() as patch:
                patch.chdir(tree / "src")
                assert named("needle") == ["c.py"]
                patch.setenv("GIT_CONFIG_GLOBAL", "/other/ignore/rules")
                assert named("needle") is None
            watcher.send_signal(signal.SIGSTOP)
            write(tree / "src/c.py", "")
            write(tree / "d.py", "needle\n")
            assert grep() == b"d.py\n"
        finally:
            watcher.kill()
    assert grep() == b"d.py\n"
    with Codebase(tree) as code:
        code._indexes.grep.listen()
        assert not socket.exists()


async def test_a_session_answers_until_it_ends(agent, tree):
    async with agent.harness(grep_index="always"):
        eventually(lambda: named("needle") == ["src/a.py"])
    assert named("needle") is None


def test_a_folder_that_others_can_enter_is_not_used(tree, tmp_path, monkeypatch):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    monkeypatch.setattr(client, "socket_folder", lambda: str(shared))
    with Codebase(tree) as code, pytest.raises(DynctxError, match="not this user's alone"):
        code._indexes.grep.listen()
    assert not list(shared.iterdir())


def test_the_client_imports_nothing_slow():
    program = "import sys; old = {*sys.modules}; import dynctx.codebase.grep.client; print(*{*sys.modules} - old)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert {name for name in imported if not name.startswith("dynctx")} <= {"_socket", "time"}
    assert "dynctx.codebase.grep.client" in imported
