"""`dynctx team` manages the team index's tokens, and syncs with it."""

import click

from dynctx.errors import DynctxError, extra
from dynctx.text import counted

database_option = click.option(
    "--database", required=True, envvar="DYNCTX_TEAM_DATABASE", metavar="URL", help="PostgreSQL, with pgvector."
)


@click.group()
def team() -> None:
    """Share embeddings with a team, through `dynctx serve team`.

    \b
    dynctx team token acme --database postgresql://localhost/dynctx
    dynctx team sync
    """


@team.command()
@click.argument("name")
@database_option
def token(name: str, database: str) -> None:
    """Print a new token for the team NAME, which is made if need be.

    \b
    dynctx team token acme --database postgresql://localhost/dynctx
    """
    with extra("team"):
        from dynctx.serve.team.database import migrated, new_token

    if not (name.strip() and name.isprintable() and len(name) <= 100):
        raise click.UsageError("A team's name is 1 to 100 printable characters.")
    with migrated(database) as db:
        made = new_token(db, name.strip())
    click.echo(made)


@team.command()
@click.argument("which", metavar="TOKEN_OR_TEAM")
@database_option
def revoke(which: str, database: str) -> None:
    """Revoke a token, or all of a team's.

    \b
    dynctx team revoke acme --database postgresql://localhost/dynctx
    """
    with extra("team"):
        from dynctx.serve.team import database as store

    with store.migrated(database) as db:
        count = store.revoke(db, which.strip())
    if not count:
        raise DynctxError("That is no token, and no team that has one.")
    click.echo(f"Revoked {counted(count, 'token')}.")


@team.command()
@click.option("--older-than", type=click.FloatRange(0, 36500), default=90, show_default=True, metavar="DAYS")
@database_option
def prune(older_than: float, database: str) -> None:
    """Delete the indexes of clones that have not synced for long, and the vectors that only they used.

    \b
    dynctx team prune --older-than 30 --database postgresql://localhost/dynctx
    """
    with extra("team"):
        from dynctx.serve.team import database as store

    with store.migrated(database) as db:
        indexes, vectors = store.prune(db, older_than)
    click.echo(f"Deleted the indexes of {counted(indexes, 'clone')}, and {counted(vectors, 'vector')}.")


@team.command()
@click.option("--json", "as_json", is_flag=True, help='Print {"reused", "embedded", "bytes_sent"}.')
def sync(as_json: bool) -> None:
    """Bring this project's search index and the team's up to date with each other.

    \b
    DYNCTX_TEAM_URL=... DYNCTX_TEAM_TOKEN=... DYNCTX_TEAM_KEY=... dynctx team sync
    """
    import json

    from dynctx.cli.index import opened_indexes, progress_bar

    with opened_indexes() as indexes, progress_bar("the team") as progress:
        report = indexes.team.sync(indexes.ranked, progress)
    line = f"Reused {counted(report.reused, 'chunk')}, embedded {report.embedded:,}, sent {report.bytes_sent:,} bytes."
    click.echo(json.dumps(vars(report)) if as_json else line)
