"""Finding, before any run, the tasks that can't be solved or that one grep solves."""

import re
import tempfile
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from dynctx.lab.tasks.mining import PROMPT
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import lay_out, listing
from dynctx.workspace.file_kinds import is_prose, is_test
from dynctx.workspace.text import decode

_QUOTED = re.compile(r"`([^`\n]{3,200})`|\"([^\"\n]{3,200})\"|'([^'\n]{3,200})'")
_WORD = re.compile(r"\w{3,}")
_LONGEST_PHRASE = 4
_SPARE_FILES = 2
_LARGEST_FILE = 2_000_000


def objection(task: Task, without: Collection[Path]) -> str | None:
    """Why the task is rejected. One with no gold files can't be judged here, and passes."""
    if not (gold := set(task.gold)):
        return None
    with tempfile.TemporaryDirectory(prefix="dynctx-screen-") as scratch:
        lay_out(task, root := Path(scratch, "tree"), without)
        if missing := sorted(path for path in gold if not (root / path).is_file()):
            return f"the gold file {missing[0]} is not in the tree that the agent gets"
        if all(map(is_test, gold)):
            return "the change touches only tests"
        names = (
            name for name in {*listing(root), *gold} if (root / name).stat().st_size <= _LARGEST_FILE or name in gold
        )
        texts = {name: decode((root / name).read_bytes()) for name in sorted(names)}
    question = task.prompt
    for frame in PROMPT.split("{message}"):
        question = question.replace(frame.strip(), "")
    if literal := _finding(_literals(question), texts, gold, 0):
        return f"one literal grep, for {literal!r}, gives exactly the gold files"
    # An agent passes over tests and prose, and looks at names as well as text.
    code = {name: text for name, text in texts.items() if name in gold or not (is_test(name) or is_prose(name))}
    words = list(dict.fromkeys(_WORD.findall(question.lower())))
    for haystack in ({name: name.lower() for name in code}, {name: text.lower() for name, text in code.items()}):
        if word := _finding(words, haystack, gold, _SPARE_FILES):
            return f"one word of the prompt, {word!r}, finds the gold files, with at most {_SPARE_FILES} others"
    return None


def _literals(question: str) -> list[str]:
    """What is quoted, and each run of a few words."""
    words = question.split()
    runs = (" ".join(words[at : at + size]) for size in range(1, _LONGEST_PHRASE + 1) for at in range(len(words)))
    found = [*("".join(groups) for groups in _QUOTED.findall(question)), *(run.strip("`'\".,:;()") for run in runs)]
    return [each for each in dict.fromkeys(found) if len(each) >= 3]


def _finding(needles: Iterable[str], texts: dict[str, str], gold: set[str], spare: int) -> str | None:
    """The first that is in every gold text and at most `spare` others. In a tiny tree, half of them is too many."""
    others = [text for name, text in texts.items() if name not in gold]
    for needle in (needle for needle in needles if all(needle in texts[name] for name in gold)):
        hits = len(list(islice((text for text in others if needle in text), spare + 1)))
        if hits <= spare and (not hits or hits < len(others) / 2):
            return needle
    return None
