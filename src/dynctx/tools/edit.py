"""The `edit` tool."""

import asyncio

from pydantic import BaseModel, ConfigDict

from dynctx.errors import DynctxError
from dynctx.events import FileSeen
from dynctx.session.session import Session
from dynctx.text import first_few
from dynctx.tools.base import tool
from dynctx.tools.changes import file_to_change, save_change
from dynctx.tools.read import not_found
from dynctx.workspace.edits import Replacement, apply_replacements
from dynctx.workspace.text import decode, digest, require_text

DESCRIPTION = (
    "Replace old with new in a file. old must match exactly, without read's line numbers, and only once "
    "unless replace_all. For several changes give edits instead: they apply in order, all or none."
)


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    old: str
    new: str
    replace_all: bool | None = None


@tool(DESCRIPTION, kind="edit", subject=("path",), asks_permission=True)
async def edit(
    session: Session,
    path: str,
    old: str | None = None,
    new: str | None = None,
    replace_all: bool | None = None,
    edits: list[_Edit] | None = None,
) -> str:
    replacements = [Replacement(item.old, item.new, bool(item.replace_all)) for item in edits or ()]
    if old or new or not edits:
        if old is None or new is None:
            raise DynctxError("Give both old and new, or edits.")
        replacements.insert(0, Replacement(old, new, bool(replace_all)))
    file, before = await file_to_change(session, path)
    if before is None:
        raise DynctxError(not_found(session, file))
    require_text(file, path)
    after, lines = await asyncio.to_thread(apply_replacements, before, replacements)
    await save_change(session, path, file, before, after)
    report = f"Edited {path} at {'lines' if len(lines) > 1 else 'line'} {first_few(lines, 20)}."
    seen = session.files.seen.get(str(file))
    stale = seen if seen and seen.digest != digest(before) else None
    if stale:
        report += " It had also changed since you read it; that change is kept."
    known = stale.digest if stale else digest(after)
    session.emit(FileSeen(path=str(file), digest=known, whole=bool(seen and seen.whole), changed=True))
    if decode(before).encode() != before and not all(item.new.isascii() for item in replacements):
        report += " The file is not valid UTF-8, but your text was written as UTF-8: check its encoding."
    return report
