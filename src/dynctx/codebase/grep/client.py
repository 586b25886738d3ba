"""Asking a live process of the project which ripgrep command has a command line's exact output, and running that.

The process only names files. ripgrep reads them here, with this user's rights, flags and terminal. Every millisecond of
start-up counts, so this module imports only what is built into Python.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import stat
import time

_PATIENCE_SECONDS = 0.3
_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")


def socket_folder() -> str:
    """Return the folder of this user's sockets. A socket's path must be short, and the sandbox has its own `/tmp`."""
    return f"/tmp/dynctx-{os.geteuid()}"


def is_private(folder: str) -> bool:
    """Return whether `folder` is a real folder that only this user can enter."""
    status = os.lstat(folder)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def key_of(root: str) -> str:
    """Return what the names of a project's sockets start with. A process id follows it."""
    status = os.stat(root)
    return f"{status.st_dev:x}-{status.st_ino:x}"


def circumstances() -> list[str | None]:
    """Return what two processes must agree on to cover the same files: the installation and git's own ignore rules."""
    return [__file__, *map(os.environ.get, _VARIABLES)]


def input_is_piped() -> bool:
    """Return whether stdin is a file, a pipe or a socket, which ripgrep searches when given no path."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def run_ripgrep(program: str, arguments: list[str]) -> None:
    """Replace this process with ripgrep."""
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    os.execv(program, ["rg", "--no-config", *arguments])


def run_if_answered(words: list[str]) -> None:
    """Become ripgrep if a live process answers in time, and otherwise return."""
    if words in ([], ["-h"], ["--help"]) or os.environ.get("DYNCTX_GREP_INDEX", "").lower() == "never":
        return
    try:
        if command := ask(words):
            run_ripgrep(command[0], command[1:])
    except OSError:
        return


def ask(words: list[str]) -> list[str] | None:
    """Return the command that a process of this folder, or of one above it, gives for ripgrep's arguments `words`."""
    folder = socket_folder()
    if not is_private(folder):
        return None
    names = os.listdir(folder)
    place = os.getcwd()
    request = marshal.dumps((circumstances(), place, input_is_piped(), words))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        key = key_of(place)
        for name in names:
            if name.startswith(f"{key}.") and (command := _exchange(f"{folder}/{name}", request, deadline)):
                return command
        if place == "/":
            return None
        place = os.path.dirname(place)


def _exchange(address: str, request: bytes, deadline: float) -> list[str] | None:
    """Return one process's answer, or None if it is dead, late or unable to help."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(max(0, deadline - time.monotonic()))
        connection.connect(address)
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        answer = b""
        while piece := connection.recv(1 << 20):
            answer += piece
        command: list[str] | None = marshal.loads(answer)  # This raises if the answer was cut short.
        return command
    except (OSError, EOFError, ValueError):
        return None
    finally:
        connection.close()
