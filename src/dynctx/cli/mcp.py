"""These `dynctx mcp` commands change the configuration."""

from pathlib import Path
from typing import Any

import click

from dynctx.cli.mcp_use import call, configured, list_, login, sync
from dynctx.errors import DynctxError
from dynctx.text import printable

_PAIRS_USAGE = "--env NAME=VALUE goes with a command, and --header 'NAME: VALUE' with a URL."


@click.group(invoke_without_command=True, commands=[call, list_, login, sync])
@click.pass_context
def mcp(context: click.Context) -> None:
    """Set up and call MCP servers.

    \b
    dynctx mcp add playwright
    dynctx mcp call time get_current_time '{"timezone": "UTC"}'
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)


@mcp.command()
@click.argument("name", required=False)
@click.argument("target", metavar="[URL | -- COMMAND...]", nargs=-1)
@click.option(
    "--env", "-e", "variables", multiple=True, metavar="NAME=VALUE", help="'${VAR}' keeps it out of the file."
)
@click.option(
    "--header", "-H", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header for each request to a URL."
)
@click.option("--project", is_flag=True, help="Write to this project's .mcp.json instead of your own file.")
def add(
    name: str | None, target: tuple[str, ...], variables: tuple[str, ...], headers: tuple[str, ...], project: bool
) -> None:
    """Add a server. A NAME alone is a preset; with no NAME, the presets are listed.

    \b
    dynctx mcp add playwright
    dynctx mcp add docs https://example.com/mcp -H 'Authorization: Bearer ${DOCS_TOKEN}'
    dynctx mcp add db --project -- python tools/db_server.py
    """
    from dynctx.mcp.config import trust_name, user_file
    from dynctx.mcp.editing import add_server, presets
    from dynctx.store.trust import Trust

    known = presets()
    if not name:
        click.echo("\n".join(f"{preset:16} {spec['description']}" for preset, spec in known.items()))
        return
    if not target and name not in known:
        raise DynctxError(f"Give a URL or a command for {name!r}. The presets are {', '.join(known)}.")
    written = _entry_for(target) if target else known[name]["server"]
    is_remote = "url" in written
    if (variables and is_remote) or (headers and not is_remote):
        raise click.UsageError(_PAIRS_USAGE)
    _add_pairs(written, "env", variables, "=")
    _add_pairs(written, "headers", headers, ":")
    file = Path.cwd() / ".mcp.json" if project else user_file()
    add_server(file, name, written, private=not project)
    if project:
        Trust(Path.cwd()).grant(trust_name(name), written)
    click.echo(printable(f"Added {name} to {file}. `dynctx mcp sync {name}` tries it."))
    for entry in configured():
        if entry.name == name and (entry.problem or entry.file != file):
            problem = entry.problem or f"the entry in {entry.file} wins"
            click.echo(printable(f"But {problem}."), err=True)


def _entry_for(target: tuple[str, ...]) -> dict[str, Any]:
    """Return the `mcpServers` entry for a URL, or for a command and its arguments."""
    if not target[0].startswith(("http://", "https://")):
        return {"command": target[0], "args": list(target[1:])}
    if len(target) > 1:
        raise click.UsageError("A URL takes no arguments after it.")
    return {"type": "http", "url": target[0]}


def _add_pairs(entry: dict[str, Any], key: str, pairs: tuple[str, ...], separator: str) -> None:
    """Split each pair into a name and a value, and add it to the table `key` of the entry."""
    for pair in pairs:
        if separator not in pair:
            raise click.UsageError(_PAIRS_USAGE)
        name, _, value = pair.partition(separator)
        entry.setdefault(key, {})[name.strip()] = value.strip()


@mcp.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take a server out of the first file that has it, and forget its login.

    \b
    dynctx mcp remove playwright
    """
    import asyncio

    from dynctx.mcp.config import all_entries, trust_name
    from dynctx.mcp.editing import remove_server
    from dynctx.policy.project_settings import project_settings
    from dynctx.store.trust import Trust

    root = Path.cwd()
    settings, _ = project_settings(root, {})
    problems: list[str] = []
    entry = next((each for each in all_entries(root, settings, problems) if each.name == name), None)
    if not entry:
        raise DynctxError(" ".join([f"There is no MCP server {name!r}. `dynctx mcp list` shows them.", *problems]))
    if entry.is_foreign:
        raise DynctxError(f"{name} is in {entry.file}, which is another tool's. Remove it with that tool.")
    remove_server(entry.file, name)
    if entry.from_project:
        Trust(root).revoke(trust_name(name))
    if entry.launch and entry.launch.url:
        from dynctx.mcp.transports import log_out

        asyncio.run(log_out(entry.launch.url))
    click.echo(printable(f"Removed {name} from {entry.file}."))


@mcp.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every server that the project brings.")
@click.option("--revoke", is_flag=True, help="Take the trust back.")
def trust(names: tuple[str, ...], everything: bool, revoke: bool) -> None:
    """Let a server from the project's files, or another tool's, start. With no NAME, show those that are waiting.

    Trust is in the entry as it is written, so a change to it needs trust again.

    \b
    dynctx mcp trust
    dynctx mcp trust db
    """
    from dynctx.mcp.config import all_entries
    from dynctx.policy.project_settings import project_settings

    root = Path.cwd()
    entries = list(all_entries(root, project_settings(root, {})[0]))
    brought = {entry.name: entry.trust for entry in reversed(entries) if entry.trust}
    if unknown := [name for name in names if name not in brought]:
        known = ", ".join(brought) or "none"
        raise DynctxError(f"The project's files have no server {unknown[0]!r}. They have: {known}.")
    for name in brought if everything else names:
        if revoke:
            brought[name].revoke()
        else:
            brought[name].grant()
        click.echo(printable(f"{'No longer trusted' if revoke else 'Trusted'}: {name} {brought[name].shown}"))
    if not (names or everything):
        waiting = [f"{each.title}: {each.shown}" for each in brought.values() if not each.is_granted()]
        ending = "`dynctx mcp trust NAME` or --all trusts them." if waiting else "No server is waiting for trust."
        click.echo(printable("\n".join([*waiting, ending])))
