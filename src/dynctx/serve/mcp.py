"""This module gives our agent's grep, search, symbols and read tools to any other agent, over MCP on stdio."""

import asyncio
import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import Field, ValidationError
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart

from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.errors import DynctxError
from dynctx.ledger.prices import PriceList
from dynctx.policy.project_settings import project_settings
from dynctx.session.project import Project
from dynctx.session.session import Session
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder
from dynctx.strategies.base import attach
from dynctx.strategies.search import Search
from dynctx.tools.base import tool
from dynctx.tools.grep import grep
from dynctx.tools.search import search
from dynctx.tools.slips import mended
from dynctx.tools.symbols import symbols
from dynctx.tools.targets import TargetReader
from dynctx.workspace.web import is_url

_WINDOW = 100_000
_INSTRUCTIONS = (
    "These tools find code in this project, as it is now. If you know a definition's name, call read with it: there is "
    "no need to grep first, or to read its whole file. If you know only what the code does, or have an issue or a "
    "traceback, call search. For exact text, call grep. Before you change or delete a definition, ask symbols for its "
    "callers, subclasses or blast."
)


@tool(
    "Read definitions by name, many in one call. Each target is NAME or Class.NAME (found anywhere, with no need to "
    "grep first), FILE:NAME, FILE:10-40, FILE:-20 (its end) or FILE.",
    kind="read",
    read_only=True,
)
async def read(session: Session, targets: Annotated[list[str], Field(min_length=1)]) -> str:
    if any(is_url(target.strip()) for target in targets):
        raise DynctxError("This server reads only the project's files, and no URL.")
    return await TargetReader(session).read(targets)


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
            project.indexes.grep.serve()
            await ranked.start()
            server = _server(session)
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            await asyncio.to_thread(project.close_indexes)


def _server(session: Session) -> Server[Any]:
    """Return an MCP server whose tools run in `session`. Its clients have no `$CTX`, so that is not mentioned."""
    tools = {spec.name: spec.bind(session) for spec in (grep, search, symbols, read)}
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
            if not (called := tools.get(call.name)):
                raise ToolFailed(f"There is no tool {call.name!r}. The tools are {', '.join(tools)}.")
            part = mended(ToolCallPart(call.name, call.arguments or {}), called.tool_def)
            arguments = called.function_schema.validator.validate_python(part.args_as_dict())
            text = await called.function_schema.function(**arguments)
            failed = False
        except ValidationError as error:
            text = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        except ToolFailed as error:
            text = error.message
        text = session.project.secrets.redact(text).encode(errors="replace").decode()
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server(
        "dynctx",
        version=version("dynctx"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
