"""grep, search and symbols for any other agent, over MCP on stdio. They are our own agent's tools, without a model."""

import asyncio
import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError
from pydantic_ai.exceptions import ToolFailed

from dynctx.ledger.prices import PriceList
from dynctx.policy.project_settings import project_settings
from dynctx.session.session import Reader, Session
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder
from dynctx.strategies.search import Search
from dynctx.tools import search
from dynctx.tools.grep import grep_tool
from dynctx.tools.symbols import symbols_tool

_WINDOW = 100_000


class _Guest(Session):
    def name(self, path: Path) -> str:
        """Other agents have no `$CTX`."""
        return str(path) if path.is_relative_to(self.context.path) else super().name(path)


async def serve(root: Path) -> None:
    settings = project_settings(root, {"mode": "read-only"})[0]
    reader = Reader.sized(_WINDOW, settings.inline_chars, takes_images=False)
    with tempfile.TemporaryDirectory(prefix="dynctx-") as scratch:
        folder, prices = SessionFolder(Path(scratch).resolve()), PriceList("", "", None)
        session = _Guest(root, folder, settings, reader, prices, Secrets(os.environ), None)
        session.subscribe(session.observe)
        (ranked := Search()).session = session
        try:
            session.indexes.grep.start()
            await ranked.start()
            server = _server(session)
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            await asyncio.to_thread(session.close_indexes)


def _server(session: Session) -> Server[Any]:
    described = search.DESCRIPTION.partition("; $CTX")[0] + "."
    tools = {
        each.name: each
        for each in (grep_tool(session, None), search.search_tool(session, described), symbols_tool(session))
    }
    hints = types.ToolAnnotations(read_only_hint=True)
    listed = [
        types.Tool(
            name=name, description=each.description, input_schema=each.function_schema.json_schema, annotations=hints
        )
        for name, each in tools.items()
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        failed = True
        try:
            if not (own := tools.get(call.name)):
                raise ToolFailed(f"There is no tool {call.name!r}. The tools are {', '.join(tools)}.")
            arguments = own.function_schema.validator.validate_python(call.arguments or {})
            text, failed = await own.function_schema.function(**arguments), False
        except ValidationError as error:
            text = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        except ToolFailed as error:
            text = error.message
        text = session.secrets.redact(text).encode(errors="replace").decode()
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server("dynctx", version=version("dynctx"), on_list_tools=list_tools, on_call_tool=call_tool)
