"""The settings in force in a project: those of each folder from the repository's top down, as far as trusted."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynctx.config.paths import user_folder
from dynctx.config.settings import PROJECT_FILE, Settings, load_settings, read_file
from dynctx.policy.rules import Rule, rule_error
from dynctx.store.trust import SETTINGS, Trust
from dynctx.workspace.hidden import repository_top
from dynctx.workspace.instructions import folders_down_to

_PATH_LISTS = ("mcp_config", "sandbox_write", "sandbox_hide")


@dataclass(frozen=True)
class SettingsFile:
    """One `.dynctx/settings.toml`. Trust in it is kept with its own folder, and so holds in every folder below."""

    folder: Path
    name: str
    """Its path from the project."""
    values: dict[str, Any]

    def is_trusted(self) -> bool:
        return Trust(self.folder).covers(SETTINGS, self.values)

    def values_in(self, root: Path) -> dict[str, Any]:
        """Return its values for a project in a folder below, with paths that still mean the same files."""
        values = dict(self.values)
        if self.folder != root:
            for key in values.keys() & {"allow", "deny"}:
                values[key] = [moved for text in values[key] for moved in self._rule_from_below(text)]
            for key in values.keys() & _PATH_LISTS:
                values[key] = [str(self.folder / os.path.expanduser(name)) for name in values[key]]  # noqa: PTH111
        return values

    def _rule_from_below(self, text: str) -> list[str]:
        """Rewrite a rule for a folder below. A malformed one stays as it is, and is reported when it is used."""
        if rule_error(text, self.folder):
            return [text]
        return Rule.parse(text).written_in(self.folder)


def settings_files(root: Path) -> list[SettingsFile]:
    """Return the files that set something, from the repository's top down to `root`."""
    files = []
    for folder in folders_down_to(root, repository_top(root)):
        file = folder / PROJECT_FILE
        if file.parent != user_folder() and (values := read_file(file)):
            files.append(SettingsFile(folder, os.path.relpath(file, root), values))
    return files


def project_settings(root: Path, flags: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """Return the settings in force in a project, and what the user should be told about them."""
    settings, untrusted = settings_and_untrusted(root, flags)
    if not settings.isolated and (allowed := Trust(root).allowed()):
        settings = settings.model_copy(update={"allow": [*settings.allow, *allowed]})
    notices = [f"Ignoring {', '.join(keys)} in {file.name} until you run `dynctx trust`." for file, keys in untrusted]
    return settings, notices


def settings_and_untrusted(
    root: Path, flags: Mapping[str, Any]
) -> tuple[Settings, list[tuple[SettingsFile, list[str]]]]:
    """Return the settings, and each file with the keys that were left out of them for want of trust."""
    files = settings_files(root)
    settings, left_out = load_settings([(file.values_in(root), file.is_trusted()) for file in files], flags)
    return settings, [(file, keys) for file, keys in zip(files, left_out, strict=True) if keys]
