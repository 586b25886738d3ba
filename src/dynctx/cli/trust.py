"""`dynctx trust` lets a project's files, and the other tools', start programs and loosen policy."""

from pathlib import Path

import click

from dynctx.text import printable


@click.command()
@click.option("--show", is_flag=True, help="Only show what is waiting for trust.")
@click.option("--revoke", is_flag=True, help='Take the trust back, and every "always" that you answered here.')
def trust(show: bool, revoke: bool) -> None:
    """Trust this project's settings, hooks, allow rules and MCP servers as they are now. A change needs trust again.

    That includes those in the files of Claude Code, Cursor and codex.

    \b
    dynctx trust --show
    dynctx trust
    """
    from dynctx.config.settings import PROJECT_FILE
    from dynctx.harness.trusting import trustable, untrusted
    from dynctx.store.trust import SETTINGS, Trust, Trustable

    def describe(verb: str, item: Trustable) -> None:
        click.echo(printable("\n  ".join([f"{verb} {item.title}:", *item.shown.splitlines()])))

    root = Path.cwd()
    if show and revoke:
        raise click.UsageError("Give --show or --revoke, not both.")
    if show:
        for item in (waiting := untrusted(root, {})):
            describe("Waiting:", item)
        click.echo("`dynctx trust` trusts all of this." if waiting else "Nothing is waiting for trust.")
    elif revoke:
        Trust(root).revoke(SETTINGS)
        for item in trustable(root):
            if item.is_granted():
                click.echo(printable(f"No longer trusted: {item.title}"))
            item.revoke()
        for rule in Trust(root).allowed():
            click.echo(printable(f"No longer allowed: {rule}"))
        Trust(root).forget_allowed(Trust(root).allowed())
        click.echo(f"{PROJECT_FILE} can now only tighten policy.")
    else:
        items = trustable(root)
        if not items:
            click.echo(f"There is nothing to trust: {PROJECT_FILE} is missing or empty, and no other file needs it.")
        while items:
            for item in items:
                item.grant()
                describe("Trusted", item)
            items = untrusted(root, {})
