"""Answering `dynctx grep` from a process that has the index loaded. `client.py` is the other end."""

import marshal
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dynctx.codebase.grep import client
from dynctx.codebase.grep.arguments import Arguments, understood
from dynctx.errors import DynctxError
from dynctx.workspace.index_process import in_background
from dynctx.workspace.ripgrep import executable

_SECONDS_FOR_A_CLIENT = 0.2


class GrepServer:
    """Listens on a socket that only this user can reach, until it is closed.

    `narrowed` returns ripgrep's arguments for a search of only the files that may match, or None.
    """

    def __init__(self, root: Path, narrowed: Callable[[Arguments], list[str] | None]) -> None:
        self._root = root
        self._narrowed = narrowed
        self._closed = False
        folder = Path(client.socket_folder())
        folder.mkdir(mode=0o700, exist_ok=True)
        if not client.is_private(str(folder)):
            raise DynctxError(f"`dynctx grep` can't be answered, because {folder} is not this user's alone.")
        _remove_the_dead(folder)
        self._address = folder / f"{client.key_of(str(root))}.{os.getpid()}.{id(self):x}"
        self._socket = socket.create_server(str(self._address), family=socket.AF_UNIX)
        self._address.chmod(0o600)
        self._thread = in_background(self._serve, "grep server")

    def close(self) -> None:
        self._closed = True
        with suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
            waker.connect(str(self._address))  # This ends the thread's wait for a client.
        self._thread.join(_SECONDS_FOR_A_CLIENT)
        self._address.unlink(missing_ok=True)
        self._socket.close()

    def _serve(self) -> None:
        while not self._closed:
            try:
                connection, _ = self._socket.accept()
            except OSError:  # Such as having no file descriptor to spare.
                time.sleep(_SECONDS_FOR_A_CLIENT)
                continue
            # After any failure the client gets no answer, and searches by itself.
            failures = suppress(OSError, EOFError, ValueError, TypeError, DynctxError)
            with failures, connection, connection.makefile("rb") as stream:
                connection.settimeout(_SECONDS_FOR_A_CLIENT)
                connection.sendall(marshal.dumps(self._answer(*marshal.loads(stream.read()))))

    def _answer(self, circumstances: list[str | None], cwd: str, piped: bool, words: list[str]) -> list[str] | None:
        """Return the command for a client to run, or None if this process does not see what the client sees."""
        if circumstances != client.circumstances() or not Path(cwd).is_relative_to(self._root):
            return None
        arguments = understood(words, Path(cwd))
        if arguments and not (piped and arguments.names_no_path):
            words = self._narrowed(arguments) or words
        return [executable(), *words]


def _remove_the_dead(folder: Path) -> None:
    """Delete the sockets of processes that were killed."""
    for file in folder.glob("*.*.*"):
        with suppress(PermissionError, ValueError):
            try:
                os.kill(int(file.name.split(".")[1]), 0)
            except ProcessLookupError:
                file.unlink(missing_ok=True)
