"""Arms: named sets of settings, from the command line or a TOML file."""

import re
import shlex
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
"""Settings, as JSON."""


def read_arms(specs: Sequence[str], file: Path | None, *, ablate: bool, shared: Mapping[str, Any]) -> dict[str, Arm]:
    """The first is the baseline. `shared` are the options of the whole experiment, which an arm's own override."""
    given = [_parsed(spec) for spec in specs]
    tables = read_table(file) if file else {}
    if file and not tables:
        raise DynctxError(f"{file} has no arms. Each is a table, such as [short], with its settings below it.")
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise DynctxError(f"{file}: each arm is a table, such as [{name}], with its settings below it.")
        with blamed_on(f"{file}: the arm {name}"):
            given.append((name, plain_keys(table.items())))
    names = ["dynamic", *(f"dynamic-{name}" for name in STRATEGIES)] if ablate else [] if given else PRESETS
    given += [(name, {}) for name in names if name not in dict(given)]
    arms = {name: _arm(name, own, shared) for name, own in given}
    if len({name.lower() for name in arms}) < len(given):
        raise DynctxError("Each arm needs a name of its own. For the same settings twice: --arm 'again base=dynamic'.")
    return arms


def combined(*layers: Mapping[str, Any]) -> Arm:
    """Later values win, but lists of rules, files and tools add up."""
    merged = {key: value for layer in layers for key, value in layer.items()}
    return merged | {
        key: [item for layer in layers for item in layer.get(key, ())] for key in ADDED_UP if key in merged
    }


def checked(values: Mapping[str, Any], origin: str) -> Arm:
    settings: Arm = to_jsonable_python(checked_values(values, origin))
    for tool in settings.get("deny_tools", ()):
        if tool.lower() not in TOOLS and not tool.startswith("mcp__"):
            raise DynctxError(f"{origin}: there is no tool {tool!r}. The tools are {', '.join(TOOLS)}.")
    return settings


def _parsed(spec: str) -> tuple[str, dict[str, Any]]:
    try:
        name, *words = shlex.split(spec)
        return name, {key.lower().replace("-", "_"): value for key, value in (word.split("=", 1) for word in words)}
    except ValueError as error:
        raise DynctxError(
            f"An arm is a name and then KEY=VALUE words, such as 'short read_lines=100', not {spec!r}."
        ) from error


def _arm(name: str, own: dict[str, Any], shared: Mapping[str, Any]) -> Arm:
    origin = f"The arm {name}"
    if not _NAME.fullmatch(name):
        raise DynctxError(
            f"{origin}: a name has at most 60 letters, digits and . + - _, and KEY=VALUE words follow it."
        )
    base = str(own.pop("base", name if _PRESET.fullmatch(name) or not own else "dynamic")).strip()
    if not (preset := _PRESET.fullmatch(base)):
        raise DynctxError(f"{origin}: {base!r} is no preset. Use static, dynamic, static+NAME or dynamic-NAME.")
    with blamed_on(f"{origin}: with"):
        if not isinstance(added := listed(own.pop("with", [])), list):
            raise ValueError("it must be a list of strategies")
    common, settings = checked(shared, "Options"), checked(own, origin)
    changes = [
        *(("-", each.lower()) for each in common.pop("without", ())),
        *re.findall(r"([+-])(\w+)", preset[2].lower()),
        *(("-", each.lower()) for each in settings.pop("without", ())),
        *(("+", str(each).lower()) for each in added),
    ]
    on = (
        set() if settings.pop("static", common.pop("static", False)) or preset[1].lower() == "static" else {*STRATEGIES}
    )
    for sign, strategy in changes:
        if strategy not in STRATEGIES:
            raise DynctxError(
                f"{origin}: there is no strategy {strategy!r}. The strategies are {', '.join(STRATEGIES)}."
            )
        on = on | {strategy} if sign == "+" else on - {strategy}
    arm = combined(common, settings, {"static": False, "without": [each for each in STRATEGIES if each not in on]})
    configs = [Path(each).expanduser().resolve() for each in arm.get("mcp_config", ())]
    if missing := [file for file in configs if not file.is_file()]:
        raise DynctxError(f"{origin}: the MCP configuration {missing[0]} does not exist.")
    return arm | ({"mcp_config": [*map(str, configs)]} if configs else {})
