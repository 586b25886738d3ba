"""The `read` tool."""

import asyncio
import difflib
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic_ai.messages import BinaryContent

from dynctx.errors import DynctxError
from dynctx.events import FileSeen
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.tools.base import tool
from dynctx.tools.outlines import outline_rows
from dynctx.tools.paging import paged
from dynctx.workspace.images import IMAGE_SUFFIXES, load_picture
from dynctx.workspace.pages import read_page
from dynctx.workspace.text import ends_lines_with_cr, file_digest, require_text

DESCRIPTION = (
    "Read a file as numbered lines, view an image, or list a folder. Long files come in pages: "
    "offset is the first line, limit the number of lines, column a byte offset into a very long line."
)

_PAGE_LINES = 2000
_LARGE = 30_000
_LINES_BESIDE_AN_OUTLINE = 100
_QUICKER_THAN_A_THREAD = 20_000
_LARGEST_IMAGE = 50_000_000


@tool(DESCRIPTION, kind="read", subject=("path",), read_only=True, paged=True, asks_permission=True)
async def read(
    session: Session,
    path: str,
    offset: Annotated[int, Field(ge=0)] | None = None,
    limit: Annotated[int, Field(ge=1)] | None = None,
    column: Annotated[int, Field(ge=0)] | None = None,
) -> Any:
    file = session.files.resolve(path)
    await session.permit(Action("read", str(file)))
    if not file.exists():
        raise DynctxError(not_found(session, file))
    session.agents_md.enter(file)
    first = offset or 1
    most = min(filter(None, (limit or _PAGE_LINES, session.settings.read_lines)))
    if file.is_dir():
        entries = await asyncio.to_thread(_entries, session, file)
        return paged(entries, first, most, session.limits.page_bytes, "entries") or "(empty folder)"
    if file.suffix.lower() in IMAGE_SUFFIXES and file.is_file():
        return await _picture(session, file, path)
    page = partial(_text, session, file, first, most, column or 0)
    is_large = file.stat().st_size > min(_LARGE, session.limits.page_bytes)
    if is_large and not (offset or limit or column or most < _PAGE_LINES or file.is_relative_to(session.context.path)):
        page = partial(_outlined, session, file)
    text, seen = page() if file.stat().st_size < _QUICKER_THAN_A_THREAD else await asyncio.to_thread(page)
    if seen:
        session.emit(seen)
    return text


def not_found(session: Session, file: Path) -> str:
    if (original := session.files.original(file)) and original.exists():
        return f"That was not copied to $CTX. It is {session.files.display_path(original)}"
    siblings = _entries(session, file.parent) if file.parent.is_dir() else []
    if near := difflib.get_close_matches(file.name, siblings[:5000], 3, 0.75):
        return f"{session.files.display_path(file)} does not exist. Similar names there: {', '.join(near)}"
    if file.is_relative_to(session.context.path):
        return f"{session.files.display_path(file)} does not exist. Context files expire; make it again if you need it."
    return f"{session.files.display_path(file)} does not exist."


def _entries(session: Session, folder: Path) -> list[str]:
    conceals = session.policy.concealer()
    real = folder.resolve()
    with os.scandir(folder) as entries:
        shown = (entry for entry in entries if not conceals(real / entry.name))
        return sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in shown)


async def _picture(session: Session, file: Path, name: str) -> list[str | BinaryContent]:
    if not session.limits.takes_images:
        raise DynctxError(f"{name} is an image, and this model is not known to take images (setting: images).")
    if file.stat().st_size > _LARGEST_IMAGE:
        raise DynctxError(f"{name} is over {_LARGEST_IMAGE:,} bytes. Scale it down with a command.")
    picture = await asyncio.to_thread(load_picture, file, name)
    caption = f"{name}, {picture.size[0]}x{picture.size[1]} pixels"
    return [caption, BinaryContent(picture.data, media_type=picture.media_type)]


def _outlined(session: Session, file: Path) -> tuple[str, FileSeen | None]:
    require_text(file, session.files.display_path(file))
    room = session.limits.page_bytes // 3
    if not (rows := outline_rows(file, room) if session.arms.get("symbols") else []):
        return _text(session, file, 1, _PAGE_LINES, 0)
    text, seen = _text(session, file, 1, _LINES_BESIDE_AN_OUTLINE, 0, room)
    return "\n".join([text, "Outline, by line. Read a part with offset and limit:", *rows]), seen


def _text(
    session: Session, file: Path, first: int, most: int, column: int, room: int = 0
) -> tuple[str, FileSeen | None]:
    """A page and, for a file of the user's, its version: taken first, so that a change meanwhile counts as unseen."""
    require_text(file, session.files.display_path(file))
    digest = None if file.is_relative_to(session.context.path) else file_digest(file)
    page = read_page(file, first, most, room or session.limits.page_bytes, column)
    whole = first == 1 and not column and not page.more
    seen = FileSeen(path=str(file.resolve()), digest=digest, whole=whole) if digest else None
    if not page.lines:
        size = "" if page.total is None else f": it has {page.total:,} lines"
        return "(empty file)" if page.total == 0 else f"(the file ends before line {first}{size})", seen
    rows = [f"{number}\t{line}" for number, line in enumerate(page.lines, first)]
    last = first + len(rows) - 1
    if page.total == 1 and ends_lines_with_cr(page.lines[0]):
        rows.append("[Its lines end in CR alone, so every tool counts them as one.]")
    if page.cut_at is not None:
        rows.append(f"[Line {first} goes on: offset={first}, column={page.cut_at}. The next is offset={last + 1}.]")
    elif page.more:
        total = "" if page.total is None else f" of {page.total}"
        rows.append(f"[Lines {first}-{last}{total}. More: offset={last + 1}.]")
    return "\n".join(rows), seen
