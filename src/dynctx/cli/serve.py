"""`dynctx serve`: dynctx for other programs."""

from pathlib import Path

import click


@click.group()
def serve() -> None:
    """Serve other agents.

    \b
    dynctx serve mcp
    """


@serve.command()
@click.option(
    "--project", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Its folder."
)
def mcp(project: Path) -> None:
    """Give grep, search and symbols to any MCP client, over stdio.

    \b
    claude mcp add dynctx -- dynctx serve mcp
    """
    import asyncio

    from dynctx.serve.mcp import serve as run

    asyncio.run(run(project.resolve()))
