"""Questions with their right files: from a list, or from what commits and sessions asked and then changed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dynctx.config.files import blamed_on, path_inside, read_rows
from dynctx.errors import DynctxError
from dynctx.events import FileSeen, UserMessage
from dynctx.store.journal import read_journal
from dynctx.store.sessions import list_sessions
from dynctx.workspace.file_kinds import is_prose, is_test
from dynctx.workspace.git import run_git

_MOST_COMMITS = 1000
_MOST_FILES = 5
_FEWEST_WORDS = 3
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|change-id|link|cc): .*$")


class Example(NamedTuple):
    """A query, and the files that it should find."""

    query: str
    right: frozenset[str]
    time: float = 0.0


def from_project(root: Path) -> list[Example]:
    """Return examples from the project's commits and sessions, oldest first.

    Tests and prose that changed along with the code are left out, because they are not what was asked for.
    """
    examples = []
    for query, files, time in (*_commits(root), *_sessions(root)):
        code = frozenset(file for file in files if (root / file).is_file() and not is_test(file) and not is_prose(file))
        if 0 < len(code) <= _MOST_FILES and len(query.split()) >= _FEWEST_WORDS:
            examples.append(Example(query, code, time))
    return sorted(examples, key=lambda each: each.time)


def from_file(file: Path) -> dict[tuple[str, Path], list[Example]]:
    """Read examples from a JSON Lines file, and group them by project and folder.

    Each line has "repo", "query" and "gold_files". An optional "project" joins several versions of one project.
    """
    found: dict[tuple[str, Path], list[Example]] = {}
    for place, row in read_rows(file):
        repo = row.get("repo")
        query = row.get("query")
        right = row.get("gold_files")
        right = [right] if isinstance(right, str) else right
        with blamed_on(place):
            if not (isinstance(repo, str) and os.path.isdir(folder := file.parent / os.path.expanduser(repo))):  # noqa: PTH111, PTH112
                raise ValueError("repo must be a folder.")
            if not (isinstance(query, str) and query.strip()):
                raise ValueError("query must be some text.")
            if not (isinstance(right, list) and right and all(isinstance(path, str) for path in right)):
                raise ValueError("gold_files must be a list of paths.")
            example = Example(query, frozenset(map(path_inside, right)))
            folder = folder.resolve()
        found.setdefault((str(row.get("project") or folder), folder), []).append(example)
    return found


def without_trailers(message: str) -> str:
    """Return a commit message without lines such as `Signed-off-by:`."""
    return _TRAILER.sub("", message).strip()


def _commits(root: Path) -> Iterator[Example]:
    """Yield each recent commit's message with the files that it modified."""
    words = ["log", "--no-merges", f"-{_MOST_COMMITS}", "--diff-filter=M", "--relative", "--name-only", "-z"]
    try:
        log = run_git(root, *words, "--format=%x01%ct%x02%B%x02")
    except DynctxError:  # There is no history.
        return
    for time, message, files in reversed(re.findall(rb"\x01(\d+)\x02([^\x02]*)\x02([^\x01]*)", log)):
        query = without_trailers(message.decode(errors="replace"))
        yield Example(query, frozenset(os.fsdecode(files).strip("\0\n").split("\0")), float(time))


def _sessions(root: Path) -> Iterator[Example]:
    """Yield each message of the user's with the files that the agent changed in that turn."""
    for session in list_sessions(root):
        turns: list[tuple[UserMessage, set[str]]] = []
        for event in read_journal(session.journal):
            if isinstance(event, UserMessage):
                turns.append((event, set()))
            elif isinstance(event, FileSeen) and event.changed and turns and Path(event.path).is_relative_to(root):
                turns[-1][1].add(str(Path(event.path).relative_to(root)))
        yield from (Example(asked.text, frozenset(files), asked.time.timestamp()) for asked, files in turns)
