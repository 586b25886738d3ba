"""The `search` tool."""

import asyncio
from pathlib import Path

from dynctx.codebase.format import hit_rows
from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.tools.base import tool
from dynctx.tools.locating import not_found

DESCRIPTION = (
    "Find code by meaning, when you have no name to read or grep. query is a question, an issue or a traceback."
)

WAIT_SECONDS = 20.0
_HITS = 8
_SUGGESTIONS = 4


@tool(DESCRIPTION, kind="search", subject=("query", "path"), read_only=True, paged=True, from_strategy=True)
async def search(session: Session, query: str, path: str | None = None) -> str:
    target = session.files.resolve(path or ".")
    await session.permit(Action("read", str(target)))
    if not target.exists():
        raise DynctxError(not_found(session, target))
    in_context = target.resolve().is_relative_to(session.context.path)
    indexes = session.project.context_indexes if in_context else session.project.indexes
    count = max(2, min(_HITS, session.limits.page_bytes // 1000))
    hits, notes = await asyncio.to_thread(indexes.search, query, count, target, WAIT_SECONDS)
    rows = list(hit_rows(hits, "$CTX/" if in_context else "")) or ["No hits."]
    return "\n".join([*rows, *(f"[{note}]" for note in notes)])


def suggestions(session: Session, query: str, target: Path) -> list[str]:
    """Return the best hits, for a grep that found nothing or too much. It does not wait for an index."""
    if not target.is_relative_to(session.root) or not target.is_dir():
        return []
    try:
        hits = session.project.indexes.search(query, _SUGGESTIONS, target, 0).items
    except DynctxError:
        return []
    return ["Best hits of search:", *hit_rows(hits, lines=False)] if hits else []
