"""What the user says, and what comes with it. Piped input or a paste becomes a file, and the model gets a pointer."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from dynctx.agent.answer_format import AnswerFormat
from dynctx.errors import DynctxError
from dynctx.events import Image, Note, Notice, UserMessage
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
    files: list[Path] = field(default_factory=list)
    """The files that it mentions."""
    notices: list[str] = field(default_factory=list)
    """For the user, such as that a file was only pointed to."""
    typed: str | None = None
    """The command that the user typed, if `text` is to be what it expands to."""
    complete: Callable[[], Awaitable[None]] | None = None
    """Fills in a command, just before the message is sent. It may run programs and ask for approval."""
    answer_format: AnswerFormat | None = None

    def add_note(self, text: str | None) -> None:
        if text:
            self.notes.append(Note(source="user", text=text))

    def add_text(self, session: Session, stream: IO[bytes], name: str = "The user's input") -> None:
        """Save a stream in `$CTX/inputs`. The model gets a short one whole, and a preview of a long one."""
        file = _saved(session, stream)
        if not file.received:
            file.path.unlink()
            return
        place = session.files.display_path(file.path)
        heading = f"{name} ({file.lines:,} lines, {file.received:,} bytes) is in {place}"
        if file.received <= _SHOWN_WHOLE:
            self.add_note(f"{heading} and reads:\n{file.path.read_text('utf-8')}")
            return
        self.add_note(
            f"{heading} {f'but {file.loss}' if file.loss else 'in full'}. $CTX works in paths and commands. "
            f"Start, error-like lines and end:\n{preview_lines(file.path, _PREVIEW_TOKENS)}"
        )
        self.notices.append(f"{heading}. The model gets a preview, and reads what it needs.")

    def add_image(self, session: Session, source: Path | bytes, name: str) -> None:
        if not session.limits.takes_images:
            raise DynctxError(f"This model takes no images, so {name} can't be sent. If it does, set `images`.")
        picture = load_picture(source, name)
        self.images.append(Image(media_type=picture.media_type, base64=base64.b64encode(picture.data).decode()))

    def emit(self, session: Session) -> None:
        for file in self.files:
            session.agents_md.enter(file)
        for note in self.notes:
            session.emit(note)
        session.emit(UserMessage(text=self.text, images=self.images, typed=self.typed))
        if self.answer_format:
            session.note("user", self.answer_format.request)
        for text in self.notices:
            session.emit(Notice(text=text))

    async def send(self, session: Session) -> str | None:
        """Fill the message in and add it to the conversation. If that can't be done, return the reason."""
        if refusal := await session.command_hooks.refusal_of(self.text):
            return refusal
        try:
            if self.complete:
                await self.complete()
        except DynctxError as error:
            return f"{self.text.split()[0]} was not sent. {error}"
        self.emit(session)
        return None


def _saved(session: Session, stream: IO[bytes]) -> CappedFile:
    folder = session.context.folder("inputs")
    file = CappedFile(folder / f"{len(list(folder.iterdir())) + 1}.txt", session.settings.output_quota)
    text = PlainText()
    while data := stream.read(1 << 16):
        file.write(session.project.secrets.redact(text.feed(data).decode()).encode())
    file.write(session.project.secrets.redact(text.finish().decode()).encode())
    file.close()
    return file
