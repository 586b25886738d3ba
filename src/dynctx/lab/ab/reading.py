"""What an agent read of the project: the lines that `read` or a command such as `cat` showed to it or its subagents."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dynctx.codebase.symbols.languages import language_of
from dynctx.codebase.symbols.outline import outline_of, parse
from dynctx.errors import DynctxError
from dynctx.events import Event, Nested, ToolResult, ToolStarted
from dynctx.lab.tasks.patches import Span, runs_of
from dynctx.policy.commands import parse_script
from dynctx.session.session import Session
from dynctx.workspace.text import decode

_ROW = re.compile(r"^(\d+)\t", re.MULTILINE)
_NUMBERING = re.compile(r"^(?:\s*\d+(?:\t|$))+")
_VIEWERS = ("cat", "head", "tail", "sed", "nl", "awk", "bat", "less", "more")
_LARGEST = 2_000_000


class Reading:
    """A line or two in a list of hits is not reading."""

    def __init__(self, session: Session) -> None:
        self.symbols: set[str] = set()
        self._session = session
        self._lines: defaultdict[str, set[int]] = defaultdict(set)
        self._calls: dict[tuple[str, str], tuple[ToolStarted, Path]] = {}

    def spans(self) -> list[Span]:
        return [(path, *run) for path, lines in sorted(self._lines.items()) for run in runs_of(lines)]

    def observe(self, event: Event, under: str = "") -> None:
        if isinstance(event, Nested):
            self.observe(event.event, event.id)
        elif isinstance(event, ToolStarted):
            self._calls[under, event.id] = event, self._session.project.shell.folder
        elif isinstance(event, ToolResult) and (started := self._calls.pop((under, event.id), None)):
            with suppress(OSError, DynctxError):
                self._take(*started, event)

    def _take(self, call: ToolStarted, folder: Path, result: ToolResult) -> None:
        session, command = self._session, str(call.arguments.get("command"))
        if result.outcome == "success" and call.name == "read":
            self._add(session.files.resolve(str(call.arguments.get("path"))), map(int, _ROW.findall(result.text)))
        elif result.outcome == "success" and call.name == "shell":
            views = [each for each in parse_script(command).commands if each.words and each.words[0].text in _VIEWERS]
            named = {Path(word.text).name for each in views for word in each.words[1:]}
            shown = [_NUMBERING.sub("", line).strip() for line in result.text.split("\n")]
            for file in session.policy.paths_in(command, folder):
                if any(map(file.match, filter(None, named))) and file.is_file() and file.stat().st_size <= _LARGEST:
                    self._add(file, _shown_lines(file, shown))

    def _add(self, file: Path, numbers: Iterable[int]) -> None:
        root, file, lines = self._session.root, Path(os.path.realpath(file)), set(numbers)
        if lines and file.is_relative_to(root):
            self._lines[path := str(file.relative_to(root))] |= lines
            self.symbols |= symbols_at(root, path, lines)


def symbols_at(root: Path, path: str, lines: set[int]) -> set[str]:
    """The innermost function, class or type round each line."""
    file, language = root / path, language_of(path)
    if not (language and file.is_file() and file.stat().st_size <= _LARGEST):
        return set()
    source = file.read_bytes()
    owners: dict[int, str] = {}
    for each in outline_of(language, source, *parse(language, source)).definitions:
        if each.kind != "variable":
            owners |= dict.fromkeys(range(each.start, each.end + 1), f"{path}:{each.qualified}")
    return {owners[line] for line in lines if line in owners}


def _shown_lines(file: Path, shown: list[str]) -> set[int]:
    own = [line.strip() for line in decode(file.read_bytes()).removesuffix("\n").split("\n")]
    blocks = difflib.SequenceMatcher(None, own, shown, autojunk=False).get_matching_blocks()
    telling = (block for block in blocks if len("".join(own[block.a : block.a + block.size])) > 3)
    return {number + 1 for block in telling for number in range(block.a, block.a + block.size)}
