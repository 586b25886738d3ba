"""`search`: ranked search is offered, and a grep that misses is answered with its best hits. The control is neither."""

import threading
from contextlib import suppress
from typing import Any

from pydantic_ai import Tool

from dynctx.codebase.grep.manager import worth_indexing
from dynctx.errors import DynctxError
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.tools.search import search

_FILES_TOO_MANY_TO_WAIT_FOR = 200


class Search(BuiltIn):
    """Offers the `search` tool, and builds its index ahead of the first call in a large project."""

    name = "search"

    def for_subagent(self) -> Strategy:
        return Search()

    def tools(self) -> list[Tool[Any]]:
        return [search.bind(self.session)]

    async def start(self) -> None:
        threading.Thread(target=self._prepare, name="search index", daemon=True).start()

    def _prepare(self) -> None:
        with suppress(DynctxError, OSError):  # The tool gives the reason when it is called.
            if worth_indexing(self.session.root, _FILES_TOO_MANY_TO_WAIT_FOR):
                self.session.project.indexes.ranked.prepare()
