"""These options are shared by the commands that start an agent. Each is a setting of the same name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from dynctx.cli.completion import session_ids, strategy_names

_Command = TypeVar("_Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

repos_option = click.option(
    "--repos", type=FOLDER, help="A folder with clones of the repositories that the tasks name."
)
mcp_config_option = click.option("--mcp-config", multiple=True, metavar="FILE", help="More MCP servers. It is trusted.")

_MODEL_OPTIONS = [
    click.option("--model", "-m", metavar="PROVIDER:NAME", help="By default, that of the provider whose key is set."),
    click.option("--base-url", metavar="URL", help="The provider's address."),
    click.option(
        "--effort",
        type=click.Choice(["off", "minimal", "low", "medium", "high", "xhigh", "max"], case_sensitive=False),
        help="How much the model reasons.",
    ),
]
_OPTIONS = [
    *_MODEL_OPTIONS,
    click.option(
        "--mode",
        type=click.Choice(["read-only", "ask", "auto", "full"], case_sensitive=False),
        help="ask: edits and commands need approval. auto: edits in the project and sandboxed commands don't. "
        "full: nothing does. By default ask, but auto in an experiment.",
    ),
    click.option("--allow", multiple=True, metavar="RULE", help="Needs no approval: 'git *', 'edit(docs/**)'."),
    click.option("--deny", multiple=True, metavar="RULE", help="Refused in every mode: 'git push *', 'read(.env)'."),
    click.option("--add-dir", multiple=True, metavar="DIR", help="Another folder to work in, as in the project."),
    click.option("--instructions", metavar="TEXT", help="More text for the system prompt."),
    click.option("--sandbox-network", is_flag=True, default=None, help="Let sandboxed commands use the network."),
    click.option("--max-steps", type=int, metavar="N", help="Stop after N requests."),
    click.option("--max-cost", type=float, metavar="USD", help="Stop once the run has cost this much."),
    click.option(
        "--without",
        multiple=True,
        metavar="NAME[,NAME]",
        shell_complete=strategy_names,
        help="Run these strategies' controls instead.",
    ),
    click.option("--static", is_flag=True, default=None, help="Run every strategy's control."),
    click.option("--context-window", type=int, metavar="N", help="The model's window, in tokens."),
    mcp_config_option,
]


def agent_options(command: _Command) -> _Command:
    """Add the options that configure an agent to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def model_options(command: _Command) -> _Command:
    """Add only the options that choose a model to a command."""
    for option in reversed(_MODEL_OPTIONS):
        command = option(command)
    return command


def as_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave, as arguments for `Harness`."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if "without" in given:
        given["without"] = ",".join(given["without"])
    return given


def session_options(command: _Command) -> _Command:
    """Add `--continue` and `--resume` to a command."""
    resume = click.option("--resume", "-r", metavar="ID", shell_complete=session_ids, help="Go on with that session.")
    latest = click.option("--continue", "-c", "latest", is_flag=True, help="Go on with the latest session here.")
    return latest(resume(command))


def session_to_resume(latest: bool, resume: str | None) -> str | bool:
    """Return the `resume` argument for `Harness`: an id, True for the latest session, or False."""
    if latest and resume:
        raise click.UsageError("Give --continue or --resume, not both.")
    return latest if resume is None else resume
