"""Every built-in tool. The model is offered the core ones in this order, and then those that strategies bring."""

from typing import Any

from pydantic_ai import Tool

from dynctx.session.session import Session
from dynctx.tools.agent import agent
from dynctx.tools.base import ToolSpec
from dynctx.tools.edit import edit
from dynctx.tools.explore import explore
from dynctx.tools.grep import grep
from dynctx.tools.mcp import mcp
from dynctx.tools.read import read
from dynctx.tools.search import search
from dynctx.tools.shell import shell
from dynctx.tools.symbols import symbols
from dynctx.tools.write import write

TOOLS: dict[str, ToolSpec] = {
    spec.name: spec for spec in (read, write, edit, shell, grep, search, symbols, mcp, explore, agent)
}


def core_tools(session: Session, *, read_only: bool) -> list[Tool[Any]]:
    """Return the tools that a session has whatever its strategies."""
    specs = (spec for spec in TOOLS.values() if not spec.from_strategy)
    return [spec.bind(session) for spec in specs if spec.read_only or not read_only]
