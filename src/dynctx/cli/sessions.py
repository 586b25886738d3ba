"""`dynctx sessions` manages a project's stored sessions."""

from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from dynctx.cli.completion import session_ids
from dynctx.text import dollars, one_line, printable

if TYPE_CHECKING:
    from dynctx.events import Event
    from dynctx.store.sessions import SessionFolder


def stored_events(folder: "SessionFolder") -> "list[Event]":
    """Return the events in a session's journal, and say on stderr which lines could not be read."""
    from dynctx.store.journal import Skipped, read_journal

    events = list(read_journal(folder.journal))
    for event in events:
        if isinstance(event, Skipped):
            click.echo(f"{folder.id}: {event.text}", err=True)
    return [event for event in events if not isinstance(event, Skipped)]


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
@click.pass_context
def sessions(context: click.Context, as_json: bool) -> None:
    """List, show, export, compact or prune this project's sessions.

    A session is named by the start or the end of its id, and is by default the latest.

    \b
    dynctx sessions
    dynctx sessions export 3fa9c1 -o session.md
    """
    if context.invoked_subcommand is None:
        context.invoke(list_, as_json=as_json)


@sessions.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_(as_json: bool) -> None:
    """List the sessions, latest first.

    \b
    dynctx sessions list --json
    """
    import json
    from datetime import datetime

    from dynctx.cli.output import show_table
    from dynctx.errors import DynctxError
    from dynctx.events import Result, RunStarted, UserMessage
    from dynctx.ledger import tables
    from dynctx.ledger.totals import Totals
    from dynctx.store.sessions import list_sessions

    found = []
    rows = tables.table("Session", "Last used", "Status", "Requests", "Cost", "Prompt", left=(0, 1, 2, 5))
    for folder in list_sessions(Path.cwd()):
        try:
            events = stored_events(folder)
        except DynctxError as error:
            click.echo(printable(str(error)), err=True)
            continue
        last = next((event for event in reversed(events) if isinstance(event, Result | RunStarted)), None)
        status = last.status if isinstance(last, Result) else "unfinished"
        prompt = next((event.text for event in events if isinstance(event, UserMessage)), "")
        used = datetime.fromtimestamp(folder.last_used()).astimezone()
        total = Totals(events).usage()
        found.append(
            {"id": folder.id, "last_used": used.isoformat(), "status": status, "prompt": prompt}
            | total.model_dump(include={"requests", "cost"})
        )
        rows.add_row(
            folder.id, f"{used:%m-%d %H:%M}", status, str(total.requests), dollars(total.cost), one_line(prompt, 40)
        )
    if as_json:
        click.echo(json.dumps(found, indent=2))
    elif found:
        show_table(rows)
    else:
        click.echo("There are no sessions in this project.")


@sessions.command()
@click.argument("session", required=False, shell_complete=session_ids)
def show(session: str | None) -> None:
    """Print a session's conversation.

    \b
    dynctx sessions show | less
    """
    from dynctx.export import formats
    from dynctx.store.sessions import find_session

    folder = find_session(Path.cwd(), session)
    click.echo(formats.export(stored_events(folder)))
    click.echo(printable(f"$CTX is {folder.context}"))


@sessions.command()
@click.argument("session", required=False, shell_complete=session_ids)
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "jsonl", "atif"]),
    help="By default markdown, or jsonl for a .jsonl file.",
)
@click.option("--output", "-o", type=click.File("w", "utf-8", atomic=True), default="-", help="By default, stdout.")
def export(session: str | None, form: str | None, output: IO[str]) -> None:
    """Write a session as Markdown, as its events in JSON lines, or as a trajectory for Harbor.

    \b
    dynctx sessions export -o session.jsonl
    """
    from dynctx.export import formats
    from dynctx.store.sessions import find_session

    events = stored_events(find_session(Path.cwd(), session))
    output.write(formats.export(events, form or formats.form_of(output.name)))


@sessions.command()
@click.argument("session", required=False, shell_complete=session_ids)
def compact(session: str | None) -> None:
    """Summarise a session now, with its model, so that it goes on from less.

    \b
    dynctx sessions compact && dynctx run --continue "Now the docs"
    """
    import asyncio

    from dynctx.events import Result
    from dynctx.harness.harness import Harness

    async def summarise() -> Result:
        async with Harness(resume=True if session is None else session) as harness:
            return await harness.compact()

    result = asyncio.run(summarise())
    done = f"Summarised, for {dollars(result.usage.cost)}." if result.usage.requests else "No model summarised it."
    click.echo(f"{done} `dynctx sessions show {result.session}` ends with what is kept.")


@sessions.command()
@click.argument("names", metavar="[SESSION]...", nargs=-1, shell_complete=session_ids)
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Those last used before then.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="All but the latest N.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def prune(names: tuple[str, ...], older_than: float | None, keep: int | None, dry_run: bool) -> None:
    """Delete sessions, with their journals, context files and checkpoints. A running one stays.

    \b
    dynctx sessions prune --older-than 30 --keep 10
    """
    import time

    from dynctx.harness.undoing import prune_checkpoints, settle_undo
    from dynctx.store.sessions import find_session, list_sessions

    if not names and older_than is None and keep is None:
        raise click.UsageError("Name the sessions, or give --older-than or --keep.")
    root = Path.cwd()
    named = {find_session(root, name) for name in names}
    deadline = time.time() - (older_than or 0) * 86400
    to_delete = [folder for folder in list_sessions(root)[keep or 0 :] if folder.last_used() <= deadline]
    if names:
        to_delete = [folder for folder in to_delete if folder in named]
    if to_delete and not dry_run:
        settle_undo(root)  # That needs the journal of the undo's session.
    for folder in to_delete:
        if dry_run:
            click.echo(f"Would delete {folder.id}")
        elif folder.remove():
            click.echo(f"Deleted {folder.id}")
        else:
            click.echo(f"Kept, as it is running: {folder.id}")
    if not to_delete:
        click.echo("No session matches.")
    elif not dry_run:
        prune_checkpoints(root)
