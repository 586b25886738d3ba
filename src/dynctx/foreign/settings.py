"""Claude Code's settings files and Cursor's `cli.json`, as dynctx's settings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dynctx.config.files import is_there, read_json
from dynctx.config.hooks import Hook, flattened
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.foreign.places import ANYWHERE, Place, managed_folder, places
from dynctx.foreign.tools import TOOL_NAMES, our_tools

_MODES = {
    "plan": "read-only",
    "default": "ask",
    "manual": "ask",
    "dontAsk": "ask",
    "acceptEdits": "ask",
    "auto": "auto",
    "bypassPermissions": "full",
}
_RULE = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)
_PATH_TOOLS = ("Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Grep", "Glob", "LS")
_ONE_FOLDER = re.compile(r"[^/*~.][^/]*/\*\*?|\.\w[^/]*/\*\*?")
_HOOK_FIELDS = {"event", "type", "command", "matcher", "if", "args", "timeout", "async"}
_NOT_PASSED_ON = re.compile(r"^(ANTHROPIC|CLAUDE|AWS|OTEL)_|TOKEN|KEY|SECRET|PASSWORD", re.IGNORECASE)
"""Variables that hold a login, or that only configure Claude Code."""
_DENIES = re.compile(rb'"deny"\s*:\s*(?!\s|\[\s*\])', re.IGNORECASE)
_LARGEST_SEARCHED = 10_000_000
_OF_NO_CONSEQUENCE = ("$schema", "version", "enabledMcpjsonServers", "enableAllProjectMcpServers")


@dataclass
class ForeignSettings:
    """One settings file of another tool's."""

    file: Path
    place: Place
    values: dict[str, Any] = field(default_factory=dict)
    """Our settings that mean the same."""
    ignored: list[str] = field(default_factory=list)
    problem: str | None = None
    disables_hooks: bool | None = None
    disabled_servers: list[str] = field(default_factory=list)


def foreign_settings(root: Path, settings: Settings) -> list[ForeignSettings]:
    """Return the files that exist, the one that counts least first."""
    candidates = [
        (place, "cli-config.json" if place.is_users else "cli.json") for place in places("cursor", root, settings)
    ]
    for place in places("claude", root, settings):
        candidates += [(place, "settings.json"), (place, "settings.local.json")]
    if settings.other_tools and not settings.isolated:
        candidates.append((Place(managed_folder(), ANYWHERE), "managed-settings.json"))
    files = []
    for place, name in candidates:
        found = ForeignSettings(place.folder / name, place)
        try:
            if not is_there(found.file):
                continue
            _translate(read_json(found.file), found)
        except DynctxError as error:
            found.problem = f"{error} None of it is used."
            _refuse_if_it_denies(found.file, error)
        files.append(found)
    if next((each.disables_hooks for each in reversed(files) if each.disables_hooks is not None), False):
        for each in files:
            # A repository must not be able to turn off the user's own guards.
            if not each.place.is_users or any(other.disables_hooks and other.place.is_users for other in files):
                each.values.pop("hooks", None)
    return files


def _refuse_if_it_denies(file: Path, error: DynctxError) -> None:
    """Raise for a broken file that seems to have deny rules, as to go on without them could expose a secret."""
    with suppress(OSError):
        if (
            file.is_file()
            and file.stat().st_size < _LARGEST_SEARCHED
            and _DENIES.search(file.read_bytes().replace(b"\0", b""))
        ):
            raise DynctxError(
                f"{str(error).rstrip('.')}. It has deny rules, so mend it, or set DYNCTX_OTHER_TOOLS=false."
            )


def _translate(document: Any, found: ForeignSettings) -> None:
    if not isinstance(document, dict):
        raise DynctxError(f"{found.file} must be a JSON object.")
    for key, value in document.items():
        if key == "permissions" and isinstance(value, dict):
            _permissions(value, found)
        elif key == "hooks" and isinstance(value, dict):
            _add(found, "hooks", list(_hooks(value, found)))
        elif key == "env" and isinstance(value, dict):
            _add(found, "env", {name: str(text) for name, text in value.items() if not _NOT_PASSED_ON.search(name)})
            found.ignored += [f"env.{name}" for name in value if _NOT_PASSED_ON.search(name)]
        elif key == "disableAllHooks":
            found.disables_hooks = value is True
        elif key == "disabledMcpjsonServers":
            found.disabled_servers = _texts(value)
        elif key.lower() in ("permissions", "hooks"):
            found.problem = f"{found.file}: {key} must be an object, and named in lower case."
        elif key not in _OF_NO_CONSEQUENCE and found.file.name != "cli-config.json":
            found.ignored.append(key)


def _permissions(permissions: dict[str, Any], found: ForeignSettings) -> None:
    for key, value in permissions.items():
        if key.lower() in ("allow", "ask", "deny"):
            kind = key.lower()
            for text in _texts(value):
                rules = our_rules(text, found.place, allows=kind == "allow")
                _add(found, kind, [*found.values.get(kind, ()), *rules])
                if not rules and kind == "deny" and text in ("Grep", "Glob"):
                    _add(found, "deny_tools", sorted({*found.values.get("deny_tools", ()), *our_tools([text])[0]}))
                elif not rules:
                    found.ignored.append(f"{kind} {text}")
        elif key == "defaultMode" and isinstance(value, str) and value in _MODES:
            found.values["mode"] = _MODES[value]
            _add(found, "accept_edits", value == "acceptEdits")
        elif key == "additionalDirectories":
            _add(found, "add_dir", _texts(value))
        else:
            found.ignored.append(f"permissions.{key}")


def our_rules(text: str, place: Place, *, allows: bool) -> list[str]:
    """Translate a permission rule. There is none for a tool that dynctx lacks."""
    text = text.strip()
    if text.startswith("mcp__"):
        return [text]
    if not (match := _RULE.fullmatch(text)):
        return [text] if text else []  # It is reported as malformed.
    tool, pattern = match.groups()
    if tool in ("Bash", "WebFetch") or (tool in ("Read", "Edit", "Write", "MultiEdit") and not pattern):
        return [text]
    if tool == "Shell":  # Cursor names a program, and means it with any arguments.
        return [f"shell({(pattern or '*').replace(':', ' ', 1).removesuffix(' *')} *)".replace("* *", "*")]
    if tool == "Mcp" and pattern:
        return [f"mcp({pattern.replace(':', '/', 1)})"]
    if tool in ("Agent", "Task") and not allows:
        name = pattern or "*"
        return [f"agent({name})", "explore(*)"] if name in ("*", "Explore") else [f"agent({name})"]
    if tool == "Skill" and not allows:
        return [f"skill({(pattern or '*').removesuffix(' *').removesuffix(':*')})"]
    if tool in _PATH_TOOLS and pattern:
        return [f"{tool}({each})" for each in _paths(pattern, place, allows=allows)]
    return []


def _paths(pattern: str, place: Place, *, allows: bool) -> list[str]:
    """Return what a path means. Where there is doubt, a rule that forbids gets every reading."""
    if re.match(r"/[^/]", pattern):  # One slash starts at the settings' own source.
        meant = f"/{place.folder}{pattern}" if place.is_users else f".{pattern}"
        if allows:
            return [meant]
        return [pattern, meant] if place.is_users else [pattern]
    if not allows and _ONE_FOLDER.fullmatch(pattern):
        return [f"**/{pattern}", pattern]
    return [pattern]


def _hooks(events: dict[str, Any], found: ForeignSettings) -> Iterator[Hook]:
    for event, groups in events.items():
        try:
            written = flattened({event: groups})
        except ValueError as error:
            found.problem = f"{found.file}: {error}."
            continue
        for each in written:
            fields = {key: value for key, value in each.items() if key in _HOOK_FIELDS}
            if each.get("asyncRewake"):
                fields["async"] = True
            try:
                hook = Hook.model_validate(fields)
                if "Tool" in event and "mcp" not in hook.matcher and not hook.matches(TOOL_NAMES):
                    found.ignored.append(f"the {event} hook for {hook.matcher}, as dynctx has no such tool")
                yield hook
            except ValidationError as error:
                faults = {str(fault["loc"][0]) for fault in error.errors()}
                if "event" in faults:
                    found.ignored.append(f"the {event} hook, as dynctx has no such event")
                elif "type" in faults:
                    found.ignored.append(f"the {event} hook of type {each['type']}")
                else:
                    found.problem = f"{found.file}: a {event} hook has no valid {' or '.join(sorted(faults))}."


def _add(found: ForeignSettings, key: str, value: Any) -> None:
    if value:
        found.values[key] = value


def _texts(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each is not None]
