"""Reads an experiment's arms, which are named sets of settings, from the command line or a TOML file."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from dynctx.config.files import blamed_on, plain_keys, read_table
from dynctx.config.settings import ADDED_UP, checked_values, listed
from dynctx.errors import DynctxError
from dynctx.strategies.registry import BUILT_IN
from dynctx.tools.registry import TOOLS

STRATEGIES = [kind.name for kind in BUILT_IN]
PRESETS = ("static", "dynamic")

_NAME = re.compile(r"\w[\w.+-]{0,59}")
_PRESET = re.compile(r"(static|dynamic)((?:[+-]\w+)*)", re.IGNORECASE)


Arm = dict[str, Any]
"""An arm's settings, as JSON values, and any of `_NO_SETTINGS`."""

FURNISHINGS = ("instruction_file", "skills")
"""Each is a path that takes the place of the tree's own, or the empty string for none."""
_NO_SETTINGS = ("command", *FURNISHINGS)
_FOR_A_COMMAND = ("base_url", "without", *_NO_SETTINGS)


def read_arms(specs: Sequence[str], file: Path | None, *, ablate: bool, shared: Mapping[str, Any]) -> dict[str, Arm]:
    """Return the arms by name. The first is the baseline.

    `shared` holds the options of the whole experiment, which an arm's own settings override.
    """
    given = [_parse_spec(spec) for spec in specs]
    tables = read_table(file) if file else {}
    if file and not tables:
        raise DynctxError(f"{file} has no arms. Each is a table, such as [short], with its settings below it.")
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise DynctxError(f"{file}: each arm is a table, such as [{name}], with its settings below it.")
        with blamed_on(f"{file}: the arm {name}"):
            given.append((name, plain_keys(table.items())))
    if ablate:
        presets = ["dynamic", *(f"dynamic-{name}" for name in STRATEGIES)]
        given += [(name, {}) for name in presets if name not in dict(given)]
    elif not given:
        given = [(name, {}) for name in PRESETS]
    arms = {name: _build_arm(name, own, shared) for name, own in given}
    if len({name.lower() for name in arms}) < len(given):
        raise DynctxError("Each arm needs a name of its own. For the same settings twice: --arm 'again base=dynamic'.")
    return arms


def combined(*layers: Mapping[str, Any]) -> Arm:
    """Merge layers of settings. Later values win, but lists of rules, files and tools add up."""
    merged: Arm = {}
    for layer in layers:
        merged.update(layer)
    for key in ADDED_UP:
        if key in merged:
            merged[key] = [item for layer in layers for item in layer.get(key, ())]
    return merged


def settings_of(arm: Mapping[str, Any]) -> Arm:
    return {key: value for key, value in arm.items() if key not in _NO_SETTINGS}


def checked(values: Mapping[str, Any], origin: str) -> Arm:
    """Validate settings and return them as JSON values. An error names `origin` as their source."""
    settings: Arm = to_jsonable_python(checked_values(values, origin))
    for tool in settings.get("deny_tools", ()):
        if tool.lower() not in TOOLS and not tool.startswith("mcp__"):
            raise DynctxError(f"{origin}: there is no tool {tool!r}. The tools are {', '.join(TOOLS)}.")
    return settings


def _parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split an arm such as `short read_lines=100` into its name and its settings."""
    try:
        name, *words = shlex.split(spec)
        pairs = [word.split("=", 1) for word in words]
        return name, {key.lower().replace("-", "_"): value for key, value in pairs}
    except ValueError as error:
        raise DynctxError(
            f"An arm is a name and then KEY=VALUE words, such as 'short read_lines=100', not {spec!r}."
        ) from error


def _build_arm(name: str, own: dict[str, Any], shared: Mapping[str, Any]) -> Arm:
    """Return an arm's full settings, from its preset, the shared options and its own settings."""
    origin = f"The arm {name}"
    if not _NAME.fullmatch(name):
        raise DynctxError(
            f"{origin}: a name has at most 60 letters, digits and . + - _, and KEY=VALUE words follow it."
        )
    default_base = name if _PRESET.fullmatch(name) or not own else "dynamic"
    if "command" in own:
        default_base = "static"
        if unused := own.keys() - {"base", "with", *_FOR_A_COMMAND}:
            raise DynctxError(f"{origin}: {min(unused)} is a setting of dynctx's, and can't go with a command.")
    others = {key: _checked_other(key, own.pop(key), origin) for key in _NO_SETTINGS if key in own}
    base = str(own.pop("base", default_base)).strip()
    if not (preset := _PRESET.fullmatch(base)):
        raise DynctxError(f"{origin}: {base!r} is no preset. Use static, dynamic, static+NAME or dynamic-NAME.")
    with blamed_on(f"{origin}: with"):
        added = listed(own.pop("with", []))
        if not isinstance(added, list):
            raise ValueError("it must be a list of strategies")
    common = checked(shared, "Options")
    settings = checked(own, origin)
    changes = [
        *(("-", each.lower()) for each in common.pop("without", ())),
        *re.findall(r"([+-])(\w+)", preset[2].lower()),
        *(("-", each.lower()) for each in settings.pop("without", ())),
        *(("+", str(each).lower()) for each in added),
    ]
    is_static = settings.pop("static", common.pop("static", False)) or preset[1].lower() == "static"
    without = _strategies_off(changes, origin, static=is_static)
    arm = combined(common, settings, others, {"static": False, "without": without})
    if "command" in arm:
        return {key: value for key, value in arm.items() if key in _FOR_A_COMMAND}
    configs = [Path(each).expanduser().resolve() for each in arm.get("mcp_config", ())]
    if missing := [file for file in configs if not file.is_file()]:
        raise DynctxError(f"{origin}: the MCP configuration {missing[0]} does not exist.")
    if configs:
        arm["mcp_config"] = [str(file) for file in configs]
    return arm


def _checked_other(key: str, value: Any, origin: str) -> str:
    """Check an arm's command, or make the path of its instruction file or its skills absolute."""
    if not isinstance(value, str):
        raise DynctxError(f"{origin}: {key} must be text.")
    if key == "command":
        with blamed_on(f"{origin}: command"):
            words = shlex.split(value)
        if not any("{prompt}" in word for word in words[1:]):
            raise DynctxError(f'{origin}: its command needs {{prompt}}, as in command="claude -p {{prompt}}".')
        if not (program := shutil.which(os.path.expanduser(words[0]))):  # noqa: PTH111
            raise DynctxError(f"{origin}: there is no program {words[0]}.")
        return shlex.join([str(Path(program).absolute()) if "/" in words[0] else words[0], *words[1:]])
    if value.strip().lower() in ("", "none"):
        return ""
    path = Path(value).expanduser().resolve()
    if not (path.is_dir() if key == "skills" else path.is_file()):
        raise DynctxError(
            f"{origin}: {path} is no {'folder' if key == 'skills' else 'file'}. For none, say {key}=none."
        )
    return str(path)


def _strategies_off(changes: Sequence[tuple[str, str]], origin: str, *, static: bool) -> list[str]:
    """Return the strategies that are off after `changes`, each a `+` or `-` and a name. If `static`, all start off."""
    off = set(STRATEGIES) if static else set()
    for sign, strategy in changes:
        if strategy not in STRATEGIES:
            raise DynctxError(
                f"{origin}: there is no strategy {strategy!r}. The strategies are {', '.join(STRATEGIES)}."
            )
        if sign == "+":
            off.discard(strategy)
        else:
            off.add(strategy)
    return [strategy for strategy in STRATEGIES if strategy in off]
