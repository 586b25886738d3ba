"""The `edit` tool."""

import asyncio
import textwrap
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from dynctx.codebase.definitions import parsed_source
from dynctx.errors import DynctxError
from dynctx.events import FileSeen
from dynctx.session.session import Session
from dynctx.text import first_few
from dynctx.tools.base import Unlisted, tool
from dynctx.tools.changes import file_to_change, save_change
from dynctx.tools.checks import new_problems
from dynctx.tools.locating import locate, not_found
from dynctx.workspace.conversions import parsed_notebook
from dynctx.workspace.drafts import Draft
from dynctx.workspace.edits import Replacement
from dynctx.workspace.notebooks import edit_notebook
from dynctx.workspace.text import decode, digest, require_text, wide_encoding

DESCRIPTION = (
    "Replace old with new. old must match once, unless replace_all: give just enough to be unique. Or append text to "
    "the file, or with after to follow that definition. edits makes several changes. It reports new errors, so don't "
    "reread."
)


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    old: str | None = None
    new: str | None = None
    replace_all: Unlisted[bool | None] = None
    append: Unlisted[str | None] = None
    after: Unlisted[str | None] = None


@tool(
    DESCRIPTION,
    kind="edit",
    subject=("path",),
    aliases={
        **dict.fromkeys(("old_string", "old_str", "old_text", "oldText", "oldString"), "old"),
        **dict.fromkeys(("new_string", "new_str", "new_text", "newText", "newString"), "new"),
        "replaceAll": "replace_all",
    },
    asks_permission=True,
)
async def edit(
    session: Session,
    path: str,
    old: str | None = None,
    new: str | None = None,
    replace_all: bool | None = None,
    append: str | None = None,
    after: str | None = None,
    edits: list[_Edit] | None = None,
) -> str:
    changes = list(edits or ())
    if old or new or append or not edits:
        changes.insert(0, _Edit(old=old, new=new, replace_all=replace_all, append=append, after=after))
    file, before = await file_to_change(session, path, locate(session, path))
    if before is None:
        raise DynctxError(not_found(session, file))
    if not wide_encoding(before):
        require_text(file, path)
    changed, places = await asyncio.to_thread(_edited, file, before, changes)
    await save_change(session, path, file, before, changed)
    report = f"Edited {path} at {places}."
    seen = session.files.seen.get(str(file))
    stale = seen if seen and seen.digest != digest(before) else None
    if stale:
        report += " It had also changed since you read it; that change is kept."
    known = stale.digest if stale else digest(changed)
    session.emit(FileSeen(path=str(file), digest=known, whole=bool(seen and seen.whole), changed=True))
    is_ascii = all(f"{each.new}{each.append}".isascii() for each in changes)
    if not is_ascii and not wide_encoding(before) and decode(before).encode() != before:
        report += " The file is not valid UTF-8, but your text was written as UTF-8: check its encoding."
    return report + await new_problems(session, file, before, changed)


def _edited(file: Path, before: bytes, changes: list[_Edit]) -> tuple[bytes, str]:
    """Make all the changes or none. Return the new bytes, and where the changes lie in them."""
    if file.suffix.lower() == ".ipynb" and (notebook := parsed_notebook(before)):
        if any(each.old is None or each.new is None or each.append for each in changes):
            raise DynctxError("In a notebook, give old and new, to change the text of a cell.")
        replacements = [Replacement(each.old or "", each.new or "", bool(each.replace_all)) for each in changes]
        if result := edit_notebook(before, notebook, replacements):
            return result[0], _places("cell", result[1])
    draft = Draft(before)
    for number, change in enumerate(changes, 1):
        try:
            _apply(draft, change, file.name)
        except DynctxError as error:
            which = f"Replacement {number} of {len(changes)}: " if len(changes) > 1 else ""
            raise DynctxError(f"Nothing was changed. {which}{error}") from error
    ranges = [str(first) if first == last else f"{first}-{last}" for first, last in draft.changed_lines()]
    return draft.saved(), _places("line", ranges)


def _apply(draft: Draft, change: _Edit, name: str) -> None:
    addition = change.append or (change.new if change.after and not change.old else None)
    if change.old is not None and change.new is not None and (change.old or not addition):
        draft.replace(Replacement(change.old, change.new, bool(change.replace_all)))
    elif not addition or change.old or (change.new and change.append):
        raise DynctxError("Give both old and new, or append, or edits.")
    if addition:
        _add(draft, name, addition, change.after)


def _add(draft: Draft, name: str, text: str, after: str | None) -> None:
    """Add text at the end, or after a definition. A new definition is set off by blank lines, as its neighbours are."""
    source = parsed_source(name, draft.text())
    line = None
    if after:
        if not (found := source.named(after)):
            near = source.near_names(after)
            raise DynctxError(f"The file does not define {after}." + (f" Similar: {', '.join(near)}" if near else ""))
        found = [each for each in found if source.qualified(each) == after] or found
        if len(names := dict.fromkeys(map(source.qualified, found))) > 1:
            raise DynctxError(f"After which one? {first_few(list(names), 10)}")
        anchor = found[-1]
        line = anchor.end
        is_followed = anchor.parent >= 0 and source.outline.definitions[anchor.parent].end > line
        if is_followed and not _indentation(text):  # At the margin, it would end the class in the middle.
            text = textwrap.indent(text, _indentation(source.lines[anchor.start - 1]))
    alone = parsed_source(name, textwrap.dedent(text))
    defines = any(each.kind != "variable" for each in alone.outline.definitions)
    ends_blank = not after and not "".join(source.lines[-2:]).strip()
    if (after or defines) and not text.startswith("\n") and not ends_blank:
        text = ("\n\n" if source.family == "python" and not _indentation(text) else "\n") + text
    draft.insert(text, line)


def _indentation(text: str) -> str:
    line = text.lstrip("\r\n")
    return line[: len(line) - len(line.lstrip(" \t"))]


def _places(noun: str, places: list[str]) -> str:
    is_one = len(places) == 1 and "-" not in places[0]
    return f"{noun if is_one else f'{noun}s'} {first_few(places, 20)}"
