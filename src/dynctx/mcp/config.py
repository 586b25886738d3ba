"""Reading the MCP configuration files that people already have."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dynctx.config.files import is_there, read_json
from dynctx.config.paths import user_folder
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.foreign.places import shown
from dynctx.foreign.servers import foreign_servers
from dynctx.foreign.settings import foreign_settings
from dynctx.mcp.launch import Launch, resolve, sensitive
from dynctx.store.secrets import MASK
from dynctx.store.trust import EVERY_PROJECT, Trustable

PROJECT_FILES = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")

_TABLES = ("mcpservers", "servers")
_NOT_SERVERS = ("inputs", "$schema")
_DISABLING_FIELDS = (("disabled", "true"), ("enabled", "false"))
_MOST_SERVERS = 500


@dataclass(frozen=True)
class Entry:
    """One server as one configuration file describes it."""

    name: str
    file: Path
    written: Any
    """The entry's JSON, before variables are filled in."""
    from_project: bool
    trusted: bool
    trust: Trustable | None = None
    """What the user has to agree to. It is None for a server that they gave to dynctx themselves."""
    is_foreign: bool = False
    """Whether its file is another tool's own, which dynctx never writes."""
    launch: Launch | None = None
    problem: str | None = None
    """Why it can't be started."""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Values whose names say that they are secret."""
    private: frozenset[str] = field(default=frozenset(), repr=False)
    """Other values from variables and headers, which may be secret too."""

    def redact(self, text: str) -> str:
        """Return `text` with this server's secret and private values masked."""
        for value in sorted(self.secrets | self.private, key=len, reverse=True):
            text = text.replace(value, MASK)
        return text


def trust_name(server: str) -> str:
    """Return the name under which trust in a server is stored."""
    return f"mcp:{server}"


def user_file() -> Path:
    return user_folder() / "mcp.json"


def all_entries(root: Path, settings: Settings, problems: list[str] | None = None) -> Iterator[Entry]:
    """Yield every entry of every configuration file, in order of precedence.

    A broken file of the user's own is an error. Any other is passed over, and named in `problems`.
    """
    problems = [] if problems is None else problems
    for name in reversed(settings.mcp_config):
        if not (file := root / Path(name).expanduser()).exists():
            raise DynctxError(f"The MCP configuration {file} does not exist.")
        yield from _entries(file, _servers_in(file), root, None)
    own = [] if settings.isolated else [user_file(), Path.home() / ".cursor/mcp.json"]
    for file in (root / name for name in PROJECT_FILES):
        try:
            servers = {} if file in own else _servers_in(file)
        except DynctxError as error:
            problems.append(f"{error} Its servers are left out.")
            continue
        if servers and file.name == PROJECT_FILES[0]:
            disabled = {name for each in foreign_settings(root, settings) for name in each.disabled_servers}
            servers = {name: written for name, written in servers.items() if name not in disabled}
        yield from _entries(file, servers, root, root)
    for file in own:
        yield from _entries(file, _servers_in(file), root, None)
    for found in foreign_servers(root, settings):
        if found.problem:
            problems.append(f"{found.problem} Its servers are left out.")
        for entry in _entries(found.file, found.servers, root, EVERY_PROJECT if found.is_users else root):
            yield replace(entry, is_foreign=True)


def load_entries(root: Path, settings: Settings, problems: list[str] | None = None) -> list[Entry]:
    """Return the enabled servers, one entry for each name. An untrusted entry never hides a trusted one."""
    chosen: dict[str, Entry] = {}
    for entry in sorted(all_entries(root, settings, problems), key=lambda entry: not entry.trusted):
        chosen.setdefault(entry.name, entry)
    enabled = (entry for entry in chosen.values() if not _disabled(entry.written))
    return sorted(enabled, key=lambda entry: entry.name)


def read_document(file: Path) -> dict[str, Any]:
    """Read a configuration file. A broken one is an error, and is never taken to mean "no servers"."""
    if not is_there(file):
        return {}
    document = read_json(file)
    if not _is_well_formed(document):
        raise DynctxError(f'{file} must be of the form {{"mcpServers": {{"NAME": {{...}}}}}}.')
    if sum(map(len, server_tables(document))) > _MOST_SERVERS:
        raise DynctxError(f"{file} has over {_MOST_SERVERS} servers.")
    return dict(document)


def server_tables(document: dict[str, Any]) -> list[Any]:
    """Return the `mcpServers` and `servers` tables, in any letter case. With neither, the document may be the table."""
    if tables := [value for key, value in document.items() if key.lower() in _TABLES]:
        return tables
    entries = [value for key, value in document.items() if key not in _NOT_SERVERS]
    return [document] if entries and all(map(_looks_like_a_server, entries)) else []


def _looks_like_a_server(value: Any) -> bool:
    return isinstance(value, dict) and any(key.lower() in ("command", "url", "serverurl") for key in value)


def _is_well_formed(document: Any) -> bool:
    """Return whether the document has tables of servers, or else nothing that could have been meant as a server."""
    if not isinstance(document, dict):
        return False
    if tables := server_tables(document):
        return all(isinstance(table, dict) for table in tables)
    return set(document) <= set(_NOT_SERVERS)


def _servers_in(file: Path) -> dict[str, Any]:
    document = read_document(file)
    servers: dict[str, Any] = {}
    for table in server_tables(document):
        for name, written in table.items():
            if not (table is document and name in _NOT_SERVERS):
                servers.setdefault(name, written)
    return servers


def _disabled(written: Any) -> bool:
    fields = written.items() if isinstance(written, dict) else ()
    return any((key.lower(), str(value).lower()) in _DISABLING_FIELDS for key, value in fields)


def _entries(file: Path, servers: Mapping[str, Any], root: Path, trusted_in: Path | None) -> Iterator[Entry]:
    """Yield the entries of one file. Variables are filled in only for those that are trusted.

    `trusted_in` is the folder whose record of trust counts, or None if the file needs none.
    """
    for name, written in servers.items():
        trust = None
        if trusted_in:
            is_users = trusted_in == EVERY_PROJECT
            key = f"{trust_name(name)}:{file}" if is_users else trust_name(name)
            title = f"MCP server {name}, in {shown(file, root)}"
            trust = Trustable(trusted_in, key, written, title, _as_shown(written, masks_values=is_users))
        entry = Entry(name, file, written, trusted_in == root, not trust or trust.is_granted(), trust)
        if not entry.trusted:
            reason = "it comes with the project, and needs `dynctx mcp trust`"
            yield replace(
                entry, problem=reason if entry.from_project else "it is another tool's, and needs `dynctx trust`"
            )
            continue
        try:
            launch, variables = resolve(written, root)
        except DynctxError as error:
            yield replace(entry, problem=str(error))
            continue
        secrets, private = sensitive(launch, variables)
        yield replace(entry, launch=launch, secrets=secrets, private=private)


def _as_shown(written: Any, *, masks_values: bool) -> str:
    """Return an entry's JSON. The user's own files often hold tokens, which don't belong on the screen."""
    if masks_values and isinstance(written, dict):
        tables = {key: value for key, value in written.items() if key in ("env", "headers") and isinstance(value, dict)}
        written = written | {key: dict.fromkeys(table, MASK) for key, table in tables.items()}
    return json.dumps(written, ensure_ascii=False, default=str)
