"""Works out which lines of the project `read`, or a command such as `cat`, showed to an agent or its subagents."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dynctx.codebase.symbols.languages import language_of
from dynctx.codebase.symbols.outline import outline_of, parse
from dynctx.context.views import excerpted_lines
from dynctx.errors import DynctxError
from dynctx.events import Event, Nested, ToolResult, ToolStarted
from dynctx.lab.tasks.patches import Span, runs_of
from dynctx.policy.commands import parse_script
from dynctx.session.session import Session
from dynctx.workspace.text import decode

_READ_LINE_NUMBER = re.compile(r"^(\d+)\t", re.MULTILINE)
_NUMBERING = re.compile(r"^(?:\s*\d+(?:\t|$))+")
_VIEWERS = ("cat", "head", "tail", "sed", "nl", "awk", "bat", "less", "more")
_LARGEST_FILE = 2_000_000


class Reading:
    """Collects the lines and symbols that a session reads. A line or two in a list of hits does not count."""

    def __init__(self, session: Session) -> None:
        self.symbols: set[str] = set()
        self._session = session
        self._lines: defaultdict[str, set[int]] = defaultdict(set)
        self._calls: dict[tuple[str, str], tuple[ToolStarted, Path]] = {}

    def spans(self) -> list[Span]:
        """Return the lines that were read, as sorted ranges."""
        return [(path, *run) for path, lines in sorted(self._lines.items()) for run in runs_of(lines)]

    def observe(self, event: Event, under: str = "") -> None:
        """Take in an event. For a subagent's event, `under` is the id of the call that started the subagent."""
        if isinstance(event, Nested):
            self.observe(event.event, event.id)
        elif isinstance(event, ToolStarted):
            self._calls[under, event.id] = event, self._session.project.shell.folder
        elif isinstance(event, ToolResult) and (started := self._calls.pop((under, event.id), None)):
            with suppress(OSError, DynctxError):
                self._record_result(*started, event)

    def _record_result(self, call: ToolStarted, folder: Path, result: ToolResult) -> None:
        """Record the lines that a successful call showed. `folder` is where the shell was when it started."""
        if result.outcome != "success":
            return
        if excerpts := excerpted_lines(result.text):
            for path, lines in excerpts:
                self._add(self._session.files.resolve(path), lines)
        elif call.name == "read":
            file = self._session.files.resolve(str(call.arguments.get("path")))
            self._add(file, map(int, _READ_LINE_NUMBER.findall(result.text)))
        elif call.name == "shell":
            self._record_command(str(call.arguments.get("command")), folder, result.text)

    def _record_command(self, command: str, folder: Path, output: str) -> None:
        """Record the lines of `output` that come from the files which the command gives to a viewer such as `cat`."""
        views = [each for each in parse_script(command).commands if each.words and each.words[0].text in _VIEWERS]
        names = {Path(word.text).name for view in views for word in view.words[1:]}
        shown = [_NUMBERING.sub("", line).strip() for line in output.split("\n")]
        for file in self._session.policy.paths_in(command, folder):
            is_viewed = any(file.match(name) for name in names if name)
            if is_viewed and file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                self._add(file, _shown_lines(file, shown))

    def _add(self, file: Path, numbers: Iterable[int]) -> None:
        """Record lines of a file, and the symbols that hold them. Files outside the project are ignored."""
        root = self._session.root
        file = Path(os.path.realpath(file))
        lines = set(numbers)
        if lines and file.is_relative_to(root):
            path = str(file.relative_to(root))
            self._lines[path] |= lines
            self.symbols |= symbols_at(root, path, lines)


def symbols_at(root: Path, path: str, lines: set[int]) -> set[str]:
    """Return the innermost function, class or type around each line, as `path:name`."""
    file = root / path
    language = language_of(path)
    if not (language and file.is_file() and file.stat().st_size <= _LARGEST_FILE):
        return set()
    source = file.read_bytes()
    owners: dict[int, str] = {}
    for each in outline_of(language, source, *parse(language, source)).definitions:
        if each.kind != "variable":
            owners |= dict.fromkeys(range(each.start, each.end + 1), f"{path}:{each.qualified}")
    return {owners[line] for line in lines if line in owners}


def _shown_lines(file: Path, shown: list[str]) -> set[int]:
    """Return the numbers of the file's lines that are in `shown`, ignoring matches of three characters or fewer."""
    own = [line.strip() for line in decode(file.read_bytes()).removesuffix("\n").split("\n")]
    blocks = difflib.SequenceMatcher(None, own, shown, autojunk=False).get_matching_blocks()
    long_enough = (block for block in blocks if len("".join(own[block.a : block.a + block.size])) > 3)
    return {number + 1 for block in long_enough for number in range(block.a, block.a + block.size)}
