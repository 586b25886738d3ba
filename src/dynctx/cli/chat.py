"""`dynctx [PROMPT]` opens the terminal UI."""

import sys
from pathlib import Path
from typing import Any

import click

from dynctx.cli.options import agent_options, as_settings, session_options, session_to_resume


@click.command()
@click.argument("prompt", nargs=-1)
@agent_options
@session_options
def chat(prompt: tuple[str, ...], latest: bool, resume: str | None, **options: Any) -> None:
    """Work with the agent in the terminal. This is what `dynctx` does with no command.

    \b
    dynctx
    dynctx --mode auto "Fix the failing test"
    dynctx --continue
    """
    settings = as_settings(options) | {"resume": session_to_resume(latest, resume)}
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("This needs a terminal. `dynctx run PROMPT` works without one.")

    from dynctx.tui.launch import launch

    code, session = launch(Path.cwd(), settings, " ".join(prompt))
    if session:
        click.echo(f"To go on with this session: dynctx --resume {session}")
    sys.exit(code)
