"""The `symbols` tool, and the outline that `read` gives of a large file."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic_ai import Tool

from dynctx.codebase.format import place_rows
from dynctx.codebase.indexes import SymbolQuestion
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.tools.base import tool
from dynctx.tools.paging import paged
from dynctx.tools.search import WAIT_SECONDS

DESCRIPTION = (
    "Ask the code graph, which resolves imports and scopes. def, refs, callers, callees and blast (all that a change "
    "reaches, with its tests) take a name, Class.name or path:name. outline takes a path. conventions gives the "
    "project's layout, naming and test habits."
)

_PAGE_ROWS = 120
_LARGEST_OUTLINED = 2_000_000


def symbols_tool(session: Session) -> Tool[Any]:
    @tool(DESCRIPTION, read_only=True, paged=True)
    async def symbols(
        kind: SymbolQuestion, name: str | None = None, offset: Annotated[int, Field(ge=0)] | None = None
    ) -> str:
        await session.permit(Action("read", str(session.resolve(name if name and kind == "outline" else "."))))
        places, notes = await asyncio.to_thread(session.indexes.symbols, kind, name or "", WAIT_SECONDS)
        page = paged(list(place_rows(kind, places)), offset or 1, _PAGE_ROWS, session.reader.page_bytes // 2, "rows")
        return "\n".join([page, *(f"[{note}]" for note in notes)] if page else notes)

    return symbols


def outline_rows(file: Path, room: int) -> list[str]:
    """In `room` bytes: with signatures if they fit, then with names alone, then without the inner ones."""
    from dynctx.codebase.search.documents import content, outlined

    text = content(str(file.resolve()), _LARGEST_OUTLINED).text
    lines, outline = text.split("\n"), outlined(file.name, text)
    rows: list[str] = []
    for deepest, signatures in ((1, True), (1, False), (0, False)):
        rows = [
            f"{' ' * depth}{each.line}-{each.end} {lines[each.line - 1].strip()[:100] if signatures else each.name}"
            for each, depth in zip(outline.definitions, outline.depths(), strict=True)
            if depth <= deepest + (each.kind == "section") and (each.kind != "variable" or (signatures and not depth))
        ]
        if sum(len(row.encode()) + 1 for row in rows) <= room:
            return rows
    return []
