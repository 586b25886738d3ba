"""`symbols`: the code graph is offered, and a large file is first read as its outline. The control is neither."""

from typing import Any

from pydantic_ai import Tool

from dynctx.strategies.base import Strategy
from dynctx.tools.symbols import outline_rows, symbols_tool


class Symbols(Strategy):
    name = "symbols"

    def for_subagent(self) -> Strategy:
        return Symbols()

    def tools(self) -> list[Tool[Any]]:
        return [symbols_tool(self.session)]

    async def start(self) -> None:
        self.session.outline = outline_rows
