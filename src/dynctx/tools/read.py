"""The `read` tool. Its `targets` are in `targets.py`; here are whole files by the page, images and folders."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic_ai.messages import BinaryContent

from dynctx.errors import DynctxError
from dynctx.events import FileSeen
from dynctx.session.session import Session
from dynctx.tools.base import Unlisted, tool
from dynctx.tools.locating import as_text_file, folder_entries, readable
from dynctx.tools.outlines import LARGE_FILE, outline_rows
from dynctx.tools.paging import paged
from dynctx.tools.targets import TargetReader
from dynctx.tools.web import read_url
from dynctx.workspace.images import IMAGE_SUFFIXES, load_picture
from dynctx.workspace.pages import read_page
from dynctx.workspace.text import ends_lines_with_cr, file_digest
from dynctx.workspace.web import is_url

DESCRIPTION = (
    "Read many targets in one call. Each is NAME or Class.NAME (that definition, found anywhere, with no need to grep "
    "first), FILE:NAME, FILE:10-40, FILE:-20 (its end) or FILE. Or give path, for numbered lines, an image, a folder "
    "or a URL."
)

_PAGE_LINES = 2000
_LINES_BESIDE_AN_OUTLINE = 100
_QUICKER_THAN_A_THREAD = 20_000
_LARGEST_IMAGE = 50_000_000


@tool(
    DESCRIPTION,
    kind="read",
    subject=("path", "targets"),
    aliases={"paths": "targets", "files": "targets", "target": "targets", "start_line": "offset"},
    read_only=True,
    paged=True,
    asks_permission=True,
)
async def read(
    session: Session,
    targets: list[str] | None = None,
    path: str | None = None,
    offset: Unlisted[Annotated[int, Field(ge=0)] | None] = None,
    limit: Unlisted[Annotated[int, Field(ge=1)] | None] = None,
    column: Unlisted[Annotated[int, Field(ge=0)] | None] = None,
) -> Any:
    if targets and not (path and (offset or limit)):
        return await TargetReader(session).read([path, *targets] if path and path not in targets else targets)
    if path is None or targets:
        raise DynctxError("Give targets, or path. offset and limit go with path alone.")
    if is_url(path):
        return await read_url(session, path)
    file = await readable(session, path)
    first = offset or 1
    most = min(filter(None, (limit or _PAGE_LINES, session.settings.read_lines)))
    if file.is_dir():
        entries = await asyncio.to_thread(folder_entries, session, file)
        return paged(entries, first, most, session.limits.page_bytes, "entries") or "(empty folder)"
    if file.suffix.lower() in IMAGE_SUFFIXES and file.is_file():
        return await _picture(session, file, path)

    text_file = await as_text_file(session, file)
    size = text_file.stat().st_size
    page = partial(_page, text_file, first, most, column or 0, session.limits.page_bytes)
    is_ours = file.is_relative_to(session.context.path)
    wants_all = not (offset or limit or column or most < _PAGE_LINES or is_ours)
    if wants_all and size > min(LARGE_FILE, session.limits.page_bytes) and session.arms.get("symbols"):
        page = partial(_start_and_outline, text_file, session.limits.page_bytes)

    def version_and_page() -> tuple[str | None, str, bool]:
        """The version is taken first, so that a change meanwhile counts as unseen."""
        return None if is_ours else file_digest(file), *page()

    is_small = size < _QUICKER_THAN_A_THREAD
    digest, text, is_whole = version_and_page() if is_small else await asyncio.to_thread(version_and_page)
    if digest:
        session.emit(FileSeen(path=str(file.resolve()), digest=digest, whole=is_whole))
    if text_file != file and not is_whole:
        text += f"\n[To search its text, grep {session.files.display_path(text_file)}]"
    return text


async def _picture(session: Session, file: Path, name: str) -> list[str | BinaryContent]:
    if not session.limits.takes_images:
        raise DynctxError(f"{name} is an image, and this model is not known to take images (setting: images).")
    if file.stat().st_size > _LARGEST_IMAGE:
        raise DynctxError(f"{name} is over {_LARGEST_IMAGE:,} bytes. Scale it down with a command.")
    picture = await asyncio.to_thread(load_picture, file, name)
    caption = f"{name}, {picture.size[0]}x{picture.size[1]} pixels"
    return [caption, BinaryContent(picture.data, media_type=picture.media_type)]


def _start_and_outline(file: Path, room: int) -> tuple[str, bool]:
    if not (rows := outline_rows(file, room // 3)):
        return _page(file, 1, _PAGE_LINES, 0, room)
    text, is_whole = _page(file, 1, _LINES_BESIDE_AN_OUTLINE, 0, room // 3)
    return "\n".join([text, "Outline, by line. Read the parts that you need as targets:", *rows]), is_whole


def _page(file: Path, first: int, most: int, column: int, room: int) -> tuple[str, bool]:
    """Return numbered lines with the way to the next page, and whether they are the whole file."""
    page = read_page(file, first, most, room, column)
    is_whole = first == 1 and not column and not page.more
    if not page.lines:
        size = "" if page.total is None else f": it has {page.total:,} lines"
        return "(empty file)" if page.total == 0 else f"(the file ends before line {first}{size})", is_whole
    rows = [f"{number}\t{line}" for number, line in enumerate(page.lines, first)]
    last = first + len(rows) - 1
    if page.total == 1 and ends_lines_with_cr(page.lines[0]):
        rows.append("[Its lines end in CR alone, so every tool counts them as one.]")
    if page.cut_at is not None:
        rows.append(f"[Line {first} goes on: offset={first}, column={page.cut_at}. The next is offset={last + 1}.]")
    elif page.more:
        total = "" if page.total is None else f" of {page.total}"
        rows.append(f"[Lines {first}-{last}{total}. More: offset={last + 1}.]")
    return "\n".join(rows), is_whole
