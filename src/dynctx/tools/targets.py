"""The `targets` of `read`: definitions by name, ranges of lines, the ends of files, and fields of JSON."""

import asyncio
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from dynctx.codebase.definitions import Located, Source, read_source
from dynctx.codebase.symbols.languages import is_code
from dynctx.context.views import HEADING_MARK
from dynctx.errors import DynctxError
from dynctx.events import FileSeen
from dynctx.policy.actions import Action
from dynctx.session.running_call import running_call
from dynctx.session.session import Session
from dynctx.text import first_few, one_line
from dynctx.tools.excerpts import Excerpt, Held, excerpt_of, rendered
from dynctx.tools.locating import as_text_file, folder_entries, locate, readable
from dynctx.tools.outlines import LARGE_FILE, outline_rows
from dynctx.tools.paging import paged
from dynctx.tools.web import read_url
from dynctx.workspace.file_kinds import is_prose
from dynctx.workspace.images import IMAGE_SUFFIXES
from dynctx.workspace.json_fields import json_field
from dynctx.workspace.pages import count_lines, read_page
from dynctx.workspace.text import file_digest
from dynctx.workspace.web import is_url

MOST_TARGETS = 50

_RANGE = re.compile(r"L?(\d{1,12})(?:(-|\.\.|:)L?(\d{0,12}))?")
_TAIL = re.compile(r"-(\d{1,12})")
_NAME = re.compile(r"(?:\w+ )*[\w$:.#>\\~?!=-]{1,300}(?:\(\))?")
_LONGEST_TARGET = 4000
_MOST_SHOWN = 3
"""How many definitions of one name are shown whole. More than that are only listed."""
_MOST_LINES_IF_AMBIGUOUS = 120
_MOST_LISTED = 12
_LONGEST_WHOLE_CLASS = 250
_LONGEST_ROUND_A_LINE = 80
_LINES_ROUND_A_LINE = 15
_LINES_BEFORE_AN_OUTLINE = 40

_Items = list[Excerpt | str]


class TargetReader:
    """Answers the targets of one call."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._room = session.limits.page_bytes
        self._held = Held(session.state.conversation)
        self._allowed: set[Path] = set()
        self._versions: dict[str, FileSeen] = {}
        """The version of each file of the user's, by the name that it is shown with."""

    async def read(self, targets: Sequence[str]) -> str:
        """Return the text of all the targets. One that fails gets a line. If all do, the call fails."""
        if len(targets) > MOST_TARGETS:
            raise DynctxError(f"Give at most {MOST_TARGETS} targets.")
        items: _Items = []
        errors: list[Exception] = []
        for target in targets:
            try:
                items += await self._target(target.strip())
            except (DynctxError, OSError) as error:
                errors.append(error)
                reason = error.strerror if isinstance(error, OSError) else error
                items.append(f"{HEADING_MARK}{one_line(target, 100)}: {reason}")
        if len(errors) == len(targets):
            raise DynctxError(rendered(items, self._room)) from errors[0]
        text = rendered(items, self._room)
        for name, version in self._versions.items():
            is_whole = version.whole and f"[More: {name}:" not in text
            self._session.emit(version.model_copy(update={"whole": is_whole}))
        return text

    async def _target(self, target: str) -> _Items:
        if len(target) > _LONGEST_TARGET:
            raise DynctxError(f"A target may have at most {_LONGEST_TARGET:,} characters.")
        if is_url(target):
            for guard in running_call().file_guards:
                await guard(target)
            return [f"{HEADING_MARK}{await read_url(self._session, target)}"]
        name, selector = await self._split(target)
        if name is None:
            return await self._in_project(target)
        file = await self._open(name)
        shown = self._session.files.display_path(file)
        if file.is_dir():
            listing = paged(folder_entries(self._session, file), 1, sys.maxsize, self._room // 4, "entries")
            return [f"{HEADING_MARK}{shown}/\n{listing}"]
        if file.suffix.lower() in IMAGE_SUFFIXES:
            raise DynctxError("It is an image: give it as path.")
        is_lines = _RANGE.fullmatch(selector) or _TAIL.fullmatch(selector)
        if selector and not is_lines and file.is_file() and not is_code(shown) and not _is_markdown(file):
            field = await asyncio.to_thread(json_field, file, selector)
            return [f"{HEADING_MARK}{shown}:{selector}\n{self._within_room(field)}"]
        text_file = await as_text_file(self._session, file)
        self._note_version(file)
        items: _Items = []
        for part in selector.split(",") if " " not in selector else [selector]:
            items += await asyncio.to_thread(self._in_file, file, text_file, part)
        return items

    async def _open(self, name: str) -> Path:
        """Return a file once policy and the hooks allow reading it. The hooks are asked once about each."""
        file = await readable(self._session, name)
        if file not in self._allowed:
            for guard in running_call().file_guards:
                await guard(self._session.files.display_path(file))
            self._allowed.add(file)
        return file

    async def _split(self, target: str) -> tuple[str | None, str]:
        """Return the file that a target names, or None for a bare name, and what it selects in that file."""
        session = self._session
        for end in [len(target), *(match.start() for match in re.finditer(":", target))]:
            path = locate(session, target[:end])
            is_a_name = target[:end].isidentifier() and not os.path.isfile(path)  # noqa: PTH113
            if end and os.path.lexists(path) and not is_a_name:
                return target[:end], target[end:].lstrip(":")
        name, _, selector = target.partition(":")
        if not ("/" in name or is_code(name) or is_prose(name) or not _NAME.fullmatch(target)):
            return None, ""
        # The end of a path will do, if only one file has it.
        conceals = session.policy.concealer()
        paths = await asyncio.to_thread(session.project.indexes.paths)
        ending = [each for each in paths if each.endswith(f"/{name}") and not conceals(session.root / each)]
        if len(ending) > 1:
            raise DynctxError(f"Which one? {first_few(sorted(ending, key=len), _MOST_LISTED)}")
        return (ending[0] if ending else name), selector.lstrip(":")

    async def _in_project(self, name: str) -> _Items:
        session = self._session
        await session.permit(Action("read", str(session.root)))
        definitions = session.project.indexes.definitions()
        found, unparsed = await asyncio.to_thread(definitions.find, name)
        gap = f"{unparsed} more files that hold the name were not searched: give FILE:NAME."
        if found:
            items = await self._chosen(found)
            return [*items, f"[{gap}]"] if unparsed and len(found) > 1 else items
        if (session.root / name).is_dir():
            return await self._target(f"{name}/")
        near = await asyncio.to_thread(definitions.near, name)
        advice = f"Similar: {'; '.join(map(str, near))}" if near else "Try grep."
        raise DynctxError(f"No such definition. {gap if unparsed else advice}")

    async def _chosen(self, found: Sequence[Located]) -> _Items:
        """Show the likeliest definitions if they are few, and list the others."""
        best = [each for each in found if each.rank == found[0].rank or each.is_merged_with(found[0])]
        lines = sum(each.definition.end - each.definition.start for each in best)
        is_one_thing = len({(each.path, each.definition.qualified) for each in best}) == 1
        if not is_one_thing and (len(best) > _MOST_SHOWN or lines > _MOST_LINES_IF_AMBIGUOUS):
            return [f"{HEADING_MARK}{found[0].definition.name}: Which one? {_listed(found)}"]
        items: _Items = []
        for each in best:
            self._note_version(await self._open(each.path))
            items += self._definition(each)
        if others := [each for each in found if each not in best and not each.source.is_stub(each.definition)]:
            items.append(f"[Also: {_listed(others, _MOST_SHOWN)}]")
        return items

    def _definition(self, found: Located) -> _Items:
        path, source, definition = found
        excerpt = excerpt_of(path, source, definition)
        members = [each for each in source.outline.definitions if definition.start < each.start <= definition.end]
        first_method = next((each for each in members if each.is_callable), None)
        if first_method and not definition.is_callable and excerpt.body().count("\n") > _LONGEST_WHOLE_CLASS:
            del excerpt.lines[max(definition.line, source.first_line(first_method) - 1) - excerpt.first + 1 :]
            methods = [each for each in source.without_stubs(members) if each.is_callable and each.owner]
            listing = ", ".join(f"{each.name} {each.start}-{each.end}" for each in methods)
            excerpt.footer = f"[It goes on to line {definition.end}. Read its methods by name: {listing}]"
        self._held.skip_in(excerpt, source)
        return [excerpt]

    def _in_file(self, file: Path, text_file: Path, selector: str) -> _Items:
        name = self._session.files.display_path(file)
        source = read_source(file) if is_code(name) or _is_markdown(file) else None
        if tail := _TAIL.fullmatch(selector):
            with text_file.open("rb") as stream:
                first = max(1, count_lines(stream) - int(tail[1]) + 1)
            return self._lines(name, text_file, source, first, None)
        if lines := _RANGE.fullmatch(selector):
            first = max(1, int(lines[1]))
            if lines[2]:
                return self._lines(name, text_file, source, first, int(lines[3]) if lines[3] else None)
            holder = source.innermost(first) if source else None
            if source and holder and holder.end - holder.start < _LONGEST_ROUND_A_LINE:
                return self._definition(Located(name, source, holder))
            return self._lines(
                name, text_file, source, max(1, first - _LINES_ROUND_A_LINE), first + _LINES_ROUND_A_LINE
            )
        if not selector:
            return self._whole(name, text_file, source)
        if not source or not source.outline.definitions:
            raise DynctxError("No definitions can be found in this file. Use grep, and then a range of lines.")
        if not (named := source.named(selector)):
            near = source.near_names(selector)
            similar = f" Similar: {', '.join(near)}" if near else ""
            raise DynctxError(f"No such definition in that file.{similar}")
        exact = [each for each in named if source.qualified(each) == selector] or named
        found = [Located(name, source, each) for each in exact]
        if len({each.qualified for each in exact}) > _MOST_SHOWN:
            raise DynctxError(f"Which one? {_listed(found)}")
        return [item for each in found for item in self._definition(each)]

    def _whole(self, name: str, file: Path, source: Source | None) -> _Items:
        """Return a small file whole, and of a large one the start and the outline."""
        is_large = file.stat().st_size > min(LARGE_FILE, self._room)
        if is_large and self._session.arms.get("symbols") and (rows := outline_rows(file, self._room // 8)):
            start = self._lines(name, file, source, 1, _LINES_BEFORE_AN_OUTLINE)
            return [*start, "\n".join(["[It is long. Its outline, by line:]", *rows])]
        return self._lines(name, file, source, 1, None)

    def _lines(self, name: str, file: Path, source: Source | None, first: int, last: int | None) -> _Items:
        if last is not None and last < first:
            raise DynctxError("Give the first line, then the last.")
        wanted = sys.maxsize if last is None else last - first + 1
        page = read_page(file, first, min(wanted, self._session.settings.read_lines or wanted), self._room)
        if not page.lines:
            return [f"{HEADING_MARK}{name} has {page.total or 0:,} lines."]
        excerpt = Excerpt(name, first, page.lines, "" if page.more else "(to the end)")
        if page.cut_at is not None:
            excerpt.footer = f"[The line goes on: give path, offset={first}, column={page.cut_at}.]"
        elif page.more and len(page.lines) < wanted:
            excerpt.footer = f"[More: {name}:{excerpt.last + 1}-{last or page.total or ''}]"
        if first == 1 and not page.more and name in self._versions:
            self._versions[name] = self._versions[name].model_copy(update={"whole": True})
        self._held.skip_in(excerpt, source)
        return [excerpt]

    def _note_version(self, file: Path) -> None:
        if not file.is_relative_to(self._session.context.path):
            version = FileSeen(path=str(file.resolve()), digest=file_digest(file))
            self._versions.setdefault(self._session.files.display_path(file), version)

    def _within_room(self, text: str) -> str:
        most = self._session.limits.inline_chars
        if len(text) <= most:
            return text
        return f"{text[:most]}\n[{len(text) - most:,} more characters. Select less, as in items[:5].id]"


def _is_markdown(file: Path) -> bool:
    return file.suffix.lower() in (".md", ".markdown", ".mdx")


def _listed(found: Sequence[Located], most: int = _MOST_LISTED) -> str:
    return first_few([str(each) for each in found], most)
