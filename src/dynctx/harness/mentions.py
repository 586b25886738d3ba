"""Handles `@path` in a message: a short file is sent whole, a long one as a pointer, and an image as itself."""

import os
import re
from pathlib import Path

from dynctx.agent.user_input import UserInput
from dynctx.errors import DynctxError
from dynctx.policy.actions import ALLOW, Action
from dynctx.session.session import Session
from dynctx.workspace.images import IMAGE_SUFFIXES
from dynctx.workspace.text import decode, require_text

_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n\0]+)"|([^\s\0]+))""")
_MOST_MENTIONS = 20


def add_mentions(session: Session, user_input: UserInput, text: str, *, is_typed: bool = True) -> None:
    """Add the files that a text mentions. An `@word` that names no file, such as a decorator, stays just text.

    A text that the user has not typed, such as a command's, gets only the files that the model could read unasked.
    """
    paths = (_mentioned_path(session, quoted or bare) for quoted, bare in _MENTION.findall(text))
    for path in dict.fromkeys(filter(None, paths)):
        if path in user_input.files:
            continue
        name = session.files.display_path(path)
        if len(user_input.files) >= _MOST_MENTIONS:
            user_input.notices.append(f"{name} is not attached, as a message takes {_MOST_MENTIONS} files.")
        elif is_typed or (verdict := session.policy.judge(Action("read", str(path)), session.root)) == ALLOW:
            add_file(session, user_input, path)
        else:
            user_input.notices.append(f"{name} is not attached: {verdict.reason}.")


def add_file(session: Session, user_input: UserInput, path: Path) -> None:
    """Add one file to a message, or a note on why it is left out. Raise if policy denies reading it."""
    name = session.files.display_path(path)
    session.permissions.refuse_if_denied(Action("read", str(path)))
    user_input.files.append(path)
    if not path.is_file():
        user_input.notices.append(f"{name} is not a file, so the model gets only its path.")
        return
    if path.suffix.lower() in IMAGE_SUFFIXES:
        user_input.add_image(session, path, name)
        return
    size = path.stat().st_size
    room = session.limits.inline_chars - sum(len(note.text) for note in user_input.notes)
    try:
        require_text(path, name)
    except DynctxError as error:
        user_input.add_note(str(error))
        user_input.notices.append(f"{name} is not plain text, so the model gets only its path.")
        return
    if size > room:
        user_input.add_note(f"{name} has {size:,} bytes. Read or grep what you need of it.")
        user_input.notices.append(
            f"{name} is long ({size:,} bytes), so the model gets its path, and reads what it needs."
        )
    else:
        user_input.add_note(f"{name} reads:\n{decode(path.read_bytes())}")


def _mentioned_path(session: Session, name: str) -> Path | None:
    """Return the existing path that a mention names, allowing for punctuation, `'s` or line numbers after it."""
    without_punctuation = name.rstrip(".,;:!?)'")
    without_suffix = re.sub(r"(:\d+(-\d+)?|'s)?\W*$", "", name[:1000])
    for candidate in (name, without_punctuation, without_suffix):
        if candidate:
            path = session.files.resolve(candidate)
            if os.path.exists(path):  # noqa: PTH110
                return path
    return None
