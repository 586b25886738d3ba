"""`@path` in a message: a short file comes with it, a long one as a pointer, and an image as itself."""

import os
import re
from pathlib import Path

from dynctx.agent.user_input import UserInput
from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.workspace.images import IMAGE_SUFFIXES
from dynctx.workspace.text import decode, require_text

_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n\0]+)"|([^\s\0]+))""")
_MOST_MENTIONS = 20


def add_mentions(session: Session, said: UserInput) -> None:
    """What names no file is just text, such as a decorator or a user's handle."""
    paths = (_existing(session, quoted or bare) for quoted, bare in _MENTION.findall(said.text))
    for path in list(dict.fromkeys(filter(None, paths)))[:_MOST_MENTIONS]:
        add_file(session, said, path)


def add_file(session: Session, said: UserInput, path: Path) -> None:
    name = session.files.display_path(path)
    session.permissions.refuse_if_denied(Action("read", str(path)))
    if not path.is_file():
        return
    if path.suffix.lower() in IMAGE_SUFFIXES:
        said.add_image(session, path, name)
        return
    size, room = path.stat().st_size, session.limits.inline_chars - sum(len(note.text) for note in said.notes)
    try:
        require_text(path, name)
    except DynctxError as error:
        said.add_note(str(error))
        return
    if size > room:
        said.add_note(f"{name} has {size:,} bytes. Read or grep what you need of it.")
    else:
        said.add_note(f"{name} reads:\n{decode(path.read_bytes())}")


def _existing(session: Session, name: str) -> Path | None:
    names = (name, name.rstrip(".,;:!?)'"), re.sub(r"(:\d+(-\d+)?|'s)?\W*$", "", name[:1000]))
    return next((path for each in names if each and os.path.exists(path := session.files.resolve(each))), None)  # noqa: PTH110
