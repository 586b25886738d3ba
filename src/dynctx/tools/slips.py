"""Mending the slips that models make in a call's arguments. It comes first, so hooks and policy see the mended call."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.context.conversation import parsed_arguments
from dynctx.tools.base import is_ours, traits_of

_USUAL_ALIASES = {"file_path": "path", "filePath": "path", "filepath": "path", "filename": "path", "file": "path"}
_REMARKS = ("description", "explanation", "justification")
"""Other agents' tools take these for the user's eyes. They change nothing."""


def mended(call: ToolCallPart, tool: ToolDefinition | None) -> ToolCallPart:
    """Return a call to a built-in tool with our names for its arguments, and with JSON in strings decoded."""
    if not tool or not is_ours(tool) or (aliases := traits_of(tool).aliases) is None:
        return call
    written = call.args_as_json_str() if isinstance(call.args, dict) else call.args or "{}"
    given = parsed_arguments(written) or parsed_arguments(str(_decoded(written)))
    if given is None:
        return call
    arguments = _mended_object(given, tool.parameters_json_schema, {**_USUAL_ALIASES, **aliases})
    return replace(call, args=arguments)


def _mended_object(given: dict[str, Any], schema: dict[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    fields = schema.get("properties", {})
    arguments = {}
    for name, value in given.items():
        if name not in fields:
            if name in _REMARKS:
                continue
            if name in aliases and aliases[name] not in given:
                name = aliases[name]
        arguments[name] = _mended_value(value, fields.get(name, {}), aliases)
    return arguments


def _mended_value(value: Any, schema: dict[str, Any], aliases: Mapping[str, str]) -> Any:
    kind = schema.get("type")
    if kind in ("array", "object") and isinstance(value, str):
        decoded = _decoded(value)
        value = decoded if isinstance(decoded, list | dict) else value
    if kind == "array" and value is not None:
        items = value if isinstance(value, list) else [value]
        return [_mended_value(item, schema.get("items", {}), aliases) for item in items]
    if isinstance(value, dict) and "properties" in schema:
        return _mended_object(value, schema, aliases)
    return value


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    return text
