"""The MCP servers in Claude Code's `~/.claude.json` and in codex's `config.toml`, in the form of `.mcp.json`."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dynctx.config.files import read_json, read_table
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.foreign.places import places
from dynctx.workspace.hidden import repository_top

_LARGEST_STATE = 200_000_000
"""Claude Code also keeps the history of every project in that file."""


class ForeignServers(NamedTuple):
    """The servers of one file, by name, or why it can't be read."""

    file: Path
    is_users: bool
    servers: dict[str, Any]
    problem: str | None = None


def foreign_servers(root: Path, settings: Settings) -> Iterator[ForeignServers]:
    """Yield the files that exist, the one that counts most first."""
    readers: list[tuple[Path, bool, Callable[[Path], dict[str, Any]]]] = []
    if settings.other_tools and not settings.isolated:
        state = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
        readers.append((state, True, partial(_claudes, root=root)))
    readers += [
        (place.folder / "config.toml", place.is_users, _codexs) for place in reversed(places("codex", root, settings))
    ]
    for file, is_users, read in readers:
        if os.path.isfile(file):  # noqa: PTH113
            try:
                yield ForeignServers(file, is_users, read(file))
            except DynctxError as error:
                yield ForeignServers(file, is_users, {}, str(error))


def unused_codex_guards(root: Path, settings: Settings) -> Iterator[tuple[Path, list[str]]]:
    """Yield each of codex's files that limits what codex may do, with the keys that do, as dynctx uses none of them."""
    for place in places("codex", root, settings):
        with suppress(DynctxError):
            table = read_table(file := place.folder / "config.toml")
            if keys := [key for key in table if key in ("sandbox_mode", "approval_policy", "permissions", "hooks")]:
                yield file, keys


def _claudes(file: Path, root: Path) -> dict[str, Any]:
    """Take the servers for all projects and those for this one. Nothing else of the file is kept."""
    state = _table(read_json(file, _LARGEST_STATE))
    servers = dict(_table(state.get("mcpServers")))
    for folder in dict.fromkeys((repository_top(root), root)):
        project = _table(_table(state.get("projects")).get(str(folder)))
        servers |= _table(project.get("mcpServers"))
        disabled = project.get("disabledMcpServers")
        servers = {
            name: each for name, each in servers.items() if not (isinstance(disabled, list) and name in disabled)
        }
    return servers


def _codexs(file: Path) -> dict[str, Any]:
    return {name: _codex_server(_table(each)) for name, each in _table(read_table(file).get("mcp_servers")).items()}


def _codex_server(written: dict[str, Any]) -> dict[str, Any]:
    server: dict[str, Any] = {
        key: written[key] for key in ("command", "args", "env", "cwd", "url", "enabled") if key in written
    }
    headers = dict(_table(written.get("http_headers")))
    headers |= {name: f"${{{variable}}}" for name, variable in _table(written.get("env_http_headers")).items()}
    if variable := written.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    if headers:
        server["headers"] = headers
    if isinstance(seconds := written.get("tool_timeout_sec"), int | float):
        server["timeout"] = seconds * 1000
    for theirs, ours in (("enabled_tools", "includeTools"), ("disabled_tools", "excludeTools")):
        if theirs in written:
            server[ours] = written[theirs]
    return server


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
