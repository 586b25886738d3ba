"""`symbols`: the code graph is offered, and a large file is first read as its outline. The control is neither."""

from typing import Any

from pydantic_ai import Tool

from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.tools.symbols import symbols


class Symbols(BuiltIn):
    """Offers the `symbols` tool."""

    name = "symbols"

    def for_subagent(self) -> Strategy:
        return Symbols()

    def tools(self) -> list[Tool[Any]]:
        return [symbols.bind(self.session)]
