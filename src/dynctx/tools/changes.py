"""What `write` and `edit` share: finding the file, asking for permission, and saving it."""

import asyncio
import os
import re
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.events import Edited
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.store.atomic import write_atomically
from dynctx.workspace.diffs import unified_diff
from dynctx.workspace.text import LARGEST_EDIT

_LONGEST_DIFF = 50_000
_FOLD_MARK = re.compile(r"… \[folded[]:]".encode())


async def file_to_change(session: Session, path: str, named: Path) -> tuple[Path, bytes | None]:
    """Return the real file behind `named`, which the model calls `path`, and its bytes if it exists."""
    if original := session.files.original(named):
        raise DynctxError(f"{path} is a copy. Change the original: {session.files.display_path(original)}")
    session.permissions.refuse_if_denied(Action("edit", str(named)))
    file = Path(os.path.realpath(named))
    if file.exists():  # A failed edit quotes the file.
        await session.permit(Action("read", str(file)))
    session.agents_md.enter(file)
    if path.endswith("/"):
        raise DynctxError(f"{path} names a folder. Writing a file makes its folders.")
    if blocker := next((step for step in file.parents if step.is_file()), None):
        raise DynctxError(f"{session.files.display_path(blocker)} is a file, not a folder.")
    if not file.exists():
        return file, None
    if not file.is_file():
        raise DynctxError(f"{path} is not a regular file.")
    if file.stat().st_size > LARGEST_EDIT:
        raise DynctxError(f"{path} is over {LARGEST_EDIT:,} bytes. Change it with a command.")
    if not os.access(file, os.W_OK):
        raise DynctxError(f"{path} is read-only.")
    return file, file.read_bytes()


async def save_change(session: Session, path: str, file: Path, before: bytes | None, after: bytes) -> None:
    """Replace a file's bytes once policy allows that, unless they are no longer `before`."""
    if len(_FOLD_MARK.findall(after)) > len(_FOLD_MARK.findall(before or b"")) and any(
        exchange.folded for exchange in session.state.conversation.exchanges
    ):
        raise DynctxError("Not written: a [folded…] mark only stands for text. Write the text itself.")
    diff = await asyncio.to_thread(unified_diff, path, before or b"", after)
    await session.permit(Action("edit", str(file), diff))
    if session.project.checkpoints:
        await session.project.checkpoints.track_file(file)
    if (file.read_bytes() if file.exists() else None) != before:
        raise DynctxError(f"Not written: {path} changed just now. Read it again first.")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, after)  # Not in a thread: a cancel must not part the write from its record.
    if lines_cut := diff.count("\n", _LONGEST_DIFF):
        diff = f"{diff[:_LONGEST_DIFF]}\n… and {lines_cut:,} more lines"
    session.emit(Edited(path=str(file), diff=diff))
