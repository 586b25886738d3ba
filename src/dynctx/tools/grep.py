"""The `grep` tool."""

import asyncio
import re
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from dynctx.codebase.grep.globs import Try, glob_scopes
from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.scope import Scope
from dynctx.config.paths import home, user_folder
from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.store.capped import CappedFile
from dynctx.text import counted
from dynctx.tools.base import Unlisted, tool
from dynctx.tools.locating import readable
from dynctx.tools.matches import Around, Matches
from dynctx.tools.paging import paged
from dynctx.tools.search import suggestions
from dynctx.workspace.ignore_files import all_ignored
from dynctx.workspace.ripgrep import BadPattern, Ripgrep

DESCRIPTION = (
    "Search with a ripgrep regex. Hits name their definition, so read that rather than ask for context (lines around "
    "each) or after. count gives only counts. No pattern lists files. Skips git-ignored files unless path names them."
)

_PAGE_FILES = 200
_FAR_TOO_MANY = 300


_Lines = Annotated[int, Field(ge=0, le=100)]


@tool(
    DESCRIPTION,
    kind="search",
    subject=("pattern", "path"),
    aliases={
        "query": "pattern",
        "include": "glob",
        "-A": "after",
        "-C": "context",
        "-i": "ignore_case",
        "ignoreCase": "ignore_case",
    },
    read_only=True,
    paged=True,
    asks_permission=True,
)
async def grep(
    session: Session,
    pattern: str | None = None,
    path: str | None = None,
    glob: str | None = None,
    context: _Lines | None = None,
    after: _Lines | None = None,
    count: bool | None = None,
    offset: Unlisted[Annotated[int, Field(ge=0)] | None] = None,
    ignore_case: Unlisted[bool | None] = None,
    output_mode: Unlisted[Literal["content", "count", "files_with_matches"] | None] = None,
) -> str:
    target = await readable(session, path or ".")
    if pattern and ignore_case:
        pattern = f"(?i){pattern}"
    only_counts = count or output_mode in ("count", "files_with_matches")
    around = None if only_counts else Around(context or 0, (context or 0) if after is None else after)
    if not (target.is_dir() or target.is_file()):
        raise DynctxError(f"{path} is not a regular file.")
    loop = asyncio.get_running_loop()

    async def new_output() -> Path:
        return session.outputs.new()

    for each in glob_scopes(session.root, target, str(session.context.expand(glob or "") or glob or "")):
        if each.place != target:
            await session.permit(Action("read", str(each.place)))
        search = _Search(session, each, lambda: asyncio.run_coroutine_threadsafe(new_output(), loop).result())
        try:
            work = partial(search.matches, pattern, around) if pattern else search.files
            answer = await asyncio.to_thread(work, offset or 1)
            if search.found or not glob or await asyncio.to_thread(search.covers_a_file):
                if each.ignored:
                    answer += "\n[Only git-ignored files have such a name.]"
                break
        finally:
            search.cancelled.set()
    else:
        return "No file matches that glob. It takes forms such as *.py, *.{js,ts} and src/**."
    if not search.found and target.is_dir() and (why := await asyncio.to_thread(search.why_nothing_was_read)):
        return why
    if pattern and not search.found and "\\|" in pattern:
        answer += " Here alternation is a|b, and \\| is a bar."
    missed = not (0 < search.total < _FAR_TOO_MANY or search.binary)
    if pattern and missed and session.arms.get("search") and not (offset or only_counts):
        words = " ".join(re.findall(r"[^\W\d]\w+", re.sub(r"\\.|\(\?\w+|\[[^\]]*\]", " ", pattern)))
        if words:
            answer = "\n".join([answer, *await asyncio.to_thread(suggestions, session, words, each.place)])
    if search.saved:
        session.outputs.enforce_quota()
    return answer


class _Search:
    """One search of one scope, which runs in a thread."""

    def __init__(self, session: Session, where: Try, new_output: Callable[[], Path]) -> None:
        self.cancelled = threading.Event()
        self.found = False
        self.saved = False
        self.binary = False
        self.total = 0
        self._session = session
        self._new_output = new_output
        self._room = session.limits.page_bytes // 2
        place = where.place.resolve()
        folder, target = (place, ".") if place.is_dir() else (place.parent, f"./{place.name}")
        in_context = place.is_relative_to(session.context.path)
        self._scope = Scope(folder, (target,), where.globs, names=where.names, hidden=True, no_ignore=in_context)
        self._prefixes = str(folder / "_")[:-1], session.files.display_path(folder / "_")[:-1]
        concealed = session.policy.concealer()
        # A search of a folder above them must not turn up other sessions, tokens or keys.
        private = (*session.policy.guards.private, *(f"{each}/" for each in (home(), user_folder())))
        ours = tuple(start for start in private if not f"{place}/".startswith(start))
        self._conceals: Callable[[str], bool] = lambda name: name.startswith(ours) or concealed(name)

    def files(self, first: int) -> str:
        scope = self._scope
        walk = Ripgrep(scope.cwd, scope.paths, scope.flags())
        listed = self._session.project.indexes.grep.files(scope)
        names = []
        with closing(walk.files()) as walked:
            for path in walked if listed is None else listed:
                if self.cancelled.is_set():
                    break
                if place := self._locate(path):
                    names.append(place[1])
        self.found = bool(names)
        page = paged(sorted(names), first, _PAGE_FILES, self._room, "files")
        return _with_complaints([page or "No files."], walk.complaints.splitlines())

    def why_nothing_was_read(self) -> str:
        """Return an explanation if ignore rules left no file to search, or else an empty string."""
        return "" if self._scope.no_ignore or self._scope.globs else all_ignored(self._scope.cwd)

    def covers_a_file(self) -> bool:
        scope = self._scope
        with closing(Ripgrep(scope.cwd, scope.paths, scope.flags()).files()) as walked:
            listed = self._session.project.indexes.grep.files(scope)
            return any(map(self._locate, walked if listed is None else listed))

    def matches(self, text: str, around: Around | None, first: int) -> str:
        """Return a page of matches or, with no `around`, of the number in each file."""
        pattern = Pattern((text,), crlf=True)
        search = self._session.project.indexes.grep.search(pattern, self._scope)
        matches = Matches(pattern, self._locate, self._output)
        try:
            with closing(iter(search)) as found:
                matches.gather(found, self.cancelled)
            rows = []
            if matches.total:
                rows = self._page(matches, around, first) if around else self._counts(matches, first)
        except BadPattern as error:
            raise DynctxError(_way_out(str(error))) from error
        finally:
            if matches.saved:
                matches.saved.close()
        rows += [
            f"{place[1]} {'has more matches' if rows else 'matches'}, but is binary."
            for path in search.binary
            if (place := self._locate(path))
        ]
        self.found = bool(rows)
        self.total = matches.total
        self.binary = bool(search.binary)
        return _with_complaints(rows or ["No matches."], search.complaints)

    def _counts(self, matches: Matches, first: int) -> list[str]:
        rows = [f"{name}: {count}" for name, count in sorted(matches.files.items(), key=lambda item: (-item[1], item))]
        total = f"{matches.total:,} matching lines in {counted(len(rows), 'file')}."
        return [paged(rows, first, _PAGE_FILES, self._room, "files"), total]

    def _page(self, matches: Matches, around: Around, first: int) -> list[str]:
        hits = matches.ranked()
        total = matches.total
        if first > total:
            return [f"(there are only {total:,} matches)"]
        rows, count = matches.page(hits[first - 1 :], around, self._room)
        last = first + count - 1
        if last == total:
            return rows
        files = counted(len(matches.files), "file")
        parts = [f"Matches {first}-{last} of {total} in {files}." if count else f"{total} matches in {files}."]
        if last < len(hits):
            parts.append(f"More: offset={last + 1}.")
        if (first == 1 and not self._scope.no_ignore) or matches.saved:  # What lies in $CTX is saved already.
            saved = matches.save()
            saved.flush()
            parts.append(
                f"All: {self._session.files.display_path(saved.path)}" + (f" ({saved.loss})" if saved.loss else "")
            )
        return [*rows, f"[{' '.join(parts)}]"]

    def _locate(self, path: str) -> tuple[str, str] | None:
        file, name = (prefix + path[2:] for prefix in self._prefixes)
        return None if self._conceals(file) else (file, name)

    def _output(self) -> CappedFile:
        self.saved = True
        return CappedFile(self._new_output(), self._session.settings.output_quota)


def _way_out(reason: str) -> str:
    if "--multiline" in reason:
        return "A pattern matches within one line. Search for one, and set context."
    reason = reason.partition("\n\nConsider enabling")[0]
    if "look-around" in reason or "backreferences" in reason:
        return f"{reason}\nSearch without that part, or use `grep -P` in the shell."
    if "parse error" in reason:
        return reason + "\nEscape ( ) [ ] { } + * ? . | with a backslash to match them."
    return reason


def _with_complaints(rows: list[str], complaints: list[str]) -> str:
    return "\n".join([*rows, *(f"[Not searched: {line}]" for line in complaints[:3])])
