"""`dynctx trust` lets a project's settings loosen policy."""

from pathlib import Path

import click

from dynctx.text import printable


@click.command()
@click.option("--revoke", is_flag=True, help='Take the trust back, and every "always" that you answered here.')
def trust(revoke: bool) -> None:
    """Trust this project's .dynctx/settings.toml as it is now. A change to it needs trust again.

    \b
    cat .dynctx/settings.toml && dynctx trust
    """
    from dynctx.config.settings import PROJECT_FILE
    from dynctx.policy.project_settings import settings_files
    from dynctx.store.trust import SETTINGS, Trust

    root = Path.cwd()
    files = settings_files(root)
    if revoke:
        for folder in {root, *(file.folder for file in files)}:
            Trust(folder).revoke(SETTINGS)
        for rule in Trust(root).allowed():
            click.echo(printable(f"No longer allowed: {rule}"))
        Trust(root).forget_allowed()
        click.echo(f"{PROJECT_FILE} can now only tighten policy.")
        return
    if not files:
        click.echo(f"There is nothing to trust: {PROJECT_FILE} is missing or empty.")
    for file in files:
        Trust(file.folder).grant(SETTINGS, file.values)
        click.echo(f"Trusted {file.name}:")
        for key, value in file.values.items():
            click.echo(printable(f"  {key} = {value!r}"))
