"""The settings in force in a project: those of each folder from the repository's top down, as far as trusted."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynctx.config.paths import user_folder
from dynctx.config.settings import PROJECT_FILE, RULE_LISTS, Settings, load_settings, read_file
from dynctx.foreign.places import shown
from dynctx.foreign.settings import ForeignSettings, foreign_settings
from dynctx.policy.rules import Rule, rule_error
from dynctx.store.trust import EVERY_PROJECT, SETTINGS, Trust, Trustable
from dynctx.workspace.hidden import repository_top
from dynctx.workspace.instructions import folders_down_to

_PATH_LISTS = ("mcp_config", "sandbox_write", "sandbox_hide", "add_dir")
_NEVER_LOOSEN = ("deny", "ask", "deny_tools")


@dataclass(frozen=True)
class SettingsFile:
    """One file of settings, ours or another tool's. Trust in a project's holds in every folder below it."""

    folder: Path
    """The folder that its paths are written for."""
    name: str
    """Its path as the user knows it."""
    values: dict[str, Any]
    trust: Trustable

    def values_in(self, root: Path) -> dict[str, Any]:
        """Return its values for a project in a folder below, with paths that still mean the same files."""
        values = dict(self.values)
        if self.folder != root:
            for key in values.keys() & RULE_LISTS:
                values[key] = [moved for text in values[key] for moved in self._rule_from_below(text)]
            for key in values.keys() & _PATH_LISTS:
                values[key] = [str(self.folder / os.path.expanduser(name)) for name in values[key]]  # noqa: PTH111
            if "hooks" in values:
                values["hooks"] = [hook.model_copy(update={"folder": str(self.folder)}) for hook in values["hooks"]]
        return values

    def _rule_from_below(self, text: str) -> list[str]:
        """Rewrite a rule for a folder below. A malformed one stays as it is, and is reported when it is used."""
        if rule_error(text, self.folder):
            return [text]
        return Rule.parse(text).written_in(self.folder)


@dataclass(frozen=True)
class LoadedSettings:
    """The settings in force, and where they came from."""

    settings: Settings
    files: list[SettingsFile]
    untrusted: list[tuple[SettingsFile, list[str]]]
    """Each file with the keys that were left out for want of trust."""
    problems: list[str]
    """What is wrong in the other tools' files."""


def project_settings(root: Path, flags: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """Return the settings in force in a project, and what the user should be told about them."""
    loaded = load_project_settings(root, flags)
    settings = loaded.settings
    if not settings.isolated and (allowed := Trust(root).allowed()):
        settings = settings.model_copy(update={"allow": [*settings.allow, *allowed]})
    notices = [
        f"Ignoring {', '.join(keys)} in {file.name} until you run `dynctx trust`." for file, keys in loaded.untrusted
    ]
    return settings, [*loaded.problems, *notices]


def load_project_settings(root: Path, flags: Mapping[str, Any]) -> LoadedSettings:
    """Merge the files. Our own win over the other tools', and say whether those are read at all."""
    own = _own_files(root)
    loaded = _merged(root, own, flags, [])
    if not (foreign := foreign_settings(root, loaded.settings)):
        return loaded
    problems = [each.problem for each in foreign if each.problem]
    theirs = [_foreign_file(each, root, problems) for each in foreign if each.values]
    return _merged(root, [*theirs, *own], flags, problems)


def _merged(root: Path, files: list[SettingsFile], flags: Mapping[str, Any], problems: list[str]) -> LoadedSettings:
    settings, left_out = load_settings([(file.values_in(root), file.trust.is_granted()) for file in files], flags)
    untrusted = [(file, keys) for file, keys in zip(files, left_out, strict=True) if keys]
    return LoadedSettings(settings, files, untrusted, problems)


def _own_files(root: Path) -> list[SettingsFile]:
    """Return the files that set something, from the repository's top down to `root`."""
    files = []
    for folder in folders_down_to(root, repository_top(root)):
        file = folder / PROJECT_FILE
        if file.parent != user_folder() and (values := read_file(file)):
            name = os.path.relpath(file, root)
            files.append(SettingsFile(folder, name, values, Trustable(folder, SETTINGS, values, name, _listed(values))))
    return files


def _foreign_file(found: ForeignSettings, root: Path, problems: list[str]) -> SettingsFile:
    """Return another tool's file without its malformed rules, which are added to `problems`.

    Trust covers only what can loosen, so that a new deny rule does not take it away.
    """
    name = shown(found.file, root)
    values = dict(found.values)
    for key in RULE_LISTS:
        errors = {text: rule_error(text, root) for text in values.get(key, ())}
        problems += [f"{name}: {error}" for error in errors.values() if error]
        if errors:
            values[key] = [text for text, error in errors.items() if not error]
    folder = root if found.place.is_users else found.place.folder.parent
    covered = {key: value for key, value in values.items() if key not in _NEVER_LOOSEN}
    owner = EVERY_PROJECT if found.place.is_users else folder
    trust_name = f"{SETTINGS}:{found.file.relative_to(owner)}"
    return SettingsFile(folder, name, values, Trustable(owner, trust_name, covered, name, _listed(covered)))


def _listed(values: Mapping[str, Any]) -> str:
    lines = [f"{key} = {value!r}" for key, value in values.items() if key != "hooks"]
    return "\n".join([*lines, *(f"hook {hook}" for hook in values.get("hooks", ()))])
