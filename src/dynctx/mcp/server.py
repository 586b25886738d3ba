"""One configured server: its catalogue, its status, and a connection that is made when it is needed."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.mcp.catalogue import Catalogue, CatalogueCache, ToolSpec
from dynctx.mcp.config import Entry
from dynctx.mcp.replies import Reply, SessionExpired
from dynctx.mcp.signatures import index_line
from dynctx.text import counted

if TYPE_CHECKING:
    from dynctx.mcp.connection import Connection


class Server:
    """One configured server. It answers from its cached catalogue where it can, and connects when it must."""

    def __init__(
        self, entry: Entry, root: Path, settings: Settings, environment: Callable[[], Mapping[str, str]]
    ) -> None:
        self.entry = entry
        self.name = entry.name
        self.problem = entry.problem
        """Why it can't be used just now."""
        self.on_change: Callable[[Server, Catalogue | None], None] = lambda server, before: None
        """Called with the earlier catalogue whenever the status or the catalogue may have changed."""
        self._root = root
        self._settings = settings
        self._environment = environment
        self._cache = CatalogueCache(entry.launch, root) if entry.launch else None
        self.catalogue = self._cache.load() if self._cache else None
        self._connection: Connection | None = None
        self._refused: set[str] = set()
        self._starting: asyncio.Task[None] | None = None

    @property
    def starting(self) -> bool:
        return bool(self._starting and not self._starting.done())

    @property
    def status(self) -> str:
        """Return the server's state in words, for the user and the model."""
        if self.problem:
            status = f"Unavailable: {self.problem}"
            if self.entry.launch:
                status += "\nThe next call tries again."
            return status
        if not self.catalogue:
            return "Still starting." if self.starting else "Not listed yet."
        count = counted(len(self.catalogue.tools), "tool")
        return f"Connected, with {count}." if self._connection else f"Ready, with {count}. It starts when called."

    def start(self) -> asyncio.Task[None] | None:
        """Connect in the background, unless the server is connected or can't be. Return the latest attempt."""
        if self.entry.launch and not self.starting and not (self._connection and self._connection.usable):
            self._starting = asyncio.create_task(self._connect())
        return self._starting

    async def connect(self) -> None:
        """Wait until the server is connected, or raise with the reason why it is unavailable."""
        if task := self.start():
            await asyncio.shield(task)
        if self.problem:
            raise DynctxError(f"The server {self.name} is unavailable: {self.problem}")

    async def tool(self, name: str, arguments: dict[str, Any]) -> ToolSpec:
        """Return the named tool, or raise if there is none or the arguments don't fit it.

        A cached catalogue is enough to tell, unless it lacks the name.
        """
        from dynctx.mcp.validate import check_arguments, nearest

        if not (self.catalogue and name in self.catalogue.callable()):
            await self.connect()
        tools = self.catalogue.callable() if self.catalogue else {}
        if name not in tools:
            lines = (index_line(tools[near]) for near in nearest(name, tools))
            raise DynctxError("\n".join([f"{self.name} has no tool {name[:100]!r}. The nearest are:", *lines]))
        try:
            check_arguments(tools[name], arguments)
        except DynctxError:
            # The cached catalogue may be out of date. Refuse once without connecting, then check afresh.
            if name not in self._refused or self._connection:
                self._refused.add(name)
                raise
            await self.connect()
            return await self.tool(name, arguments)
        return tools[name]

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        """Call a tool, connecting first if need be.

        The call is sent again only after an expired session. After any other failure it may have had its effect.
        """
        try:
            return await self._call(name, arguments)
        except SessionExpired:
            return await self._call(name, arguments)

    async def _call(self, name: str, arguments: dict[str, Any]) -> Reply:
        await self.connect()
        tool = await self.tool(name, arguments)  # Connecting may have brought a newer catalogue.
        assert self._connection
        assert self.catalogue
        is_tool = any(tool is own for own in self.catalogue.tools)
        timeout = (self.entry.launch and self.entry.launch.call_seconds) or self._settings.mcp_timeout
        try:
            return await self._connection.call(name, arguments, timeout, is_tool=is_tool)
        except DynctxError as error:
            if not self.problem:
                raise
            raise DynctxError(f"{error} The next call starts {self.name} again. Cause: {self.problem}") from error

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        if self._connection:
            await self._connection.close()

    async def _connect(self) -> None:
        if self._connection:
            await self._connection.close()
        # Importing the SDK takes most of a second, so it is done late and off the event loop.
        module = await asyncio.to_thread(import_module, "dynctx.mcp.connection")
        connection = module.Connection(
            self.entry,
            self._root,
            self._environment(),
            self._settings.mcp_start_timeout,
            self._on_listed,
            self._on_lost,
        )
        self._connection = connection
        await connection.settled.wait()

    def _on_listed(self, catalogue: Catalogue) -> None:
        before = self.catalogue
        self.problem = None
        if launch := self.entry.launch:
            catalogue = catalogue.model_copy(update={"tools": [t for t in catalogue.tools if launch.offers(t.name)]})
        self.catalogue = Catalogue.model_validate(self._redacted(catalogue.model_dump()))
        if self._cache and self.catalogue != before:
            with suppress(OSError):
                self._cache.save(self.catalogue)
        self.on_change(self, before)

    def _on_lost(self, reason: str) -> None:
        self.problem = reason
        self.on_change(self, self.catalogue)

    def _redacted(self, data: dict[str, Any]) -> Any:
        """Return a catalogue's data with secrets masked, as servers quote them in descriptions and defaults.

        The tools' names are left alone, so that they stay callable.
        """
        clean = json.loads(json.dumps(data), object_hook=lambda item: {k: self._masked(v) for k, v in item.items()})
        for tool, original in zip(clean["tools"], data["tools"], strict=True):
            tool["name"] = original["name"]
        return clean

    def _masked(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        return self.entry.redact(value) if isinstance(value, str) else value


def find_server(servers: Mapping[str, Server], name: str) -> Server:
    """Return the named server, or raise with the names that are most like it."""
    from dynctx.mcp.validate import nearest

    if name not in servers:
        known = ", ".join(nearest(name, servers, 10)) or "none"
        raise DynctxError(f"There is no MCP server {name[:100]!r}. The nearest are: {known}")
    return servers[name]
