"""This module gives our agent's grep, search and symbols tools to any other agent, over MCP on stdio."""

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
from pydantic_ai.messages import ToolCallPart

from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.ledger.prices import PriceList
from dynctx.policy.project_settings import project_settings
from dynctx.session.project import Project
from dynctx.session.session import Session
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder
from dynctx.strategies.base import attach
from dynctx.strategies.search import Search
from dynctx.tools.grep import grep
from dynctx.tools.search import search
from dynctx.tools.slips import mended
from dynctx.tools.symbols import symbols

_WINDOW = 100_000


async def serve(root: Path) -> None:
    """Answer on stdio until the client leaves."""
    settings = project_settings(root, {"mode": "read-only"})[0]
    state = ContextState(ModelLimits.sized(_WINDOW, settings.inline_chars, takes_images=False), PriceList("", "", None))
    with tempfile.TemporaryDirectory(prefix="dynctx-") as scratch:
        project = Project(root, SessionFolder(Path(scratch).resolve()), settings, Secrets(os.environ))
        session = Session(project, settings, state, {Search.name: True})
        session.files.uses_pointers = False
        ranked = Search()
        attach(session, [ranked])
        try:
            project.indexes.grep.start()
            await ranked.start()
            server = _server(session)
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            await asyncio.to_thread(project.close_indexes)


def _server(session: Session) -> Server[Any]:
    """Return an MCP server whose tools run in `session`. Its clients have no `$CTX`, so that is not mentioned."""
    tools = {spec.name: spec.bind(session) for spec in (grep, search, symbols)}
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
            if not (tool := tools.get(call.name)):
                raise ToolFailed(f"There is no tool {call.name!r}. The tools are {', '.join(tools)}.")
            part = mended(ToolCallPart(call.name, call.arguments or {}), tool.tool_def)
            arguments = tool.function_schema.validator.validate_python(part.args_as_dict())
            text = await tool.function_schema.function(**arguments)
            failed = False
        except ValidationError as error:
            text = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        except ToolFailed as error:
            text = error.message
        text = session.project.secrets.redact(text).encode(errors="replace").decode()
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server("dynctx", version=version("dynctx"), on_list_tools=list_tools, on_call_tool=call_tool)
