"""How `dynctx mcp call` in the agent's shell reaches the session: a JSON line each way over a private socket."""

import asyncio
import json
import shlex
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dynctx.errors import DynctxError

VARIABLE = "DYNCTX_SESSION_SOCKET"

_LONGEST_REQUEST = 100_000_000

Handler = Callable[[str, str, dict[str, Any]], Awaitable[str]]


class Bridge:
    """Answers the MCP calls that commands in the agent's shell make.

    `folder` holds the socket and a `dynctx` script that uses it. Put that folder first on the shell's PATH.
    """

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._temporary = tempfile.TemporaryDirectory(prefix="dynctx-")  # A socket's path must be short.
        self.folder = Path(self._temporary.name)
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        """Start listening, and write the `dynctx` script."""
        address = self.folder / "socket"
        program = self.folder / "dynctx"
        self._server = await asyncio.start_unix_server(self._answer, address, limit=_LONGEST_REQUEST)
        command = shlex.join(["env", f"{VARIABLE}={address}", sys.executable, "-P", "-m", "dynctx"])
        program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        program.chmod(0o700)

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._temporary.cleanup()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Read one call from a client, carry it out and send back the outcome."""
        tasks: list[asyncio.Future[Any]] = []
        try:
            with suppress(ValueError, TypeError, ConnectionError):
                request = json.loads(await reader.readline())
                call = asyncio.ensure_future(self._outcome(*request))
                disconnect = asyncio.ensure_future(reader.read(1))  # A caller that is killed cancels its call.
                tasks = [call, disconnect]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if call.done():
                    writer.write(json.dumps(call.result()).encode())
                    await writer.drain()
        finally:
            for task in tasks:
                task.cancel()
            writer.close()

    async def _outcome(self, server: str, tool: str, arguments: dict[str, Any]) -> dict[str, str]:
        try:
            return {"text": await self._handler(server, tool, arguments)}
        except DynctxError as error:
            return {"error": str(error)}


def call_through(address: str, server: str, tool: str, arguments: dict[str, Any]) -> str:
    """Call a tool through the session that listens at `address`, and return the reply's text."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            connection.sendall(json.dumps([server, tool, arguments]).encode() + b"\n")
            outcome = json.load(connection.makefile("rb"))
    except (OSError, ValueError) as error:
        raise DynctxError("The session that this shell belongs to did not answer.") from error
    if "error" in outcome:
        raise DynctxError(outcome["error"])
    return str(outcome["text"])
