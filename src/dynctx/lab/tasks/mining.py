"""Makes localisation tasks from a git history: a commit's message is the question, and its changes the answer."""

from collections.abc import Iterator
from pathlib import Path

from dynctx.codebase.search.examples import without_trailers
from dynctx.codebase.symbols.languages import is_code
from dynctx.lab.tasks.patches import changed_spans
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import git
from dynctx.workspace.file_kinds import is_test

PROMPT = """\
Find where this change is to be made, but don't make it:

{message}

Answer with the source files that must change, tests aside, the likeliest first, each as path:line."""

_FEWEST_WORDS = 4
_MOST_COMMITS = 5000


def mine(repo: Path, written_as: str, most_files: int) -> Iterator[Task]:
    """Yield a task for each suitable commit, the latest first. `written_as` is the `repo` that the tasks get.

    A commit that adds or renames code is skipped, because its parent does not have that file.
    """
    log = git(repo, "log", "--no-merges", "--min-parents=1", f"-{_MOST_COMMITS}", "-z", "--format=%H %P %B", "--", ".")
    for entry in filter(None, log.split("\0")):
        commit, parent, body = entry.split(" ", 2)
        message = without_trailers(body)
        if len(message.split()) < _FEWEST_WORDS:
            continue
        diff = ("diff-tree", "-r", "--no-renames", "--relative", parent, commit)
        records = git(repo, *diff, "--name-status", "-z").split("\0")
        code = {
            path: status
            for status, path in zip(records[::2], records[1::2], strict=False)
            if is_code(path) and not is_test(path)
        }
        if not (0 < len(code) <= most_files) or "A" in code.values() or "\N{REPLACEMENT CHARACTER}" in "".join(code):
            continue
        if spans := changed_spans(git(repo, "--literal-pathspecs", *diff, "-p", "-U0", "--", *code)):
            prompt = PROMPT.format(message=message)
            yield Task(
                id=commit[:10], repo=written_as, commit=parent, prompt=prompt, gold_files=[*code], gold_spans=spans
            )
