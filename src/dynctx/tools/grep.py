"""The `grep` tool."""

import asyncio
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field
from pydantic_ai import Tool

from dynctx.errors import DynctxError
from dynctx.grep.globs import glob_scopes
from dynctx.grep.ripgrep import Line, Ripgrep
from dynctx.policy.actions import Action
from dynctx.session import Session
from dynctx.tools.base import tool
from dynctx.tools.guidance import Guidance
from dynctx.tools.paging import footer, paged
from dynctx.tools.read import not_found
from dynctx.workspace.text import decode

DESCRIPTION = (
    "Search files with a ripgrep regex; (?i) ignores case. With no pattern, list files. "
    "path is a file or folder, glob a filter such as *.py, context the lines to show around each match. "
    "Sees dotfiles; skips git-ignored files unless path names them."
)

_PAGE_MATCHES = 100
_PAGE_FILES = 200
_MOST_GATHERED = 20_000
_WINDOW = 300

_Item = TypeVar("_Item")


@dataclass(frozen=True, order=True, slots=True)
class _Row:
    path: str
    number: int
    text: str
    is_match: bool


def grep_tool(session: Session, guidance: Guidance) -> Tool[Any]:
    @tool(DESCRIPTION, read_only=True, paged=True)
    async def grep(
        pattern: str | None = None,
        path: str | None = None,
        glob: str | None = None,
        context: Annotated[int, Field(ge=0, le=100)] | None = None,
        offset: Annotated[int, Field(ge=0)] | None = None,
    ) -> str:
        target = session.resolve(path or ".")
        await session.permit(Action("read", str(target)))
        if not target.exists():
            raise DynctxError(not_found(session, target))
        if not (target.is_dir() or target.is_file()):
            raise DynctxError(f"{path} is not a regular file.")
        guidance.enter(target if target.is_dir() else target.parent)
        for place, flags in glob_scopes(session.root, target, str(session.context.expand(glob or "") or glob or "")):
            if place != target:
                await session.permit(Action("read", str(place)))
            search = _Search(session, place.resolve(), flags, context or 0)
            try:
                work = partial(search.matches, pattern) if pattern else search.files
                answer = await asyncio.to_thread(work, offset or 1)
            finally:
                search.cancelled.set()
            if search.found:
                break
        return answer

    return grep


class _Search:
    def __init__(self, session: Session, target: Path, filters: list[str], context: int) -> None:
        self.cancelled = threading.Event()
        self._session = session
        self._context = context
        self._room = session.reader.page_bytes // 2
        self.found = False
        flags = ["--hidden", "--crlf", f"--context={context}", *filters, "--glob=!.git"]
        if target.is_relative_to(session.context.path):
            flags.append("--no-ignore")
        self._ripgrep = Ripgrep(target if target.is_dir() else target.parent, target, flags)
        conceals = session.policy.concealer()
        self._visible = cache(lambda name: not conceals(Path(name)))

    def files(self, first: int) -> str:
        found, whole = self._gather(self._ripgrep.files(), lambda name: name if self._visible(name) else None)
        names = [self._session.name(Path(name)) for name in sorted(found)]
        return self._answer(paged(names, first, _PAGE_FILES, self._room, "files", whole=whole) or "No files.")

    def matches(self, pattern: str, first: int) -> str:
        try:
            found, whole = self._gather(self._ripgrep.lines(pattern), self._row)
        except DynctxError as error:
            if "--multiline" in str(error):
                raise DynctxError("A pattern matches within one line. Search for one, and set context.") from error
            hint = "\nEscape ( ) [ ] { } + * ? . | with a backslash to match them." * ("regex" in str(error))
            raise DynctxError(f"{error}{hint}") from error
        binary = {row.path for row in found if not row.number}
        rows = sorted(row for row in found if row.path not in binary)
        page = self._page(rows, first, whole=whole) if rows else []
        notes = [f"{self._session.name(Path(path))} matches, but is binary." for path in sorted(binary)[:10]]
        return self._answer("\n".join(page + notes) or "No matches.")

    def _page(self, rows: list[_Row], first: int, *, whole: bool) -> list[str]:
        hits = [index for index, row in enumerate(rows) if row.is_match]
        if first > len(hits):
            return [f"(there are only {len(hits):,} matches)"]
        start = max(hits[first - 1] - self._context, hits[first - 2] + 1 if first > 1 else 0)
        shown: list[str] = []
        room, last, previous = self._room, first - 1, None
        for row in rows[start:]:
            if last >= first and (room < 0 or (row.is_match and last - first + 1 == _PAGE_MATCHES)):
                break
            if room < 0 and not row.is_match:
                continue
            if not previous or previous.path != row.path:
                shown.append(self._session.name(Path(row.path)))
                room -= len(shown[-1])
            elif self._context and row.number > previous.number + 1:
                shown.append("--")
            shown.append(f"{row.number}{':' if row.is_match else '-'}{row.text}")
            room -= len(shown[-1].encode()) + 1
            last, previous = last + row.is_match, row
        return shown + footer(first, last, len(hits), "matches", whole=whole)

    def _gather(self, items: Generator[Any], keep: Callable[[Any], _Item | None]) -> tuple[list[_Item], bool]:
        found: list[_Item] = []
        with closing(items):
            for item in items:
                if len(found) == _MOST_GATHERED or self.cancelled.is_set():
                    return found, False
                if (kept := keep(item)) is not None:
                    found.append(kept)
                    self.found = True
        return found, True

    def _row(self, line: Line) -> _Row | None:
        if not self._visible(line.path):
            return None
        text = line.text.rstrip(b"\r\n")
        start = max(0, min((line.start or 0) - _WINDOW // 3, len(text) - _WINDOW))
        if len(text) <= _WINDOW:
            shown = decode(text)
        else:
            window = text[start : start + _WINDOW].decode(errors="ignore")
            more = f" [of {len(text):,} bytes; more: read offset={line.number}, column={start}]"
            shown = "…" * bool(start) + window + "…" * (start + _WINDOW < len(text)) + more
        return _Row(line.path, line.number, shown, line.start is not None)

    def _answer(self, text: str) -> str:
        complaints = self._ripgrep.complaints.splitlines()[:3]
        return "\n".join([text, *(f"[Not searched: {line}]" for line in complaints)])
