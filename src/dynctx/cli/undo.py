"""`dynctx undo`: taking back the latest turn from the command line."""

import sys
from pathlib import Path

import click

from dynctx.text import one_line

_MOST_ACTIONS_LISTED = 200


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
@click.option("--redo", is_flag=True, help="Take back the latest undo instead.")
def undo(yes: bool, redo: bool) -> None:
    """Take back the latest turn in this project: its files and its conversation.

    It lists what it will do and asks. It needs no model, and either finishes or changes nothing.

    \b
    dynctx undo
    dynctx undo --redo --yes
    """
    from dynctx.harness.undoing import latest_turn, settle_undo

    root = Path.cwd()
    if settled := settle_undo(root):
        click.secho(settled, fg="yellow", err=True)
    verb = "Redo" if redo else "Undo"
    with latest_turn(root, redo=redo) as stored:
        files = stored.undo.files
        prompt = one_line(stored.undo.turn.prompt, 60)
        click.echo(f"{verb} “{prompt}”, in session {stored.session.id}:")
        actions = files.actions()
        warnings = files.warnings()
        for line in actions[:_MOST_ACTIONS_LISTED]:
            click.echo(f"  {line}")
        if len(actions) > _MOST_ACTIONS_LISTED:
            click.echo(f"  and {len(actions) - _MOST_ACTIONS_LISTED:,} more")
        for line in warnings:
            click.secho(f"  {line}", fg="yellow")
        if not actions and not warnings:
            click.echo("  No file changes.")
        if not yes:
            if not (sys.stdin and sys.stdin.isatty()):
                raise click.ClickException("Nothing was changed, as there is no terminal to ask on. Add --yes.")
            click.confirm(f"{verb}?", abort=True, err=True)
        stored.take_back()
    if redo:
        click.echo(f"Redid {files.outcome()} `dynctx undo` takes that back.")
    else:
        click.echo(f"Undid {files.outcome()} `dynctx undo --redo` takes that back, until the next turn.")
