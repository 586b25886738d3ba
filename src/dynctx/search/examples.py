"""Questions with their right files: from a list, or from what commits and sessions asked and then changed."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dynctx.errors import DynctxError
from dynctx.events import FileSeen, UserMessage
from dynctx.store.journal import read_journal
from dynctx.store.sessions import list_sessions
from dynctx.workspace.roles import is_prose, is_test

_MOST_COMMITS, _MOST_FILES, _FEWEST_WORDS = 1000, 5, 3
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|change-id|link|cc): .*$")


class Example(NamedTuple):
    query: str
    right: frozenset[str]
    time: float = 0.0


def from_project(root: Path) -> list[Example]:
    """Oldest first. Tests and prose that changed along with code are not what was asked for."""
    examples = []
    for query, files, time in (*_commits(root), *_sessions(root)):
        code = frozenset(file for file in files if (root / file).is_file() and not is_test(file) and not is_prose(file))
        if 0 < len(code) <= _MOST_FILES and len(query.split()) >= _FEWEST_WORDS:
            examples.append(Example(query, code, time))
    return sorted(examples, key=lambda each: each.time)


def from_file(file: Path) -> dict[tuple[str, Path], list[Example]]:
    """By project and folder. A line is {"repo", "query", "gold_files"}, and "project" joins versions of one."""
    try:
        lines = file.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise DynctxError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    found: dict[tuple[str, Path], list[Example]] = {}
    for number, line in enumerate(lines, 1):
        try:
            if row := line.strip() and json.loads(line):
                folder, right = (file.parent / row["repo"]).resolve(), row["gold_files"]
                if not (folder.is_dir() and isinstance(right, list) and right and row["query"].strip()):
                    raise ValueError("repo must be a folder, query some text and gold_files a list of paths")
                found.setdefault((str(row.get("project", folder)), folder), []).append(
                    Example(row["query"], frozenset(right))
                )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DynctxError(f"{file}:{number}: {'it lacks ' * isinstance(error, KeyError)}{error}") from error
    return found


def without_trailers(message: str) -> str:
    return _TRAILER.sub("", message).strip()


def _commits(root: Path) -> Iterator[Example]:
    command = ["git", "-c", "log.showSignature=false", "log", "--no-merges", f"-{_MOST_COMMITS}", "--diff-filter=M"]
    command += ["--relative", "--name-only", "-z", "--format=%x01%ct%x02%B%x02"]
    try:
        log = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True).stdout
    except FileNotFoundError:
        return
    for time, message, files in reversed(re.findall(rb"\x01(\d+)\x02([^\x02]*)\x02([^\x01]*)", log)):
        query = without_trailers(message.decode(errors="replace"))
        yield Example(query, frozenset(os.fsdecode(files).strip("\0\n").split("\0")), float(time))


def _sessions(root: Path) -> Iterator[Example]:
    for session in list_sessions(root):
        turns: list[tuple[UserMessage, set[str]]] = []
        for event in read_journal(session.journal):
            if isinstance(event, UserMessage):
                turns.append((event, set()))
            elif isinstance(event, FileSeen) and event.changed and turns and Path(event.path).is_relative_to(root):
                turns[-1][1].add(str(Path(event.path).relative_to(root)))
        yield from (Example(asked.text, frozenset(files), asked.time.timestamp()) for asked, files in turns)
