"""`dynctx usage` prints a session's ledger."""

from pathlib import Path

import click

from dynctx.cli.completion import session_ids
from dynctx.text import counted


@click.command()
@click.argument("session", required=False, shell_complete=session_ids)
@click.option("--requests", "by_request", is_flag=True, help="One row for each request. In JSON, a list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def usage(session: str | None, by_request: bool, as_json: bool) -> None:
    """Show where a session's tokens and money went. By default, the latest session's.

    \b
    dynctx usage
    dynctx usage 20261225-101500 --requests --json
    """
    import json

    from dynctx.cli.output import show_table
    from dynctx.cli.sessions import stored_events
    from dynctx.events import Charge
    from dynctx.ledger import tables
    from dynctx.ledger.totals import Totals
    from dynctx.store.sessions import find_session

    folder = find_session(Path.cwd(), session)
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
    if total.unmeasured_requests:
        click.echo(f"The provider reported no usage for {total.unmeasured_requests} of the requests.")
