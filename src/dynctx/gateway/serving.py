"""Runs a gateway on a loopback port."""

import asyncio
import shutil
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn

from dynctx.errors import DynctxError
from dynctx.gateway.conversations import folded_files
from dynctx.gateway.proxy import Gateway
from dynctx.gateway.records import gateway_folder

_GRACE_SECONDS = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals alone. Ctrl+C in a wrapped agent is meant for that agent."""
        yield


@asynccontextmanager
async def serving(gateway: Gateway, port: int = 0) -> AsyncIterator[str]:
    """Serve a gateway while the block runs, and give its address. With port 0, a free one is taken."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        await gateway.close()
        raise DynctxError(f"Port {port} can't be used: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        gateway,
        interface="asgi3",
        http="h11",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=600,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        while not (server.started or running.done()):
            await asyncio.sleep(0.01)
        server.should_exit = True
        await running
        await gateway.close()


def expire_files(days: float) -> None:
    """Delete the records and folded text of the conversations that have had no request for so many days."""
    for records in gateway_folder().glob("*.jsonl"):
        with suppress(OSError):
            if records.stat().st_mtime < time.time() - days * 86_400:
                shutil.rmtree(folded_files() / records.stem[:10], ignore_errors=True)
                records.unlink()
