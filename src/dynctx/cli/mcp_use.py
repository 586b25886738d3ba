"""These `dynctx mcp` commands use the configured servers."""

import json
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dynctx.cli.options import mcp_config_option
from dynctx.errors import DynctxError
from dynctx.text import one_line, printable

if TYPE_CHECKING:
    from dynctx.config.settings import Settings
    from dynctx.mcp.config import Entry
    from dynctx.mcp.server import Server

_Outcome = TypeVar("_Outcome")


def _settings(files: Sequence[str]) -> "Settings":
    from dynctx.policy.project_settings import project_settings

    return project_settings(Path.cwd(), {"mcp_config": list(files)})[0]


def configured(files: Sequence[str] = (), names: Sequence[str] = (), *, disabled: bool = False) -> "list[Entry]":
    """Return the servers in `names`, or all. A disabled one is included only if named or if `disabled` is set."""
    from dataclasses import replace

    from dynctx.mcp.config import all_entries, load_entries

    root = Path.cwd()
    settings = _settings(files)
    problems: list[str] = []
    entries = {entry.name: entry for entry in load_entries(root, settings, problems)}
    for problem in problems:
        click.echo(printable(problem), err=True)
    if disabled or names:
        for entry in sorted(all_entries(root, settings), key=lambda entry: not entry.trusted):
            entries.setdefault(entry.name, replace(entry, launch=None, problem="its entry is marked as disabled"))
    if unknown := [name for name in names if name not in entries]:
        raise DynctxError(f"There is no MCP server {unknown[0]!r}. Configured: {', '.join(entries) or 'none'}.")
    return [entries[name] for name in names or sorted(entries)]


def _servers(files: Sequence[str], entries: "Sequence[Entry]") -> "list[Server]":
    """Return a server for each entry, not yet started, with the user's secrets kept out of its environment."""
    from dynctx.mcp.server import Server
    from dynctx.store.secrets import Secrets

    settings = _settings(files)
    environment = Secrets(os.environ).withheld_from(os.environ, settings.pass_env)
    return [Server(entry, Path.cwd(), settings, lambda: environment) for entry in entries]


def _run_on_each(servers: "list[Server]", work: "Callable[[Server], Awaitable[_Outcome]]") -> list[_Outcome]:
    """Run `work` on all the servers at once, stop them, and return the results."""
    import asyncio
    import signal

    async def use(server: "Server") -> _Outcome:
        try:
            return await work(server)
        finally:
            await server.close()

    async def use_all() -> list[_Outcome]:
        everything = asyncio.gather(*map(use, servers))
        for number in (signal.SIGTERM, signal.SIGHUP):  # So that the servers are stopped, as after Ctrl-C.
            asyncio.get_running_loop().add_signal_handler(number, everything.cancel)
        return await everything

    try:
        return asyncio.run(use_all())
    except asyncio.CancelledError:
        raise click.Abort from None


@click.command("list")
@click.argument("name", required=False)
@mcp_config_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_(name: str | None, mcp_config: tuple[str, ...], as_json: bool) -> None:
    """List the servers, or one server's tools, as last seen. Starts nothing.

    \b
    dynctx mcp list playwright
    """
    from dynctx.cli.output import show_table
    from dynctx.ledger import tables
    from dynctx.mcp.signatures import index_line

    servers = _servers(mcp_config, configured(mcp_config, [name] if name else [], disabled=True))
    if as_json:
        found = [
            {
                "name": server.name,
                "file": str(server.entry.file),
                "trusted": server.entry.trusted,
                "status": server.status,
                "tools": server.catalogue and [tool.name for tool in server.catalogue.tools],
            }
            for server in servers
        ]
        click.echo(json.dumps(found, indent=2))
    elif name and (catalogue := servers[0].catalogue):
        click.echo(printable("\n".join([*map(index_line, catalogue.callable().values()), *catalogue.faults])))
    elif servers:
        rows = tables.table("Server", "From", "Status", left=(0, 1, 2))
        for server in servers:
            rows.add_row(one_line(server.name, 40), tables.short_path(server.entry.file), one_line(server.status, 200))
        show_table(rows)
    else:
        click.echo("No MCP servers are configured. `dynctx mcp add` lists some.")


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@mcp_config_option
def sync(names: tuple[str, ...], mcp_config: tuple[str, ...]) -> None:
    """Start servers and list their tools afresh. Exits with 1 if one is unavailable.

    \b
    dynctx mcp sync playwright
    """

    async def refresh(server: "Server") -> bool:
        if starting := server.start():
            await starting
        faults = server.catalogue.faults if server.catalogue and not server.problem else []
        click.echo(printable("\n  ".join([f"{server.name}: {server.status}", *faults])))
        return not server.problem

    outcomes = _run_on_each(_servers(mcp_config, configured(mcp_config, names)), refresh)
    if not outcomes:
        click.echo("No MCP servers are configured.")
    sys.exit(not all(outcomes))


@click.command()
@click.argument("name")
@mcp_config_option
@click.pass_context
def login(context: click.Context, name: str, mcp_config: tuple[str, ...]) -> None:
    """Log in to a server with OAuth, in your browser.

    \b
    dynctx mcp login docs
    """
    import asyncio
    import threading
    import webbrowser

    from dynctx.mcp.transports import log_in

    async def open_url(url: str) -> None:
        click.echo(printable(f"If your browser does not open, go to {url}"))
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    (entry,) = configured(mcp_config, [name])
    if not (entry.launch and entry.launch.url):
        raise DynctxError(f"No login for {name}: {entry.problem or 'it is a local program, and takes --env instead'}.")
    asyncio.run(log_in(entry.launch.url, entry.launch.oauth, open_url))
    context.invoke(sync, names=(name,), mcp_config=mcp_config)


@click.command()
@click.argument("server")
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@mcp_config_option
def call(server: str, tool: str, arguments: str, mcp_config: tuple[str, ...]) -> None:
    """Call a tool and print its result. JSON may be - for stdin. An attachment is saved, and its path printed.

    In the agent's shell, this uses the session's connections and is judged by its policy.

    \b
    dynctx mcp call git git_log '{"repo_path": "."}' | grep Author
    """
    from dynctx.mcp.bridge import VARIABLE, call_through

    try:
        parsed = json.loads(sys.stdin.buffer.read() if arguments == "-" else arguments)
    except ValueError as error:
        raise DynctxError(f"The arguments are not valid JSON: {error}") from error
    if not isinstance(parsed, dict):
        raise DynctxError("The arguments must be a JSON object.")
    address = os.environ.get(VARIABLE)
    text = call_through(address, server, tool, parsed) if address else _call_directly(server, tool, parsed, mcp_config)
    click.echo(printable(text) if sys.stdout.isatty() else text.encode(errors="replace"))


def _call_directly(name: str, tool: str, arguments: dict[str, Any], files: Sequence[str]) -> str:
    """Call a tool outside any session. The user typed the call, so nothing is asked, but deny rules hold."""
    import mimetypes
    import tempfile

    from dynctx.policy.rules import Rules

    if rule := Rules(_settings(files).deny, Path.cwd()).for_text("mcp", f"{name}/{tool}"):
        raise DynctxError(f"Denied: the deny rule `{rule.text}` forbids this.")
    (reply,) = _run_on_each(_servers(files, configured(files, [name])), lambda server: server.call(tool, arguments))
    if reply.failed:
        raise DynctxError(reply.text)
    saved = []
    for media_type, data in reply.attachments:
        with tempfile.NamedTemporaryFile(suffix=mimetypes.guess_extension(media_type), delete=False) as file:
            file.write(data)
        saved.append(file.name)
    return reply.piped(saved)
