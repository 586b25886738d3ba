"""What the user says, and what comes with it. Piped input or a paste becomes a file, and the model gets a pointer."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from dynctx.errors import DynctxError
from dynctx.events import Image, Note, UserMessage
from dynctx.previews.text import preview_lines
from dynctx.session.session import Session
from dynctx.shell.plaintext import PlainText
from dynctx.store.capped import CappedFile
from dynctx.workspace.images import load_picture

_PREVIEW_TOKENS = 400
_SHOWN_WHOLE = 2000


@dataclass(eq=False)
class UserInput:
    """A message of the user's, with its images and the notes that go before it."""

    text: str
    notes: list[Note] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)

    def add_note(self, text: str | None) -> None:
        if text:
            self.notes.append(Note(source="user", text=text))

    def add_image(self, session: Session, source: Path | bytes, name: str) -> None:
        if not session.limits.takes_images:
            raise DynctxError(f"This model takes no images, so {name} can't be sent. If it does, set `images`.")
        picture = load_picture(source, name)
        self.images.append(Image(media_type=picture.media_type, base64=base64.b64encode(picture.data).decode()))

    def emit(self, session: Session) -> None:
        for note in self.notes:
            session.emit(note)
        session.emit(UserMessage(text=self.text, images=self.images))


def save_input(session: Session, stream: IO[bytes], name: str = "The user's input") -> str | None:
    """Save a stream in `$CTX/inputs`, and return the note for the model, or None if the stream was empty."""
    folder = session.context.folder("inputs")
    file = CappedFile(folder / f"{len(list(folder.iterdir())) + 1}.txt", session.settings.output_quota)
    text = PlainText()
    while data := stream.read(1 << 16):
        file.write(session.project.secrets.redact(text.feed(data).decode()).encode())
    file.write(session.project.secrets.redact(text.finish().decode()).encode())
    file.close()
    if not file.received:
        file.path.unlink()
        return None
    heading = f"{name} ({file.lines:,} lines, {file.received:,} bytes) is in {session.files.display_path(file.path)}"
    if file.received <= _SHOWN_WHOLE:
        return f"{heading} and reads:\n{file.path.read_text('utf-8')}"
    return (
        f"{heading} {f'but {file.loss}' if file.loss else 'in full'}. $CTX works in paths and commands. "
        f"Start, error-like lines and end:\n{preview_lines(file.path, _PREVIEW_TOKENS)}"
    )
