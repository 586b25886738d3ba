"""Text that comes with a prompt, such as piped input: it becomes a file, and the model gets a pointer."""

from typing import IO

from dynctx.previews.lines import preview_lines
from dynctx.session import Session
from dynctx.shell.plaintext import PlainText
from dynctx.store.capped import CappedFile

_PREVIEW_TOKENS = 400
_SHOWN_WHOLE = 2000


def save_input(session: Session, stream: IO[bytes]) -> str | None:
    """Returns the note for the model, or None if the stream was empty."""
    folder = session.context.folder("inputs")
    file = CappedFile(folder / f"{len(list(folder.iterdir())) + 1}.txt", session.settings.output_quota)
    text = PlainText()
    while data := stream.read(1 << 16):
        file.write(session.secrets.redact(text.feed(data).decode()).encode())
    file.write(session.secrets.redact(text.finish().decode()).encode())
    file.close()
    if not file.received:
        file.path.unlink()
        return None
    heading = f"The user's input ({file.lines:,} lines, {file.received:,} bytes) is in {session.name(file.path)}"
    if file.received <= _SHOWN_WHOLE:
        return f"{heading} and reads:\n{file.path.read_text('utf-8')}"
    return (
        f"{heading} {f'but {file.loss}' if file.loss else 'in full'}. $CTX works in paths and commands. "
        f"Start, error-like lines and end:\n{preview_lines(file.path, _PREVIEW_TOKENS)}"
    )
