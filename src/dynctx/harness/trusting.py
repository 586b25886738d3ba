"""Everything that can start a program or loosen policy, and so waits for one yes from the user."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dynctx.config.settings import Settings
from dynctx.harness.commands import all_commands, trust_in
from dynctx.mcp.config import all_entries
from dynctx.policy.project_settings import load_project_settings
from dynctx.store.trust import Trustable


def untrusted(root: Path, flags: Mapping[str, Any]) -> list[Trustable]:
    """Return what is waiting. To trust a settings file can bring more into view."""
    loaded = load_project_settings(root, flags)
    others = (each for each in _servers_and_commands(root, loaded.settings) if not each.is_granted())
    return [*(file.trust for file, _ in loaded.untrusted), *others]


def trustable(root: Path) -> list[Trustable]:
    """Return all that needs trust, whether it has it or not."""
    loaded = load_project_settings(root, {})
    files = [file.trust for file in loaded.files if file.trust.content]
    return [*files, *_servers_and_commands(root, loaded.settings)]


def _servers_and_commands(root: Path, settings: Settings) -> Iterator[Trustable]:
    first_of_each_name = {
        (entry.trust.folder, entry.name): entry.trust
        for entry in reversed(list(all_entries(root, settings)))
        if entry.trust
    }
    yield from reversed(first_of_each_name.values())
    yield from (trust_in(command, root) for command in all_commands(root, settings) if command.allow)
