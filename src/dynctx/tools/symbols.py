"""The `symbols` tool."""

import asyncio
from typing import Annotated

from pydantic import Field

from dynctx.codebase.format import place_rows
from dynctx.codebase.indexes import SymbolQuestion
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.tools.base import Unlisted, tool
from dynctx.tools.paging import paged
from dynctx.tools.search import WAIT_SECONDS
from dynctx.tools.targets import TargetReader

DESCRIPTION = (
    "Ask the code graph, which resolves imports, about a name or Class.name. blast is all that a change reaches, with "
    "its tests. outline takes a path."
)

_PAGE_ROWS = 120


@tool(DESCRIPTION, kind="search", subject=("kind", "name"), read_only=True, paged=True, from_strategy=True)
async def symbols(
    session: Session,
    kind: SymbolQuestion,
    name: str | None = None,
    offset: Unlisted[Annotated[int, Field(ge=0)] | None] = None,
) -> str:
    if kind == "def" and name and not offset:
        return await TargetReader(session).read([name])
    await session.permit(Action("read", str(session.files.resolve(name if name and kind == "outline" else "."))))
    places, notes = await asyncio.to_thread(session.project.indexes.symbols, kind, name or "", WAIT_SECONDS)
    rows = list(place_rows(kind, places, brief_tests=True))
    page = paged(rows, offset or 1, _PAGE_ROWS, session.limits.page_bytes // 2, "rows")
    return "\n".join([page, *(f"[{note}]" for note in notes)] if page else notes)
