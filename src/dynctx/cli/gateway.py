"""`dynctx wrap` and `dynctx serve gateway` bring folding and the ledger to another agent."""

import gc
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dynctx.errors import DynctxError
from dynctx.text import printable

if TYPE_CHECKING:
    from dynctx.gateway.ledger import Account

_Command = TypeVar("_Command", bound=Callable[..., Any])

_OPTIONS = [
    click.option("--upstream", metavar="URL", help="The provider's address, if it is not the usual one."),
    click.option("--observe", is_flag=True, help="Only meter the requests, and change none."),
    click.option("--warm", is_flag=True, help="Also refresh Anthropic's prompt cache in pauses, at your expense."),
]


def _gateway_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@_gateway_options
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def wrap(command: tuple[str, ...], upstream: str | None, observe: bool, warm: bool) -> None:
    """Run another agent through a local gateway that folds old results, and say afterwards what that saved.

    It knows Claude Code, codex and pi. Any other command gets ANTHROPIC_BASE_URL and OPENAI_BASE_URL. The exit code is
    the agent's.

    \b
    dynctx wrap -- claude
    dynctx wrap --observe -- codex exec "Fix the failing test"
    """
    import asyncio

    from dynctx.gateway.wrapping import wrapped

    account = _new_account(observe=observe, warm=warm)

    async def run() -> int:
        setup = wrapped(command, os.environ, Path.cwd(), account, upstream=upstream, observe=observe, warm=warm)
        async with setup as (words, environment):
            try:
                process = await asyncio.create_subprocess_exec(*words, env=environment)
            except OSError as error:
                advice = "After --, give the command of an agent that you have installed, such as claude, codex or pi."
                raise DynctxError(f"{command[0]} can't be started: {error.strerror}. {advice}") from error
            loop = asyncio.get_running_loop()
            for number in (signal.SIGINT, signal.SIGQUIT):  # The terminal sends these to the agent too.
                loop.add_signal_handler(number, lambda: None)
            for number in (signal.SIGTERM, signal.SIGHUP):
                loop.add_signal_handler(number, process.send_signal, number)
            return await process.wait()

    code = asyncio.run(run())
    _report(account)
    if account.tokens_saved:
        advice = "Resume this session with `dynctx wrap` too. Unfolded it costs more, and its reasoning may be refused."
        click.echo(f"dynctx: {advice}", err=True)
    raise SystemExit(code if code >= 0 else 128 - code)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True, metavar="N")
@_gateway_options
def gateway(port: int, upstream: str | None, observe: bool, warm: bool) -> None:
    """Serve a gateway on loopback, for any app that takes a base URL. By default it leads to Anthropic.

    \b
    dynctx serve gateway
    dynctx serve gateway --upstream https://api.openai.com --observe
    """
    import asyncio

    from dynctx.foreign.launching import ANTHROPIC
    from dynctx.gateway.conversations import folded_files
    from dynctx.gateway.proxy import Gateway
    from dynctx.gateway.serving import serving

    account = _new_account(observe=observe, warm=warm)

    async def run() -> None:
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        async with serving(
            Gateway(upstream or ANTHROPIC, Path.cwd(), account, observe=observe, warm=warm), port
        ) as url:
            click.echo(f"Listening on {url}", err=True)
            if not observe:
                click.echo(printable(f"Let the agent read {folded_files()}, where folded text goes."), err=True)
            await stopped.wait()

    asyncio.run(run())
    _report(account)


def _new_account(*, observe: bool, warm: bool) -> "Account":
    """Check the options, get this process ready to serve, and return an empty account."""
    from dynctx.config.settings import load_settings
    from dynctx.gateway.ledger import Account
    from dynctx.gateway.serving import expire_files

    if observe and warm:
        raise click.UsageError("--observe sends nothing of its own, so it can't go with --warm.")
    expire_files(load_settings([], {})[0].retention_days)
    gc.freeze()  # Each request is parsed into thousands of objects, and collections need not walk the imports too.
    gc.set_threshold(20_000)
    return Account()


def _report(account: "Account") -> None:
    for sentence in account.sentences():
        click.echo(printable(f"dynctx: {sentence}"), err=True)
