"""Finding the file that the model means, and its text."""

import asyncio
import difflib
import os
import unicodedata
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.store.atomic import write_atomically
from dynctx.workspace.conversions import converted_text, needs_conversion
from dynctx.workspace.text import file_digest, require_text

_LOOK_ALIKES = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----", "\u200b\u200e\u200f\ufeff"
)
_MOST_COMPARED = 5000


def locate(session: Session, name: str) -> Path:
    """Return the path that a name means. If there is none, a name that only looks the same will do."""
    path = session.files.resolve(name)
    if os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for part in path.parts[1:]:
        if not os.path.lexists(found / part) and os.path.isdir(found) and os.access(found, os.R_OK):  # noqa: PTH112
            twins = [each.name for each in found.iterdir() if _as_seen(each.name) == _as_seen(part)]
            part = twins[0] if len(twins) == 1 else part
        found /= part
    return found if os.path.lexists(found) else path


async def readable(session: Session, name: str) -> Path:
    """Return the file or folder that a name means, once policy allows reading it."""
    path = locate(session, name)
    await session.permit(Action("read", str(path)))
    if not path.exists():
        raise DynctxError(not_found(session, path))
    session.agents_md.enter(path)
    return path


async def as_text_file(session: Session, file: Path) -> Path:
    """Return a file itself if it is plain text. A PDF, a notebook or UTF-16 is converted into a file in `$CTX`."""
    name = session.files.display_path(file)
    if not (file.is_file() and needs_conversion(file)):
        require_text(file, name)
        return file
    copy = session.context.folder("converted") / f"{file_digest(file)[:8]}.txt"
    if not copy.exists():
        text = session.project.secrets.redact(await asyncio.to_thread(converted_text, file, name))
        write_atomically(copy, text.encode(errors="backslashreplace"))
    return copy


def not_found(session: Session, file: Path) -> str:
    """Return the message for a path that does not exist, with any better guess."""
    name = session.files.display_path(file)
    if (original := session.files.original(file)) and original.exists():
        return f"That was not copied to $CTX. It is {session.files.display_path(original)}"
    siblings = folder_entries(session, file.parent) if file.parent.is_dir() else []
    if near := difflib.get_close_matches(file.name, siblings[:_MOST_COMPARED], 3, 0.75):
        return f"{name} does not exist. Similar names there: {', '.join(near)}"
    if file.is_relative_to(session.context.path):
        return f"{name} does not exist. Context files expire; make it again if you need it."
    return f"{name} does not exist."


def folder_entries(session: Session, folder: Path) -> list[str]:
    """Return the names in a folder that are not hidden, with a slash after each folder's."""
    conceals = session.policy.concealer()
    real = folder.resolve()
    with os.scandir(folder) as entries:
        shown = (entry for entry in entries if not conceals(real / entry.name))
        return sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in shown)


def _as_seen(name: str) -> str:
    return unicodedata.normalize("NFKC", name).translate(_LOOK_ALIKES)
