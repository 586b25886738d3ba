"""`dynctx serve`: dynctx for other programs."""

from pathlib import Path
from typing import Any

import click

from dynctx.cli.options import agent_options, as_settings


@click.group()
def serve() -> None:
    """Serve other agents, and editors.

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
