"""Finds, before any run, the tasks that can't be solved or that a guess or one grep solves."""

import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from dynctx.lab.tasks.checks import NOT_STARTED, SETUP_FAILED, check_untouched
from dynctx.lab.tasks.guessing import USUAL_ANSWERS, solved_by_guessing, with_usual_answers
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


def objections(tasks: Sequence[Task], without: Collection[Path]) -> dict[str, str | None]:
    """Return, by each task's id, why it is rejected, or None."""
    reasons = {task.id: _objection(task, without) for task in tasks}
    guessed = solved_by_guessing([task for task in tasks if not reasons[task.id]])
    while any(guessed.values()):
        for guess, solved in guessed.items():
            for name in solved:
                reasons[name] = reasons[name] or f"a guess that names {guess} solves it without reading"
        # Among the tasks that are left, other answers may have become the usual ones.
        guessed = {USUAL_ANSWERS: with_usual_answers([task for task in tasks if not reasons[task.id]])}
    return reasons


def _objection(task: Task, without: Collection[Path]) -> str | None:
    if task.check and not task.rubric:
        verdict = check_untouched(task, without)
        if verdict.reason.startswith((SETUP_FAILED, *NOT_STARTED)):
            return f"it can't be run. {verdict.reason}"
        return "its check passes with nothing done" if verdict.passed else None
    if not (gold := set(task.gold)):
        return None
    with tempfile.TemporaryDirectory(prefix="dynctx-screen-") as scratch:
        root = Path(scratch, "tree")
        lay_out(task, root, without)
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
    if literal := _first_giveaway(_literals(question), texts, gold, 0):
        return f"one literal grep, for {literal!r}, gives exactly the gold files"
    # An agent passes over tests and prose, and looks at names as well as text.
    code = {name: text for name, text in texts.items() if name in gold or not (is_test(name) or is_prose(name))}
    words = list(dict.fromkeys(_WORD.findall(question.lower())))
    lowercase_names = {name: name.lower() for name in code}
    lowercase_texts = {name: text.lower() for name, text in code.items()}
    for haystack in (lowercase_names, lowercase_texts):
        if word := _first_giveaway(words, haystack, gold, _SPARE_FILES):
            return f"one word of the prompt, {word!r}, finds the gold files, with at most {_SPARE_FILES} others"
    return None


def _literals(question: str) -> list[str]:
    """Return the strings that someone might grep for: whatever is quoted, and each run of a few words."""
    literals = ["".join(groups) for groups in _QUOTED.findall(question)]
    words = question.split()
    for size in range(1, _LONGEST_PHRASE + 1):
        for start in range(len(words)):
            phrase = " ".join(words[start : start + size])
            literals.append(phrase.strip("`'\".,:;()"))
    return [literal for literal in dict.fromkeys(literals) if len(literal) >= 3]


def _first_giveaway(needles: Iterable[str], texts: dict[str, str], gold: set[str], spare: int) -> str | None:
    """Return the first needle that is in every gold text and in at most `spare` others.

    In a tiny tree, a needle that is in half of the others is too common to count.
    """
    others = [text for name, text in texts.items() if name not in gold]
    for needle in needles:
        if not all(needle in texts[name] for name in gold):
            continue
        hits = len(list(islice((text for text in others if needle in text), spare + 1)))
        if hits <= spare and (not hits or hits < len(others) / 2):
            return needle
    return None
