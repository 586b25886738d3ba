"""Reading the MCP configuration files that people already have."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import json5

from dynctx.config.files import TooDeep, is_there, parse_json, read_text
from dynctx.config.paths import user_folder
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.mcp.launch import Launch, resolve, sensitive
from dynctx.store.secrets import MASK
from dynctx.store.trust import Trust

PROJECT_FILES = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")

_TABLES = ("mcpservers", "servers")
_DISABLING_FIELDS = (("disabled", "true"), ("enabled", "false"))
_MOST_SERVERS = 500
_LONGEST_JSON5 = 100_000  # Its parser is hundreds of times slower than JSON's.


@dataclass(frozen=True)
class Entry:
    """One server as one configuration file describes it."""

    name: str
    file: Path
    written: Any
    """The entry's JSON, before variables are filled in."""
    from_project: bool
    trusted: bool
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
    """Return the name under which trust in a project's server is stored."""
    return f"mcp:{server}"


def user_file() -> Path:
    return user_folder() / "mcp.json"


def all_entries(root: Path, settings: Settings) -> Iterator[Entry]:
    """Yield every entry of every configuration file, in order of precedence."""
    for name in reversed(settings.mcp_config):
        if not (file := root / Path(name).expanduser()).exists():
            raise DynctxError(f"The MCP configuration {file} does not exist.")
        yield from _entries(file, root, from_project=False)
    own = [] if settings.isolated else [user_file(), Path.home() / ".cursor/mcp.json"]
    for file in (root / name for name in PROJECT_FILES):
        if file not in own:
            yield from _entries(file, root, from_project=True)
    for file in own:
        yield from _entries(file, root, from_project=False)


def load_entries(root: Path, settings: Settings) -> list[Entry]:
    """Return the enabled servers, one entry for each name. An untrusted entry never hides a trusted one."""
    chosen: dict[str, Entry] = {}
    for entry in sorted(all_entries(root, settings), key=lambda entry: not entry.trusted):
        chosen.setdefault(entry.name, entry)
    enabled = (entry for entry in chosen.values() if not _disabled(entry.written))
    return sorted(enabled, key=lambda entry: entry.name)


def read_document(file: Path) -> dict[str, Any]:
    """Read a configuration file, which is JSON with the comments and trailing commas that editors allow.

    A broken file is an error. It is never taken to mean "no servers".
    """
    if not is_there(file):
        return {}
    text = read_text(file)
    try:
        document = _parsed(text) if text.strip() else {}
    except TooDeep as error:
        raise DynctxError(f"{file}: {error}") from error
    except ValueError as error:
        raise DynctxError(f"{file} is not valid JSON: {str(error).replace('<string>:', 'line ')}") from error
    if not _is_well_formed(document):
        raise DynctxError(f'{file} must be of the form {{"mcpServers": {{"NAME": {{...}}}}}}.')
    if sum(map(len, server_tables(document))) > _MOST_SERVERS:
        raise DynctxError(f"{file} has over {_MOST_SERVERS} servers.")
    return dict(document)


def server_tables(document: Mapping[str, Any]) -> list[Any]:
    """Return the document's `mcpServers` and `servers` tables, in whatever letter case they are written."""
    return [value for key, value in document.items() if key.lower() in _TABLES]


def _is_well_formed(document: Any) -> bool:
    """Return whether the document has tables of servers, or else nothing that could have been meant as a server."""
    if not isinstance(document, dict):
        return False
    if tables := server_tables(document):
        return all(isinstance(table, dict) for table in tables)
    return set(document) <= {"inputs", "$schema"}


def _parsed(text: str) -> Any:
    """Parse `text` as JSON, and as JSON5 if that fails."""
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        if len(text) > _LONGEST_JSON5:
            raise ValueError(f"{error}. Past {_LONGEST_JSON5:,} characters, it may have no comments.") from error
    return parse_json(text, json5.loads)


def _disabled(written: Any) -> bool:
    fields = written.items() if isinstance(written, dict) else ()
    return any((key.lower(), str(value).lower()) in _DISABLING_FIELDS for key, value in fields)


def _entries(file: Path, root: Path, *, from_project: bool) -> Iterator[Entry]:
    """Yield the entries of one file. Variables are filled in only for those that are trusted."""
    for table in server_tables(read_document(file)):
        for name, written in table.items():
            trusted = not from_project or Trust(root).covers(trust_name(name), written)
            known = (name, file, written, from_project, trusted)
            if not trusted:
                yield Entry(*known, problem="it comes with the project, and needs `dynctx mcp trust`")
                continue
            try:
                launch, variables = resolve(written, root)
            except DynctxError as error:
                yield Entry(*known, problem=str(error))
                continue
            secrets, private = sensitive(launch, variables)
            yield Entry(*known, launch=launch, secrets=secrets, private=private)
