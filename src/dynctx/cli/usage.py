"""`dynctx usage` prints a session's ledger."""

from pathlib import Path

import click

from dynctx.cli.completion import session_ids
from dynctx.text import counted


@click.command()
@click.argument("session", required=False, shell_complete=session_ids)
@click.option("--requests", "by_request", is_flag=True, help="One row for each request. In JSON, a list.")
@click.option(
    "--by",
    type=click.Choice(["day", "project", "model", "session"], case_sensitive=False),
    help="Totals over the sessions of all projects. In JSON, a list.",
)
@click.option("--days", type=click.IntRange(1, 100_000), metavar="N", help="With --by: only the last N days.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def usage(session: str | None, by_request: bool, by: str | None, days: int | None, as_json: bool) -> None:
    """Show where a session's tokens and money went. By default, the latest session's.

    \b
    dynctx usage
    dynctx usage 20261225-101500 --requests --json
    dynctx usage --by day --days 7
    """
    if by or days:
        if session or by_request:
            raise click.UsageError("--by and --days cover all sessions, so give neither SESSION nor --requests.")
        _show_totals(by or "day", days, as_json)
        return
    import json

    from dynctx.cli.output import show_table
    from dynctx.cli.sessions import stored_events
    from dynctx.events import Charge
    from dynctx.ledger import tables
    from dynctx.ledger.totals import Totals
    from dynctx.store.sessions import find_session

    folder = find_session(Path.cwd(), session, with_gateway=True)
    events = stored_events(folder)
    total = Totals(events).usage()
    requests = [event.usage for event in events if isinstance(event, Charge)]
    if as_json:
        data = [each.model_dump() for each in requests] if by_request else {"session": folder.id, **total.model_dump()}
        click.echo(json.dumps(data, indent=2))
        return
    click.echo(f"Session {folder.id}: {counted(total.requests, 'request')}")
    show_table(tables.by_request(requests) if by_request else tables.by_source(total))
    click.echo("Totals are the provider's figures. Shares, and what was kept out, are estimates.")
    click.echo("For all sessions: dynctx usage --by day, project, model or session.")
    if total.unmeasured_requests:
        click.echo(f"The provider reported no usage for {total.unmeasured_requests} of the requests.")


def _show_totals(key: str, days: int | None, as_json: bool) -> None:
    """Print the usage of every stored session, with a row for each day, project or model."""
    import json
    from datetime import date, timedelta

    from dynctx.cli.output import show_table
    from dynctx.cli.sessions import stored_events
    from dynctx.ledger import tables
    from dynctx.ledger.periods import spending, totals_by
    from dynctx.ledger.totals import Totals
    from dynctx.store.sessions import list_sessions

    first_day = date.today() - timedelta(days - 1) if days else date.min
    sessions = [
        folder
        for folder in list_sessions(None, with_gateway=True)
        if date.fromtimestamp(folder.last_used()) >= first_day
    ]
    bills = [bill for folder in sessions for bill in spending(stored_events(folder)) if bill.day >= str(first_day)]
    groups = totals_by(key, bills)
    if as_json:
        click.echo(json.dumps([{key: name, **usage.model_dump()} for name, usage in groups.items()], indent=2))
        return
    show_table(tables.by_group(key.title(), groups, Totals(bill.charge for bill in bills).usage()))
    click.echo(
        f"From the {counted(len(sessions), 'stored session')}. A cost is shown only if every price in it is known."
    )
