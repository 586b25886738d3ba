"""`mcp`: servers and tool names in the prompt, descriptions in `$CTX/mcp`, and one tool that calls them all."""

import asyncio
import json
import re
import shutil
from collections.abc import Callable
from typing import Any

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, ToolSearch, WrapToolExecuteHandler
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.events import Event, KeptOut, Note, Notice
from dynctx.ledger.estimate import estimate_tokens, most_tokens
from dynctx.mcp.bridge import Bridge
from dynctx.mcp.catalogue import Catalogue
from dynctx.mcp.config import load_entries
from dynctx.mcp.folders import write_catalogue, write_status
from dynctx.mcp.server import Server
from dynctx.mcp.signatures import signature
from dynctx.store.names import safe_names
from dynctx.strategies.base import BuiltIn, Strategy, fitting
from dynctx.tools.mcp import McpCaller, direct_tool, mcp

INSTRUCTIONS = (
    "MCP tools are in $CTX/mcp/SERVER/: index.md has a line for each (grep it), TOOL.md its signature, status.md "
    "any problem. To loop or pipe, run `dynctx mcp call SERVER TOOL JSON` in the shell. Servers:"
)

_NAMES_BUDGET = 200
_UP_FRONT_BUDGET = 350
"""A look-up is a request of its own, which costs more than rereading this many tokens in ten others."""
_MOST_TOOLS_UP_FRONT = 4
_LISTING_SECONDS = 15.0


class ServerUser(BuiltIn):
    """Sets up the configured servers and the shell's bridge to them, for the strategy and for its controls."""

    name = "mcp"

    def __init__(self) -> None:
        self.servers: dict[str, Server] = {}
        self._bridge: Bridge | None = None
        self._problems: dict[str, str | None] = {}

    async def start(self) -> None:
        session = self.session
        problems: list[str] = []
        for entry in load_entries(session.root, session.settings, problems):
            if entry.is_foreign and not entry.trusted:
                problems.append(f"Ignoring the MCP server {entry.name}, as {entry.problem}.")
                continue
            session.project.secrets.add(entry.secrets)
            server = Server(entry, session.root, session.settings, session.project.shell.supervise)
            server.on_change = self.changed
            self.servers[entry.name] = server
        for notice in [*problems, *session.policy.new_notices(None, self.servers)]:
            session.emit(Notice(text=notice))
        self.caller = McpCaller(session, self.servers)
        if self.servers:
            self._bridge = Bridge(self.caller.for_shell)
            await self._bridge.open()
            session.project.shell.put_on_path(self._bridge.folder)
            session.policy.judged_later.append(("dynctx", "mcp", "call"))

    def changed(self, server: Server, before: Catalogue | None) -> None:
        """React to a server's new state. `before` is the list of tools that it had."""
        if server.problem and server.problem != self._problems.get(server.name):
            self.session.emit(Notice(text=f"The MCP server {server.name} is unavailable: {server.problem}"))
        self._problems[server.name] = server.problem

    async def close(self) -> None:
        if self._bridge:
            self._bridge.close()
        await asyncio.gather(*(server.close() for server in self.servers.values()))


class Mcp(ServerUser):
    """Lists the servers in the prompt, and keeps `$CTX/mcp` up to date."""

    def __init__(self) -> None:
        super().__init__()
        self._folders: dict[str, str] = {}
        self._instructions: str | None = None
        self._waited_for: set[str] = set()
        self._uncounted: set[str] = set()
        self._counted = False
        self._has_sent_signatures = False

    def control(self) -> Strategy:
        return EverySchema()

    def get_instructions(self) -> str | None:
        return self._instructions

    def tools(self) -> list[Tool[Any]]:
        return [mcp.bind(self.caller)] if self.servers else []

    def observe(self, event: Event) -> None:
        if isinstance(event, KeptOut) and event.source == self.name:
            self._counted = True

    async def start(self) -> None:
        await super().start()
        shutil.rmtree(self.session.context.path / self.name, ignore_errors=True)
        self._folders = safe_names(self.servers)
        self._uncounted = set() if self._counted else set(self.servers)
        for server in self.servers.values():
            if not server.catalogue:
                server.start()
            self.changed(server, None)
        if self.servers:
            up_front = self._signatures()
            self._has_sent_signatures = bool(up_front)
            self._instructions = up_front or f"{INSTRUCTIONS}\n{self._server_list()}"

    def _signatures(self) -> str | None:
        """Return every tool's signature, if they are all known and cost less than looking them up would."""
        sections = []
        for server in self.servers.values():
            if server.problem or not server.catalogue or len(server.catalogue.callable()) > _MOST_TOOLS_UP_FRONT:
                return None
            signatures = (signature(tool).strip() for tool in server.catalogue.callable().values())
            sections.append("\n".join([f"The MCP server {server.name} has these tools:", *signatures]))
        text = "\n\n".join(sections)
        return text if most_tokens(text) <= _UP_FRONT_BUDGET else None

    def changed(self, server: Server, before: Catalogue | None) -> None:
        super().changed(server, before)
        folder = self.session.context.folder(self.name) / self._folders[server.name]
        if server.catalogue and server.catalogue != before:
            write_catalogue(folder, server.catalogue)
            if before and (news := _describe_changes(before, server.catalogue)):
                self.session.emit(Note(source=self.name, text=f"The tools of {server.name} have changed. {news}"))
        write_status(folder, server.status, server.catalogue)

    async def before_step(self) -> None:
        """Record the tokens of the schemas that are kept out of the prompt, once for each server that is listed."""
        listed = {name: found for name in self._uncounted if (found := self.servers[name].catalogue)}
        if listed and not self._has_sent_signatures:
            self._uncounted -= listed.keys()
            specs = [[tool.name, tool.description, tool.parameters] for each in listed.values() for tool in each.tools]
            self.session.emit(KeptOut(source=self.name, tokens=estimate_tokens(json.dumps(specs))))

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        """Hold a look into `$CTX/mcp` until the servers that it may concern have listed their tools."""
        unlisted = [server for server in self.servers.values() if server.starting and not server.catalogue]
        reads_whole_context = self.session.context.expand(str(args.get("path"))) == self.session.context.path
        if unlisted and (reads_whole_context or self.claims(call.tool_name, args)):
            mentioned = set(re.findall(r"/mcp/([\w-]+)", json.dumps(args, default=str))) & set(self._folders.values())
            wanted = [server for server in unlisted if not mentioned or self._folders[server.name] in mentioned]
            await self._wait_for_tools(wanted)
        return await handler(args)

    async def _wait_for_tools(self, servers: list[Server]) -> None:
        """Wait for servers to list their tools, only once for each, and tell the model of those that still have not."""
        starts = [server.start() for server in servers if server.name not in self._waited_for]
        if tasks := [task for task in starts if task]:
            await asyncio.wait(tasks, timeout=min(_LISTING_SECONDS, self.session.settings.mcp_start_timeout + 5))
        self._waited_for |= {server.name for server in servers}
        if late := [server.name for server in servers if not server.catalogue]:
            self.session.note(self.name, f"No tools are listed yet for {', '.join(late)}: see status.md.")

    def _server_list(self) -> str:
        """List every server that fits the budget, then the tools of as many as fit, the smallest first."""
        labels = {name: self._label(server) for name, server in self.servers.items()}
        shown = fitting(list(labels.values()), _NAMES_BUDGET)
        if len(shown) < len(labels):
            return f"{', '.join(shown)} and {len(labels) - len(shown)} more: read $CTX/mcp."
        room = _NAMES_BUDGET - most_tokens("\n".join(shown))
        listed = {name: server.catalogue.callable() for name, server in self.servers.items() if server.catalogue}
        for name in sorted(listed, key=lambda name: len(listed[name])):
            tools = ", ".join(" ".join(tool.split()) for tool in listed[name])
            if tools and most_tokens(tools) <= room:
                room -= most_tokens(tools)
                labels[name] += f": {tools}"
        return "\n".join(labels.values())

    def _label(self, server: Server) -> str:
        """Return a server's name for the prompt, with its folder if that differs, and its number of tools."""
        folder = self._folders[server.name]
        name = server.name if folder == server.name else f"{json.dumps(server.name[:100])} in {folder}/"
        if server.problem:
            return f"{name} (unavailable)"
        if server.catalogue:
            return f"{name} ({len(server.catalogue.tools)})"
        return name


class EverySchema(ServerUser):
    """Offers each tool with its schema, as the control for `Mcp`.

    The tools are all in the prompt or, if the setting `mcp_control` says so, behind pydantic-ai's tool search.
    """

    async def start(self) -> None:
        await super().start()
        starts = [server.start() for server in self.servers.values() if not server.catalogue]
        await asyncio.gather(*(task for task in starts if task))
        for server in self.servers.values():
            self.changed(server, None)
        self._deferred = self.session.settings.mcp_control == "tool-search"
        specs = {
            f"mcp__{server.name}__{spec.name}": (server.name, spec)
            for server in self.servers.values()
            for spec in (server.catalogue.callable().values() if server.catalogue else ())
        }
        self._tools = [
            direct_tool(self.caller, *specs[name], safe, deferred=self._deferred)
            for name, safe in safe_names(specs).items()
        ]

    def tools(self) -> list[Tool[Any]]:
        return self._tools

    def companions(self) -> list[AbstractCapability[Any]]:
        return [ToolSearch("keywords")] if self._deferred and self._tools else []

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return tool == ToolSearch.function_tool_name


class SharedServers(BuiltIn):
    """Gives a subagent the `mcp` tool, for the tools of its parent's servers that `may_call` accepts."""

    name = "mcp"

    def __init__(self, parent: ServerUser, may_call: Callable[[str], bool]) -> None:
        self._parent = parent
        self._may_call = may_call

    def get_instructions(self) -> str | None:
        return self._parent.get_instructions() if isinstance(self._parent, Mcp) else None

    def tools(self) -> list[Tool[Any]]:
        return [mcp.bind(McpCaller(self.session, self._parent.servers, self._may_call))]


def _describe_changes(before: Catalogue, after: Catalogue) -> str:
    """Say which tools are new, gone or altered."""
    old = before.callable()
    new = after.callable()
    changes = {
        "New": [name for name in new if name not in old],
        "Gone": [name for name in old if name not in new],
        "Altered": [name for name in new if name in old and old[name].parameters != new[name].parameters],
    }
    sentences = []
    for kind, names in changes.items():
        if len(names) > 10:
            names = [*names[:10], "…"]
        if names:
            sentences.append(f"{kind}: {', '.join(names)}.")
    return " ".join(sentences)
