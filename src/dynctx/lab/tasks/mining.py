"""Makes tasks from a git history. A commit's message is the prompt, and its changes or its tests are the answer."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dynctx.codebase.search.examples import without_trailers
from dynctx.codebase.symbols.languages import is_code
from dynctx.lab.tasks.checks import check_untouched
from dynctx.lab.tasks.patches import Span, changed_spans
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import git
from dynctx.workspace.file_kinds import is_test

PROMPT = """\
Find where this change is to be made, but don't make it:

{message}

Answer with the source files that must change, tests aside, the likeliest first, each as path:line."""

_PROMPT_TO_CHANGE = """\
Make this change:

{message}

It will be checked by tests that you don't have."""

_FEWEST_WORDS = 4
_MOST_COMMITS = 5000


@dataclass(frozen=True)
class _Commit:
    """`code` and `tests` have git's letter for what became of each file: A if it was added, and D if deleted."""

    repo: Path
    name: str
    parent: str
    message: str
    code: dict[str, str]
    tests: dict[str, str]

    def spans(self) -> list[Span]:
        diff = ("diff-tree", "-r", "--no-renames", "--relative", "-p", "-U0", self.parent, self.name)
        return changed_spans(git(self.repo, "--literal-pathspecs", *diff, "--", *self.code))

    def task(self, prompt: str) -> Task:
        return Task(
            id=self.name[:10],
            repo=str(self.repo),
            commit=self.parent,
            prompt=prompt.format(message=self.message),
            gold_files=[path for path, status in self.code.items() if status != "A"],
            gold_spans=self.spans(),
        )


def finding_tasks(repo: Path, most_files: int) -> Iterator[Task]:
    """Yield tasks that ask where a change belongs. A commit that adds code is skipped, as its parent lacks the file."""
    for commit in _commits(repo, most_files):
        if "A" not in commit.code.values() and (task := commit.task(PROMPT)).gold_spans:
            yield task


def changing_tasks(repo: Path, most_files: int, check: str, setup: str | None) -> Iterator[Task]:
    """Yield tasks that ask for a change, from the commits that change tests too. `flaw` tells which are sound.

    In `check`, `{tests}` stands for the commit's files of test code.
    """
    for commit in _commits(repo, most_files):
        if runnable := [path for path, status in commit.tests.items() if status != "D" and is_code(path)]:
            paths = shlex.join(f"./{path}" if path.startswith("-") else path for path in runnable)
            checking = {"check": check.replace("{tests}", paths), "setup": setup}
            hidden = {"tests_from": commit.name, "test_files": list(commit.tests)}
            yield commit.task(_PROMPT_TO_CHANGE).model_copy(update=checking | hidden)


def flaw(task: Task) -> str | None:
    """Return why a task's check does not tell its commit from the one before, or None if it does."""
    if not (after := check_untouched(task.model_copy(update={"commit": task.tests_from}))).passed:
        return f"its check fails after the change. {after.reason}"
    if check_untouched(task).passed:
        return "its check passes before the change"
    return None


def _commits(repo: Path, most_files: int) -> Iterator[_Commit]:
    """Yield the commits that have a message to go by and change a few files of code, the latest first."""
    log = git(repo, "log", "--no-merges", "--min-parents=1", f"-{_MOST_COMMITS}", "-z", "--format=%H %P %B", "--", ".")
    for entry in filter(None, log.split("\0")):
        name, parent, body = entry.split(" ", 2)
        message = without_trailers(body)
        if len(message.split()) < _FEWEST_WORDS:
            continue
        records = git(repo, "diff-tree", "-r", "--no-renames", "--relative", "--name-status", "-z", parent, name)
        fields = records.split("\0")
        changed = dict(zip(fields[1::2], fields[::2], strict=False))
        tests = {path: status for path, status in changed.items() if is_test(path)}
        code = {path: status for path, status in changed.items() if is_code(path) and path not in tests}
        if 0 < len(code) <= most_files and "\N{REPLACEMENT CHARACTER}" not in records:
            yield _Commit(repo, name, parent, message, code, tests)
