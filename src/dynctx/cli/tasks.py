"""`dynctx tasks` makes and checks task sets for `dynctx ab`."""

from pathlib import Path
from typing import IO

import click

from dynctx.cli.options import FILE, FOLDER, repos_option
from dynctx.errors import DynctxError
from dynctx.text import counted, one_line, printable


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
@click.option("--output", "-o", type=click.File("w", "utf-8", atomic=True), default="-", help="By default, stdout.")
def mine(repo: Path, limit: int, max_files: int, output: IO[str]) -> None:
    """Turn the latest commits into tasks: from the message, find the files that it changed.

    \b
    dynctx tasks mine -n 100 -o mined.jsonl
    """
    import os
    from itertools import islice

    from dynctx.lab.tasks import mining

    if output.name in ("-", "<stdout>"):
        written_as = str(repo.resolve())
    else:
        written_as = os.path.relpath(repo, Path(output.name).resolve().parent)
    found = list(islice(mining.mine(repo, written_as, max_files), limit))
    if not found:
        raise DynctxError(
            f"No commit has a message of four words, and changes 1 to {max_files} files of code without adding one."
        )
    output.writelines(f"{task.row()}\n" for task in found)
    click.echo(f"Mined {counted(len(found), 'task')}. `dynctx tasks screen` drops those that a grep solves.", err=True)


@tasks.command()
@click.argument("file", metavar="TASKS", type=FILE)
@click.option("--pilot", type=FOLDER, help="An experiment on these tasks. Its runs are used too.")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Where to write those that are kept."
)
@click.option("--json", "as_json", is_flag=True, help="Print each task's reason, or null, as JSON.")
@repos_option
def screen(file: Path, pilot: Path | None, output: Path | None, as_json: bool, repos: Path | None) -> None:
    """Say which tasks can't tell arms apart, and why.

    \b
    dynctx tasks screen mined.jsonl -o tasks.jsonl
    dynctx tasks screen tasks.jsonl --pilot dynctx-ab
    """
    import json
    import os

    from dynctx.lab.tasks.lock import private_files
    from dynctx.lab.tasks.screening import objection
    from dynctx.lab.tasks.task import located, read_tasks
    from dynctx.store.atomic import write_atomically

    if output and not output.parent.is_dir():
        raise DynctxError(f"{output.parent} is not a folder.")
    everything = located(read_tasks(file), file, repos)
    from_runs = _from_pilot(pilot) if pilot else {}
    reasons = {}
    for task in everything:
        reason = objection(task, private_files(file)) or from_runs.get(task.id)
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
