"""`dynctx serve` offers dynctx to other programs."""

from pathlib import Path
from typing import Any

import click

from dynctx.cli.gateway import gateway
from dynctx.cli.options import agent_options, as_settings
from dynctx.cli.team import database_option
from dynctx.errors import extra


@click.group(commands=[gateway])
def serve() -> None:
    """Serve other agents, editors, or a team.

    \b
    dynctx serve mcp
    """


@serve.command()
@click.option(
    "--project", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Its folder."
)
def mcp(project: Path) -> None:
    """Give grep, search, symbols and read to any MCP client, over stdio.

    \b
    claude mcp add dynctx -- dynctx serve mcp
    """
    import asyncio

    from dynctx.serve.mcp import serve as run

    asyncio.run(run(project.resolve()))


@serve.command()
@agent_options
def acp(**options: Any) -> None:
    """Be the agent of an editor that speaks the Agent Client Protocol, such as Zed, over stdio.

    \b
    dynctx serve acp --mode auto
    """
    import asyncio

    from dynctx.serve.acp import serve as run

    asyncio.run(run(as_settings(options)))


@serve.command()
@database_option
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="It speaks plain HTTP, so put TLS before any other."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True)
@click.option("--rate", type=click.IntRange(1), default=6000, show_default=True, help="Requests a minute for a token.")
def team(database: str, host: str, port: int, rate: int) -> None:
    """Keep a team's embeddings, so that each is made once. Several copies can share one database.

    \b
    dynctx serve team --database postgresql://localhost/dynctx
    """
    with extra("team"):
        from dynctx.serve.team.server import serve as run

    run(database, host, port, rate, lambda bound: click.echo(f"Listening on {host}, port {bound}", err=True))
