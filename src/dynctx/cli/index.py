"""`dynctx index` builds, inspects and clears the project's indexes."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynctx.cli.completion import index_names
from dynctx.errors import DynctxError
from dynctx.text import printable

if TYPE_CHECKING:
    from dynctx.codebase.indexes import Indexes

_SECONDS_BETWEEN_UPDATES = 10


@click.command()
@click.argument("name", required=False, shell_complete=index_names)
@click.option("--status", is_flag=True, help="Show what is indexed, and build nothing.")
@click.option("--clear", is_flag=True, help="Delete this project's indexes. They are caches.")
@click.option("--watch", is_flag=True, help="Build the grep index, then stay and answer `dynctx grep`.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def index(name: str | None, status: bool, clear: bool, watch: bool, as_json: bool) -> None:
    """Build or update the indexes of the current folder, or the one called NAME, and wait for that.

    \b
    dynctx index
    dynctx index grep --status
    dynctx index --watch &
    """
    import json

    word = (name or "").lower()
    if word in ("build", "status", "clear"):
        name = None
        status = status or word == "status"
        clear = clear or word == "clear"
    if status and clear:
        raise click.UsageError("Give --status or --clear, not both.")
    if watch:
        if status or clear or as_json or (name or "grep").lower() != "grep":
            raise click.UsageError("--watch keeps the grep index, and takes no other option.")
        _watch()
        return
    with opened_indexes() as indexes:
        chosen = indexes.named(name)
        for key, each in chosen.items():
            if clear:
                each.clear()
            elif not status:
                with progress_bar(key) as progress:
                    each.build(progress)
        states = {key: each.status() for key, each in chosen.items()}
    if as_json:
        click.echo(json.dumps(states, indent=2))
        return
    absent = "cleared" if clear else "not built"
    click.echo("\n".join(f"{key}: {_described(state) if state else absent}" for key, state in states.items()))


def _watch() -> None:
    """Keep the grep index loaded and answer `dynctx grep`, until the process is interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), opened_indexes() as indexes:
        with progress_bar("grep") as progress:
            indexes.grep.build(progress)
        if not indexes.tree.watching:
            raise DynctxError("Changes to files can't be watched here, so staying would make no search faster.")
        indexes.grep.listen()
        click.echo(f"Answering `dynctx grep` in {printable(str(indexes.root))}. Ctrl+C stops.")
        while indexes.root.is_dir():
            time.sleep(_SECONDS_BETWEEN_UPDATES)
            indexes.grep.start()


@contextmanager
def opened_indexes() -> Iterator["Indexes"]:
    """Open the current folder's indexes, and print any warning about their settings."""
    from dynctx.codebase.indexes import Indexes
    from dynctx.policy.project_settings import project_settings

    settings, notices = project_settings(Path.cwd(), {})
    with closing(Indexes(Path.cwd(), settings)) as indexes:
        for warning in (*notices, *indexes.team.warnings()):
            click.echo(printable(warning), err=True)
        yield indexes


@contextmanager
def progress_bar(name: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback for the work done and the total, which draws a bar if stderr is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"Indexing for {name}", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _described(state: dict[str, Any]) -> str:
    """Return an index's status as one line, with each figure in the unit that its key names."""

    def shown(key: str, value: Any) -> str:
        if key.endswith("_bytes"):
            return f"{key.removesuffix('_bytes')} {value / 1e6:,.1f} MB"
        if not isinstance(value, int):
            return f"{key}: {value}"
        noun, *rest = key.split("_")
        return " ".join([f"{value:,}", noun.removesuffix("s") if value == 1 else noun, *rest])

    return printable(", ".join(shown(key, value) for key, value in state.items()))
