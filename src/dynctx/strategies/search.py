"""`search`: ranked search is offered, and a grep that misses is answered with its best hits. The control is neither."""

import asyncio
import threading
from contextlib import suppress
from typing import Any

from pydantic_ai import Tool

from dynctx.codebase.grep.manager import worth_indexing
from dynctx.errors import DynctxError
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.tools.search import search

LARGE_PROJECT = "This project is large. Where you have no exact name, start with search: a broad grep will flood you."

_FILES_TOO_MANY_TO_WAIT_FOR = 200
_FILES_OF_A_LARGE_PROJECT = 1000


class Search(BuiltIn):
    """Offers the `search` tool, and builds its index ahead of the first call in a large project."""

    name = "search"
    _is_first_step = True

    def for_subagent(self) -> Strategy:
        return Search()

    def tools(self) -> list[Tool[Any]]:
        return [search.bind(self.session)]

    async def start(self) -> None:
        threading.Thread(target=self._prepare, name="search index", daemon=True).start()

    async def before_step(self) -> None:
        """In a large project, say once that a search is the quickest way in. Elsewhere the tool is seldom needed."""
        if self._is_first_step and not self.session.state.conversation.step:
            self._is_first_step = False
            if await asyncio.to_thread(worth_indexing, self.session.root, _FILES_OF_A_LARGE_PROJECT):
                self.session.note(self.name, LARGE_PROJECT, topic="large project")

    def _prepare(self) -> None:
        with suppress(DynctxError, OSError):  # The tool gives the reason when it is called.
            if worth_indexing(self.session.root, _FILES_TOO_MANY_TO_WAIT_FOR):
                self.session.project.indexes.ranked.prepare()
