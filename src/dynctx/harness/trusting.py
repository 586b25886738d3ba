"""Everything that can start a program or loosen policy, and so waits for one yes from the user."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dynctx.config.settings import Settings
from dynctx.foreign.instructions import with_other_tools
from dynctx.harness.commands import all_commands, trust_in
from dynctx.mcp.config import all_entries
from dynctx.policy.guards import Guards
from dynctx.policy.project_settings import load_project_settings
from dynctx.session.agents_md import trust_in_import
from dynctx.store.trust import Trustable
from dynctx.workspace.instructions import folders_down_to, load_instructions, own_instruction_files

_MOST_CHARS = 40_000


def untrusted(root: Path, flags: Mapping[str, Any]) -> list[Trustable]:
    """Return what is waiting. To trust a settings file can bring more into view."""
    loaded = load_project_settings(root, flags)
    others = (each for each in _beyond_the_settings(root, loaded.settings) if not each.is_granted())
    return [*(file.trust for file, _ in loaded.untrusted), *others]


def trustable(root: Path) -> list[Trustable]:
    """Return all that needs trust, whether it has it or not."""
    loaded = load_project_settings(root, {})
    files = [file.trust for file in loaded.files if file.trust.content]
    return [*files, *_beyond_the_settings(root, loaded.settings)]


def _beyond_the_settings(root: Path, settings: Settings) -> Iterator[Trustable]:
    first_of_each_name = {
        (entry.trust.folder, entry.name): entry.trust
        for entry in reversed(list(all_entries(root, settings)))
        if entry.trust
    }
    yield from reversed(first_of_each_name.values())
    yield from (trust_in(command, root) for command in all_commands(root, settings) if command.allow)
    yield from _outside_imports(root, settings)


def _outside_imports(root: Path, settings: Settings) -> Iterator[Trustable]:
    guards = Guards(root, settings.model_copy(update={"deny": []}))
    for folder in folders_down_to(root, guards.top):
        files = own_instruction_files(folder, guards.top)
        if settings.other_tools:
            files = with_other_tools(files, folder, guards.top)
        loaded = load_instructions(files, guards.concealer(), _MOST_CHARS)
        yield from (trust_in_import(guards.top, each.path) for each in loaded if each.is_outside)
