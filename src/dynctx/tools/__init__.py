"""The tools that every session has, with the words that the model reads."""

from typing import Any

from pydantic_ai import Tool

from dynctx.session.agents_md import AgentsMdLoader
from dynctx.session.session import Session
from dynctx.tools.edit import edit_tool, write_tool
from dynctx.tools.grep import grep_tool
from dynctx.tools.read import read_tool
from dynctx.tools.shell import shell_tool


def core_tools(session: Session, guidance: AgentsMdLoader, *, read_only: bool) -> list[Tool[Any]]:
    changing = () if read_only else (write_tool, edit_tool, shell_tool)
    return [make(session, guidance) for make in (read_tool, *changing, grep_tool)]
