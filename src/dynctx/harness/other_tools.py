"""An account of the other tools' files in a project: what is used, what waits for trust, and what is not understood."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.foreign.extensions import find_agents, find_commands
from dynctx.foreign.instructions import users_instruction_files, with_other_tools
from dynctx.foreign.places import shown, unread_files
from dynctx.foreign.servers import unused_codex_guards
from dynctx.foreign.settings import foreign_settings
from dynctx.harness.commands import all_commands
from dynctx.harness.trusting import untrusted
from dynctx.mcp.config import all_entries
from dynctx.policy.guards import Guards
from dynctx.store.trust import Trust
from dynctx.text import counted, first_few
from dynctx.workspace.instructions import folders_down_to

_SEEN = "seen:other tools"
_MOST_NAMED = 12
_NOUNS = {"deny": "deny rule", "ask": "ask rule", "allow": "allow rule", "hooks": "hook", "env": "variable"}


@dataclass
class Account:
    """Each list has whole phrases for the user."""

    found: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    not_understood: list[str] = field(default_factory=list)


def account_of(root: Path, settings: Settings) -> Account:
    """Look at every file of the other tools that applies in `root`."""
    account = Account()
    if not settings.other_tools:
        return account
    guards = Guards(root, settings)
    conceals = guards.concealer()
    account.found += _instructions(root, guards.top, settings)
    for each in foreign_settings(root, settings):
        name = shown(each.file, root)
        if each.values:
            parts = (counted(len(value), _NOUNS[key]) if key in _NOUNS else key for key, value in each.values.items())
            account.found.append(f"{name}: {', '.join(parts)}")
        if each.ignored:
            account.not_understood.append(f"{name}: {', '.join(each.ignored)}")
    commands = find_commands(root, settings, conceals)
    agents = find_agents(root, settings, conceals)
    servers = [entry.name for entry in all_entries(root, settings) if entry.is_foreign]
    named = {"Commands": [f"/{name}" for name in commands.items], "Subagents": [*agents.items], "MCP servers": servers}
    account.found += [f"{kind}: {first_few(names, _MOST_NAMED)}" for kind, names in named.items() if names]
    ignored = {each.file: each.ignored for each in all_commands(root, settings)}
    ignored |= {each.file: each.ignored for each in agents.items.values()}
    account.not_understood += [f"{shown(file, root)}: {', '.join(keys)}" for file, keys in ignored.items() if keys]
    account.not_understood += [
        f"{shown(file, root)}: {', '.join(keys)}" for file, keys in unused_codex_guards(root, settings)
    ]
    account.not_understood += [*commands.problems, *agents.problems]
    account.not_understood += [shown(file, root) for file in unread_files(root, settings)]
    if account.found:
        account.waiting = [item.title for item in untrusted(root, {})]
    return account


def first_start_notice(root: Path, settings: Settings) -> str | None:
    """Return the account as a notice, unless the user has been shown the same one here before."""
    account = account_of(root, settings)
    content = [account.found, account.not_understood]
    if settings.isolated or not any(content) or Trust(root).covers(_SEEN, content):
        return None
    Trust(root).grant(_SEEN, content)
    sections = {
        "Found in other tools' files:": account.found,
        "Not used in full until you run `dynctx trust`:": account.waiting,
        "Not understood, and so not used:": account.not_understood,
    }
    paragraphs = ["\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines]
    return "\n".join([*paragraphs, "`dynctx doctor` lists this again. The setting other_tools = false turns it off."])


def _instructions(root: Path, top: Path, settings: Settings) -> Iterator[str]:
    files = [] if settings.isolated else users_instruction_files(top)
    files += [file for folder in folders_down_to(root, top) for file in with_other_tools([], folder, top)]
    groups = {
        "Instructions, always, besides any AGENTS.md and CLAUDE.md": [
            file for file in files if not file.globs and file.description is None
        ],
        "Instructions, when a matching file is touched": [file for file in files if file.globs],
        "Instructions, as a line that the model can follow": [file for file in files if file.description],
    }
    for heading, group in groups.items():
        if names := [shown(file.path, root) for file in group if os.path.exists(file.path)]:  # noqa: PTH110
            yield f"{heading}: {first_few(names, _MOST_NAMED)}"
