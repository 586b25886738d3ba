"""`dynctx tasks` makes and checks task sets for `dynctx ab`."""

from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from dynctx.cli.options import FILE, FOLDER, repos_option
from dynctx.errors import DynctxError
from dynctx.text import counted, one_line, printable

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from dynctx.lab.tasks.task import Task

_MOST_DROPPED_IN_A_ROW = 20


@click.group()
def tasks() -> None:
    """Make, screen and lock task sets.

    \b
    dynctx tasks mine -o mined.jsonl
    dynctx tasks screen mined.jsonl -o tasks.jsonl
    """


@tasks.command()
@click.argument("repo", default=".", type=FOLDER)
@click.option("--limit", "-n", type=click.IntRange(1), default=50, show_default=True, metavar="N")
@click.option(
    "--max-files", type=click.IntRange(1), default=5, show_default=True, metavar="N", help="Of code, in a commit."
)
@click.option("--check", metavar="COMMAND", help="Ask for each change to be made, and grade it with this.")
@click.option("--setup", metavar="COMMAND", help="With --check: prepares each fresh tree, outside the sandbox.")
@click.option("--output", "-o", type=click.File("w", "utf-8", atomic=True), default="-", help="By default, stdout.")
def mine(repo: Path, limit: int, max_files: int, check: str | None, setup: str | None, output: IO[str]) -> None:
    """Turn the latest commits into tasks: from the message, find the files that it changed.

    With --check, the task is to make the change. A commit is kept if its tests fail before it and pass after it. In
    COMMAND, {tests} stands for the test files that it changed.

    \b
    dynctx tasks mine -n 100 -o mined.jsonl
    dynctx tasks mine -n 20 --check 'python -m pytest {tests}' -o tasks.jsonl
    """
    import os
    from itertools import islice

    from dynctx.lab.tasks import mining

    if setup and not check:
        raise click.UsageError("--setup goes with --check.")
    repo = repo.resolve()
    if check:
        found = list(islice(_sound(mining.changing_tasks(repo, max_files, check, setup)), limit))
        lack = (
            "changes tests that fail before it and pass after it. Any lines above say why commits were dropped. "
            "COMMAND must work in this shell, and test the folder that it is run in"
        )
    else:
        found = list(islice(mining.finding_tasks(repo, max_files), limit))
        lack = "adds none"
    if not found:
        wanted = f"has a message of at least four words, changes 1 to {max_files} files of code, and {lack}"
        raise DynctxError(f"No task was found. A task needs a commit that {wanted}.")
    to_stdout = output.name in ("-", "<stdout>")
    written_as = str(repo) if to_stdout else os.path.relpath(repo, Path(output.name).resolve().parent)
    output.writelines(f"{task.model_copy(update={'repo': written_as}).row()}\n" for task in found)
    advice = "Read their prompts: a message may not say enough to pass its tests."
    if not check:
        advice = "`dynctx tasks screen` drops those that a guess or a grep solves."
    click.echo(f"Mined {counted(len(found), 'task')}. {advice}", err=True)


def _sound(candidates: "Iterable[Task]") -> "Iterator[Task]":
    """Try each task's check, say what came of it, and yield those without a flaw, until too many in a row have one."""
    from dynctx.lab.tasks.mining import flaw

    in_a_row = 0
    for task in candidates:
        reason = flaw(task)
        click.echo(one_line(f"{task.id}: {f'dropped, as {reason}' if reason else 'kept'}", 400), err=True)
        in_a_row = in_a_row + 1 if reason else 0
        if not reason:
            yield task
        elif in_a_row == _MOST_DROPPED_IN_A_ROW:
            click.echo(f"Stopped, as {in_a_row} in a row were dropped.", err=True)
            return


@tasks.command()
@click.argument("file", metavar="TASKS", type=FILE)
@click.option("--pilot", type=FOLDER, help="An experiment on these tasks. Its runs are used too.")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Where to write those that are kept."
)
@click.option("--json", "as_json", is_flag=True, help="Print each task's reason, or null, as JSON.")
@repos_option
def screen(file: Path, pilot: Path | None, output: Path | None, as_json: bool, repos: Path | None) -> None:
    """Say which tasks can't tell arms apart, and why. A task's setup and check are run, to see that it starts unsolved.

    \b
    dynctx tasks screen mined.jsonl -o tasks.jsonl
    dynctx tasks screen tasks.jsonl --pilot dynctx-ab
    """
    import json
    import os

    from dynctx.lab.tasks.lock import private_files
    from dynctx.lab.tasks.screening import objections
    from dynctx.lab.tasks.task import located, read_tasks
    from dynctx.store.atomic import write_atomically

    if output and not output.parent.is_dir():
        raise DynctxError(f"{output.parent} is not a folder.")
    everything = located(read_tasks(file), file, repos)
    from_runs = _from_pilot(pilot) if pilot else {}
    reasons = objections(everything, private_files(file))
    for task in everything:
        reason = reasons[task.id] or from_runs.get(task.id)
        reasons[task.id] = reason
        if not as_json:
            verdict = f"rejected: {reason}" if reason else "kept"
            click.echo(one_line(f"{task.id}: {verdict}", 400))
    kept = [task for task in everything if not reasons[task.id]]
    if output:
        moved = (task.model_copy(update={"repo": os.path.relpath(task.repo, output.resolve().parent)}) for task in kept)
        write_atomically(output, "".join(f"{task.row()}\n" for task in moved).encode())
    click.echo(json.dumps(reasons, indent=2) if as_json else f"Kept {len(kept)} of {len(everything)}.")


def _from_pilot(out: Path) -> dict[str, str]:
    """Return, by task id, why a pilot experiment set each task aside."""
    from dynctx.lab.ab.analysis import Analysis

    return Analysis(out).set_aside


@tasks.command()
@click.argument("file", metavar="TASKS", type=FILE)
@repos_option
def lock(file: Path, repos: Path | None) -> None:
    """Fix the tasks and their trees by hash, in TASKS.lock. `dynctx ab` then refuses any change.

    \b
    dynctx tasks lock tasks.jsonl
    """
    from dynctx.lab.tasks.lock import fingerprints, lock_file, private_files, set_hash, write_lock
    from dynctx.lab.tasks.task import located, read_tasks

    hashes = fingerprints(located(read_tasks(file), file, repos), private_files(file))
    write_lock(file, hashes)
    click.echo(printable(f"Locked {counted(len(hashes), 'task')} as {set_hash(hashes)}, in {lock_file(file)}."))
