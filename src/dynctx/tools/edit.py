"""The `write` and `edit` tools. Neither overwrites a version of a file that the model has not seen."""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_ai import Tool

from dynctx.errors import DynctxError
from dynctx.events import Edited, FileSeen
from dynctx.policy.actions import Action
from dynctx.session.agents_md import AgentsMdLoader
from dynctx.session.session import Session
from dynctx.store.atomic import write_atomically
from dynctx.store.secrets import MASK
from dynctx.text import counted, first_few
from dynctx.tools.base import tool
from dynctx.tools.read import not_found
from dynctx.workspace.diffs import unified_diff
from dynctx.workspace.edits import Replacement, apply_replacements, with_conventions
from dynctx.workspace.text import LARGEST_EDIT, decode, digest, is_utf16, require_text

WRITE = "Create a file, with its folders, or replace all of one. To change part of a file, use edit."
EDIT = (
    "Replace old with new in a file. old must match exactly, without read's line numbers, and only once "
    "unless replace_all. For several changes give edits instead: they apply in order, all or none."
)

_LONGEST_DIFF = 50_000
_FOLD_MARK = re.compile(r"… \[folded[]:]".encode())


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    old: str
    new: str
    replace_all: bool | None = None


def write_tool(session: Session, guidance: AgentsMdLoader) -> Tool[Any]:
    @tool(WRITE)
    async def write(path: str, content: str) -> str:
        file, before = await _current(session, guidance, path)
        seen = session.seen.get(str(file))
        if before is not None and seen and seen.digest != digest(before):
            raise DynctxError(f"Not written: {path} has changed since you read it. Read it again first.")
        if before and MASK in content and session.secrets.redact(old := decode(before)) != old:
            raise DynctxError(f"Not written: {MASK} stands for a secret in {path}, which would be lost. Use edit.")
        after = with_conventions(content.encode(), before or b"")
        await _save(session, path, file, before, after)
        session.emit(FileSeen(path=str(file), digest=digest(after), whole=True, changed=True))
        lines = after.count(b"\n") + (after[-1:] not in b"\n")
        report = f"{'Created' if before is None else 'Replaced'} {path} ({counted(lines, 'line')})."
        if before and not (seen and seen.whole) and before != after:
            copy = session.context.folder("replaced") / f"{digest(before)[:8]}{file.suffix}"
            copy.write_bytes(before)
            report += f" You had not read all of it; what it held is in {session.name(copy)}."
        return report + " It was UTF-16 or UTF-32, and is now UTF-8." * is_utf16(before or b"")

    return write


def edit_tool(session: Session, guidance: AgentsMdLoader) -> Tool[Any]:
    @tool(EDIT)
    async def edit(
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
        file, before = await _current(session, guidance, path)
        if before is None:
            raise DynctxError(not_found(session, file))
        require_text(file, path)
        after, lines = await asyncio.to_thread(apply_replacements, before, replacements)
        await _save(session, path, file, before, after)
        report = f"Edited {path} at line{'s' * (len(lines) > 1)} {first_few(lines, 20)}."
        seen = session.seen.get(str(file))
        stale = seen if seen and seen.digest != digest(before) else None
        report += " It had also changed since you read it; that change is kept." * bool(stale)
        known = stale.digest if stale else digest(after)
        session.emit(FileSeen(path=str(file), digest=known, whole=bool(seen and seen.whole), changed=True))
        if decode(before).encode() != before and not all(item.new.isascii() for item in replacements):
            report += " The file is not valid UTF-8, but your text was written as UTF-8: check its encoding."
        return report

    return edit


async def _current(session: Session, guidance: AgentsMdLoader, path: str) -> tuple[Path, bytes | None]:
    """The real file behind `path`, and its bytes if it exists."""
    named = session.resolve(path)
    if original := session.original(named):
        raise DynctxError(f"{path} is a copy. Change the original: {session.name(original)}")
    session.refuse_if_denied(Action("edit", str(named)))
    file = Path(os.path.realpath(named))
    if file.exists():  # A failed edit quotes the file.
        await session.permit(Action("read", str(file)))
    guidance.enter(file.parent)
    if path.endswith("/"):
        raise DynctxError(f"{path} names a folder. Writing a file makes its folders.")
    if blocker := next((step for step in file.parents if step.is_file()), None):
        raise DynctxError(f"{session.name(blocker)} is a file, not a folder.")
    if not file.exists():
        return file, None
    if not file.is_file():
        raise DynctxError(f"{path} is not a regular file.")
    if file.stat().st_size > LARGEST_EDIT:
        raise DynctxError(f"{path} is over {LARGEST_EDIT:,} bytes. Change it with a command.")
    if not os.access(file, os.W_OK):
        raise DynctxError(f"{path} is read-only.")
    return file, file.read_bytes()


async def _save(session: Session, path: str, file: Path, before: bytes | None, after: bytes) -> None:
    if len(_FOLD_MARK.findall(after)) > len(_FOLD_MARK.findall(before or b"")) and any(
        exchange.folded for exchange in session.conversation.exchanges
    ):
        raise DynctxError("Not written: a [folded…] mark only stands for text. Write the text itself.")
    diff = await asyncio.to_thread(unified_diff, path, before or b"", after)
    await session.permit(Action("edit", str(file), diff))
    if session.checkpoints:
        await session.checkpoints.track_file(file)
    if (file.read_bytes() if file.exists() else None) != before:
        raise DynctxError(f"Not written: {path} changed just now. Read it again first.")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, after)  # Not in a thread: a cancel must not part the write from its record.
    lines = diff.count("\n", _LONGEST_DIFF)
    session.emit(Edited(path=str(file), diff=diff[:_LONGEST_DIFF] + f"\n… and {lines:,} more lines" * bool(lines)))
