"""Starting servers just to check that they work."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.mcp.config import Entry
from dynctx.mcp.server import Server
from dynctx.store.secrets import Secrets


async def try_servers(entries: Sequence[Entry], root: Path, settings: Settings) -> list[str | None]:
    """Start and stop each server, and return its problem or None. An untrusted server is not started."""
    environment = Secrets(os.environ).withheld_from(os.environ, settings.pass_env)
    servers = [Server(entry, root, settings, lambda: environment) for entry in entries]
    try:
        await asyncio.gather(*filter(None, (server.start() for server in servers)))
        return [server.problem for server in servers]
    finally:
        await asyncio.gather(*(server.close() for server in servers))
