"""This package is the command line. A command imports what it needs when it runs, so that `--help` is instant."""

import difflib
from typing import TYPE_CHECKING, Any

import click

from dynctx.cli.ab import ab, report
from dynctx.cli.chat import chat
from dynctx.cli.demo import demo
from dynctx.cli.doctor import completion, doctor
from dynctx.cli.fit import fit
from dynctx.cli.gateway import wrap
from dynctx.cli.grep import grep
from dynctx.cli.index import index
from dynctx.cli.mcp import mcp
from dynctx.cli.replay import replay
from dynctx.cli.run import run
from dynctx.cli.search import search, symbols
from dynctx.cli.serve import serve
from dynctx.cli.sessions import sessions
from dynctx.cli.skills import skills
from dynctx.cli.tasks import tasks
from dynctx.cli.team import team
from dynctx.cli.term import term
from dynctx.cli.trust import trust
from dynctx.cli.undo import undo
from dynctx.cli.usage import usage
from dynctx.errors import DynctxError
from dynctx.text import printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class _Commands(click.Group):
    """The top-level group, whose default command is `chat`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Pass what is not a command to the terminal UI, unless it looks like a mistyped one."""
        match args:
            case ["version"]:
                args = ["--version"]
            case ["help", *rest] if not rest or rest[0] in self.commands:
                args = [*rest, "--help"]
            case [] if ctx.resilient_parsing:  # Tab is to offer the commands.
                pass
            case [first, *_] if first in (*self.commands, "-h", "--help", "--version"):
                pass
            case _:
                near = difflib.get_close_matches(args[0], self.commands, 1, 0.8) if args else []
                if near and not ctx.resilient_parsing:
                    raise click.UsageError(f"Did you mean `dynctx {near[0]}`? A prompt goes in quotes.", ctx)
                args = ["chat", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Offer the options of `chat` along with the commands."""
        offers = (*super().shell_complete(ctx, incomplete), *chat.shell_complete(ctx, incomplete))
        return list({each.value: each for each in offers}.values())

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and show an expected error as a message with no traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except UnicodeEncodeError as error:
            raise click.ClickException("An argument is not valid UTF-8.") from error
        except (DynctxError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(
    cls=_Commands,
    commands=[
        *(chat, run, wrap, undo, demo, usage, sessions, trust, mcp, skills, term, doctor, completion),
        *(grep, search, symbols, index, fit, serve, team, ab, tasks, report, replay),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="dynctx")
def main() -> None:
    """A coding agent that keeps its context in files and accounts for every token.

    With no command it opens in the terminal, and takes the options of `dynctx chat`.

    \b
    dynctx "Fix the failing test"
    dynctx demo
    dynctx run --mode auto --allow 'pytest *' "Fix the failing test"
    """
