"""Answers that take no reading. What they solve is the floor under any arm's success."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dynctx.codebase.symbols.languages import is_code
from dynctx.errors import DynctxError
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import git, listing
from dynctx.workspace.file_kinds import is_test

USUAL_ANSWERS = "the other tasks' usual answers"

_COMMITS = 300
_FEWEST_FOR_USUAL = 2
_SHARE_FOR_USUAL = 0.05


def solved_by_guessing(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """Return, by what each guess names, the ids of the tasks that it solves, of those graded by their gold files."""
    graded = [task for task in tasks if task.is_graded_by_files]
    if not graded:
        return {}
    solved: dict[str, list[str]] = {}
    for task in graded:
        largest = _largest(task)
        guesses = {
            "the most often changed files": _most_changed(task, set(largest)),
            "the largest files": largest,
            "the files whose names are in the prompt": _named_in(task.prompt, largest),
        }
        for name, guess in guesses.items():
            solved.setdefault(name, []).extend([task.id] if task.is_found_by(guess) else [])
    return solved | {USUAL_ANSWERS: with_usual_answers(graded)}


def with_usual_answers(tasks: Sequence[Task]) -> list[str]:
    """Return the ids of the tasks that are solved by naming what most often answers the repository's other tasks."""
    solved = []
    for task in tasks:
        others = [other for other in tasks if other is not task and other.repo == task.repo]
        counts = Counter(path for other in others for path in other.gold)
        fewest = max(_FEWEST_FOR_USUAL, _SHARE_FOR_USUAL * len(others))
        if task.is_graded_by_files and task.is_found_by([path for path, n in counts.most_common() if n >= fewest]):
            solved.append(task.id)
    return solved


def _most_changed(task: Task, present: set[str]) -> list[str]:
    only_names = ("--format=", "--name-only", "--no-renames", "--relative", "-z")
    with suppress(DynctxError):  # A folder need not be a repository.
        names = git(task.repo, "log", f"-{_COMMITS}", *only_names, task.commit or "HEAD", "--", ".")
        return [path for path, _ in Counter(names.split("\0")).most_common() if path in present]
    return []


def _named_in(prompt: str, paths: Sequence[str]) -> list[str]:
    words = set(_words(prompt))
    return [path for path in paths if (own := _words(Path(path).stem)) and words.issuperset(own)]


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}", text)]


def _largest(task: Task) -> list[str]:
    """Return the files of code in a task's tree, tests aside, the largest first."""
    if task.commit:
        entries = re.findall(r" blob \w+ +(\d+)\t([^\0]+)", git(task.repo, "ls-tree", "-r", "-l", "-z", task.commit))
        sizes = {path: int(size) for size, path in entries}
    else:
        sizes = {path: Path(task.repo, path).stat().st_size for path in listing(Path(task.repo))}
    return [path for path, _ in Counter(sizes).most_common() if is_code(path) and not is_test(path)]
