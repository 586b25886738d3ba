"""A tool's JSON Schema as a compact signature, with only the definitions that it refers to."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from dynctx.mcp.catalogue import ToolSpec

_DEEPEST = 12
_SUMMARY_CHARS = 70
_BOUNDS = {
    "format": "",
    "pattern": "pattern ",
    "minimum": "≥",
    "maximum": "≤",
    "exclusiveMinimum": ">",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of ",
    "minLength": "length ≥",
    "maxLength": "length ≤",
    "minItems": "items ≥",
    "maxItems": "items ≤",
}
_SHOWN_AS_JSON = ("if", "then", "else", "not", "patternProperties", "dependentRequired", "dependentSchemas", "contains")
_NO_BOUND = 2**53 - 1  # What JavaScript libraries put for "no bound".


def one_line(text: str) -> str:
    """Collapse each run of whitespace to one space."""
    return " ".join(text.split())


def index_line(tool: ToolSpec) -> str:
    """Return a line that is enough to choose the tool, and often to call it."""
    names = _required(tool.parameters)
    if len(tool.parameters.get("properties") or ()) > len(names) or _alternatives(tool.parameters):
        names.append("…")
    summary = one_line(re.split(r"(?<=[a-z)]{2}\.)\s|\n", tool.description.strip(), maxsplit=1)[0])
    if len(summary) > _SUMMARY_CHARS:
        summary = f"{summary[:_SUMMARY_CHARS].rsplit(' ', 1)[0]}…"
    return one_line(f"{tool.name}({', '.join(names)}) {summary}")


def signature(tool: ToolSpec) -> str:
    """Return the tool's description, its arguments' types and, where it is informative, its result's type."""
    arguments = _TypeWriter(tool.parameters)
    lines = [f"{one_line(tool.name)}({arguments.type(tool.parameters, 0)})", *arguments.definitions()]
    # A schema that only wraps the text result tells nothing.
    if tool.returns and set(tool.returns.get("properties") or ()) - {"result", "content"}:
        results = _TypeWriter(tool.returns)
        lines += [f"Returns {results.type(tool.returns, 0)}", *results.definitions()]
    return "\n".join([re.sub(r"\n\s*\n\s*", "\n", tool.description.strip()), *lines]).strip()


class _TypeWriter:
    """Writes the parts of one schema as TypeScript-like types, and remembers the references that it meets."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._referred: list[str] = []

    def definitions(self) -> list[str]:
        """Return a `Name = type` line for each reference that was met."""
        lines = []
        for reference in self._referred:  # Writing one may add more.
            target = self._target(reference)
            lines.append(f"{_type_name(reference)} = {self.type(target, 0)}{_comment(target)}")
        return lines

    def type(self, schema: Any, depth: int) -> str:
        """Return the type of `schema`, which is nested in `depth` objects."""
        if not isinstance(schema, dict):
            return "never" if schema is False else "any"
        if depth > _DEEPEST:
            return _json(schema)
        parts = [self._own_type(schema, depth)]
        if isinstance(reference := schema.get("$ref"), str):
            if reference not in self._referred:
                self._referred.append(reference)
            parts.append(_type_name(reference))
        parts += [self.type(part, depth) for part in schema.get("allOf") or ()]
        if alternatives := _alternatives(schema):
            union = " | ".join(
                dict.fromkeys(self.type(option, depth) + _inline_comment(option) for option in alternatives)
            )
            parts.append(f"({union})" if set(parts) - {"any", "object"} else union)
        if rest := {key: schema[key] for key in _SHOWN_AS_JSON if key in schema}:
            parts.append(_json(rest))
        informative = [part for part in parts if part not in ("any", "object")]
        return " & ".join(informative) or parts[0]

    def _own_type(self, schema: dict[str, Any], depth: int) -> str:
        """Return what `const`, `enum` or `type` says, without references and combinations."""
        if "const" in schema:
            return _json(schema["const"])
        if isinstance(schema.get("enum"), list):
            return "|".join(map(_json, schema["enum"]))
        implied = "object" if "properties" in schema or "required" in schema else "any"
        kinds = schema.get("type", implied)
        if not isinstance(kinds, list):
            kinds = [kinds]
        return " | ".join(self._kind(str(kind), schema, depth) for kind in kinds)

    def _kind(self, kind: str, schema: dict[str, Any], depth: int) -> str:
        """Return the type of `schema` for one of the JSON types that it allows."""
        if kind == "array":
            return self._array(schema, depth)
        if kind == "object":
            return self._object(schema, depth)
        return kind

    def _array(self, schema: dict[str, Any], depth: int) -> str:
        items = schema.get("prefixItems") or schema.get("items")
        if isinstance(items, list):
            return f"[{', '.join(self.type(item, depth) for item in items)}]"
        item = self.type(items, depth) + _inline_comment(items)
        outside_braces = re.sub(r"\{.*\}", "", item, flags=re.DOTALL)
        needs_parentheses = re.search(r"[|&/]", outside_braces)
        return f"({item})[]" if needs_parentheses else f"{item}[]"

    def _object(self, schema: dict[str, Any], depth: int) -> str:
        """Return an object's fields: on one line, or on a line each if any has a comment."""
        required = _required(schema)
        properties = dict(schema.get("properties") or {})
        for name in required:
            properties.setdefault(name, {})
        fields = []
        for name, field in properties.items():
            mark = "" if name in required else "?"
            fields.append((f"{one_line(name)}{mark}: {self.type(field, depth + 1)}", _comment(field)))
        if isinstance(others := schema.get("additionalProperties"), dict) and others:
            fields.append((f"[key]: {self.type(others, depth + 1)}", _comment(others)))
        if not fields:
            return "{}" if schema is self._root and not _alternatives(schema) else "object"
        if not any(comment or "\n" in field for field, comment in fields):
            return "{" + ", ".join(field for field, _ in fields) + "}"
        rows = "".join(f"{' ' * (depth + 1)}{field}{comment}\n" for field, comment in fields)
        return "{\n" + rows + " " * depth + "}"

    def _target(self, reference: str) -> Any:
        """Return what a reference points to within the schema, or None. Nothing is fetched."""
        target: Any = self._root
        with suppress(LookupError, TypeError, ValueError):
            for step in unquote(reference).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")  # JSON Pointer's escapes.
                target = target[int(step) if isinstance(target, list) else key]
            return target if reference.startswith("#") else None
        return None


def _required(schema: dict[str, Any]) -> list[str]:
    return list(map(str, schema["required"])) if isinstance(schema.get("required"), list) else []


def _alternatives(schema: dict[str, Any]) -> list[Any]:
    return [*(schema.get("anyOf") or ()), *(schema.get("oneOf") or ())]


def _type_name(reference: str) -> str:
    steps = [step for step in reference.split("/")[1:] if step not in ("$defs", "definitions", "properties")]
    return one_line(".".join(steps)) or "Arguments"


def _remarks(schema: Any) -> str:
    """Return a schema's description, bounds and default on one line."""
    if not isinstance(schema, dict):
        return ""
    facts = []
    for key, label in _BOUNDS.items():
        if schema.get(key) not in (None, _NO_BOUND, -_NO_BOUND):
            facts.append(f"{label}{schema[key]}")
    if schema.get("default") is not None:
        facts.append(f"default {_json(schema['default'])}")
    text = str(schema.get("description") or "")
    if facts:
        text += f" ({', '.join(facts)})"
    return one_line(text)


def _comment(schema: Any) -> str:
    return f" // {remarks}" if (remarks := _remarks(schema)) else ""


def _inline_comment(schema: Any) -> str:
    return f" /* {remarks} */" if (remarks := _remarks(schema)) else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
