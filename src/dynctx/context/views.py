"""Telling from a call and its result which files they show, and whether the model asked to see all of that."""

import re
import shlex
from itertools import groupby, pairwise

from dynctx.context.conversation import parsed_arguments
from dynctx.context.identifiers import paths_in
from dynctx.events import Call

HEADING_MARK = "== "
"""How `read` begins the line before each target."""

_HEADING = re.compile(rf"^{HEADING_MARK}(.+?):(\d{{1,9}})-(\d{{1,9}})(?: |$)", re.MULTILINE)
_GAP = re.compile(r"^\[(\d{1,9})-(\d{1,9}): .*\]$", re.MULTILINE)
_UNCHANGED = re.compile(r"unchanged since you read it in step (\d+)\]")
_VIEWING = re.compile(r"(?:^|&&|;)\s*(?:cat|head|tail|nl|sed -n) (?!.*(?:<<|>))")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?(.*)\n(?s:.*?)^\s*\1$", re.MULTILINE)
_SELECTS = ("sed", "awk", "head", "tail", "grep", "egrep", "rg", "diff")
_SELECTS_FROM_A_PIPE = re.compile(r"(?:head|tail|sed -n|e?grep|rg)\b(?!.* -\w*v)")
_PRINTS_ALL = ("cat", "nl", "bat")
_GIT_SHOWS = {"diff", "show", "blame", "grep"}
_DATA_FILE = re.compile(r"(?i)\.(?:log|txt|out|jsonl?|[ct]sv|lock)$|^\$\{?CTX")
_LONGEST_COMMAND = 20_000
_MOST_LINES = 100_000


def unchanged_mark(step: int) -> str:
    """Return what `read` says in the place of text that an earlier step's result holds."""
    return f"unchanged since you read it in step {step}"


def steps_referred_to(result: str) -> set[int]:
    return {int(step) for step in _UNCHANGED.findall(result)}


def viewed_path(call: Call) -> str | None:
    """Return the one file that a call shows, by `read` or by a command such as `cat`."""
    arguments = parsed_arguments(call.arguments) or {}
    if call.name.lower() == "read":
        return str(arguments.get("path") or arguments.get("file_path") or "").removeprefix("./") or None
    command = str(arguments.get("command", ""))
    paths = paths_in(command) if _VIEWING.search(command) else set()
    return paths.pop() if len(paths) == 1 else None


def excerpted_paths(result: str) -> set[str]:
    """Return the files of which a result shows targets."""
    return {path for path, _, _ in _HEADING.findall(result)} if result.startswith(HEADING_MARK) else set()


def excerpted_lines(result: str) -> list[tuple[str, set[int]]]:
    """Return the file of each target that a result shows, and its lines, without those marked as left out."""
    if not result.startswith(HEADING_MARK):
        return []
    parts = _HEADING.split(result)[1:]
    shown = []
    for path, first, last, body in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        lines = set(range(int(first), min(int(last), int(first) + _MOST_LINES) + 1))
        for start, end in _GAP.findall(body):
            lines = {line for line in lines if not int(start) <= line <= int(end)}
        shown.append((path, lines))
    return shown


def asks_to_see(command: str) -> bool:
    """Return whether a shell command prints source, or lines that it picks out, rather than a program's log."""
    if len(command) > _LONGEST_COMMAND:
        return False
    lexer = shlex.shlex(_HEREDOC.sub(r"\2", command).replace("2>&1", ""), posix=True, punctuation_chars=";&|\n>")
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    try:
        words = [word for word in lexer if word not in ("do", "then", "else")]
    except ValueError:
        return False
    ends = groupby(words, lambda word: word != "|" and not word.strip(";&|\n"))
    return any(_pipeline_shows(list(pipeline)) for is_end, pipeline in ends if not is_end)


def _pipeline_shows(words: list[str]) -> bool:
    stages = [list(stage) for is_bar, stage in groupby(words, lambda word: word == "|") if not is_bar]
    if not stages or any(word in (">", ">>") and before != "2" for before, word in pairwise(words)):
        return False
    program, *arguments = stages[0]
    if len(stages) > 1 and _SELECTS_FROM_A_PIPE.match(" ".join(stages[-1])):
        return True
    if program in _PRINTS_ALL:
        return any(not word.startswith("-") and not _DATA_FILE.search(word) for word in arguments)
    if program == "git":
        return bool(_GIT_SHOWS & set(arguments[:3]))
    return program in _SELECTS and not (program == "sed" and any(word.startswith("-i") for word in arguments))
