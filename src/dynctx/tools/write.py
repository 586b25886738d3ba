"""The `write` tool. It never overwrites a version of a file that is newer than the one the model read."""

from dynctx.errors import DynctxError
from dynctx.events import FileSeen
from dynctx.session.session import Session
from dynctx.store.secrets import MASK
from dynctx.text import counted
from dynctx.tools.base import tool
from dynctx.tools.changes import file_to_change, save_change
from dynctx.tools.checks import new_problems
from dynctx.workspace.edits import with_conventions
from dynctx.workspace.text import decode, digest, is_utf16

DESCRIPTION = "Create or overwrite a file."


@tool(
    DESCRIPTION,
    kind="edit",
    subject=("path",),
    aliases={"contents": "content", "file_text": "content", "text": "content"},
    asks_permission=True,
)
async def write(session: Session, path: str, content: str) -> str:
    file, before = await file_to_change(session, path, session.files.resolve(path))
    seen = session.files.seen.get(str(file))
    if before is not None and seen and seen.digest != digest(before) and file != session.context.todo:
        raise DynctxError(f"Not written: {path} has changed since you read it. Read it again first.")
    if before and MASK in content and session.project.secrets.redact(old := decode(before)) != old:
        raise DynctxError(f"Not written: {MASK} stands for a secret in {path}, which would be lost. Use edit.")
    after = with_conventions(content.encode(), before or b"")
    await save_change(session, path, file, before, after)
    session.emit(FileSeen(path=str(file), digest=digest(after), whole=True, changed=True))
    lines = after.count(b"\n") + (after[-1:] not in b"\n")
    report = f"{'Created' if before is None else 'Replaced'} {path} ({counted(lines, 'line')})."
    if before and not (seen and seen.whole) and before != after and file != session.context.todo:
        copy = session.context.folder("replaced") / f"{digest(before)[:8]}{file.suffix}"
        copy.write_bytes(before)
        report += f" You had not read all of it; what it held is in {session.files.display_path(copy)}."
    if before and is_utf16(before):
        report += " It was UTF-16 or UTF-32, and is now UTF-8."
    return report + await new_problems(session, file, before or b"", after)
