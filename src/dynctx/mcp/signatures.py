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
_UNSHOWN = ("if", "then", "else", "not", "patternProperties", "dependentRequired", "dependentSchemas", "contains")
_HUGE = 2**53 - 1  # What JavaScript libraries put for "no bound".


def one_line(text: str) -> str:
    return " ".join(text.split())


def index_line(tool: ToolSpec) -> str:
    """Enough to choose the tool, and often to call it."""
    names = _required(tool.parameters)
    more = len(tool.parameters.get("properties") or ()) > len(names) or bool(_alternatives(tool.parameters))
    summary = one_line(re.split(r"(?<=[a-z)]{2}\.)\s|\n", tool.description.strip(), maxsplit=1)[0])
    if len(summary) > _SUMMARY_CHARS:
        summary = f"{summary[:_SUMMARY_CHARS].rsplit(' ', 1)[0]}…"
    return one_line(f"{tool.name}({', '.join(names + ['…'] * more)}) {summary}")


def signature(tool: ToolSpec) -> str:
    arguments = _Writer(tool.parameters)
    lines = [f"{one_line(tool.name)}({arguments.type(tool.parameters, 0)})", *arguments.definitions()]
    # A schema that only wraps the text result tells nothing.
    if tool.returns and set(tool.returns.get("properties") or ()) - {"result", "content"}:
        results = _Writer(tool.returns)
        lines += [f"Returns {results.type(tool.returns, 0)}", *results.definitions()]
    return "\n".join([re.sub(r"\n\s*\n\s*", "\n", tool.description.strip()), *lines]).strip()


class _Writer:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._referred: list[str] = []

    def definitions(self) -> list[str]:
        lines = []
        for reference in self._referred:  # Writing one may add more.
            target = self._target(reference)
            lines.append(f"{_type_name(reference)} = {self.type(target, 0)}{_comment(target)}")
        return lines

    def type(self, schema: Any, depth: int) -> str:
        if not isinstance(schema, dict):
            return "never" if schema is False else "any"
        if depth > _DEEPEST:
            return _json(schema)
        parts = [self._own_type(schema, depth)]
        if isinstance(reference := schema.get("$ref"), str):
            self._referred += [reference] * (reference not in self._referred)
            parts.append(_type_name(reference))
        parts += [self.type(part, depth) for part in schema.get("allOf") or ()]
        if alternatives := _alternatives(schema):
            union = " | ".join(dict.fromkeys(self.type(option, depth) + _aside(option) for option in alternatives))
            parts.append(f"({union})" if set(parts) - {"any", "object"} else union)
        parts += [_json(rest)] if (rest := {key: schema[key] for key in _UNSHOWN if key in schema}) else []
        telling = [part for part in parts if part not in ("any", "object")]
        return " & ".join(telling) or parts[0]

    def _own_type(self, schema: dict[str, Any], depth: int) -> str:
        if "const" in schema or isinstance(schema.get("enum"), list):
            return "|".join(map(_json, [schema["const"]] if "const" in schema else schema["enum"]))
        implied = "object" if "properties" in schema or "required" in schema else "any"
        kinds = schema.get("type", implied)
        return " | ".join(
            self._kind(str(kind), schema, depth) for kind in (kinds if isinstance(kinds, list) else [kinds])
        )

    def _kind(self, kind: str, schema: dict[str, Any], depth: int) -> str:
        if kind == "array":
            items = schema.get("prefixItems") or schema.get("items")
            if isinstance(items, list):
                return f"[{', '.join(self.type(item, depth) for item in items)}]"
            item = self.type(items, depth) + _aside(items)
            return f"({item})[]" if re.search(r"[|&/]", re.sub(r"\{.*\}", "", item, flags=re.DOTALL)) else f"{item}[]"
        if kind != "object":
            return kind
        required, properties = _required(schema), dict(schema.get("properties") or {})
        properties |= {name: {} for name in required if name not in properties}
        fields = [
            (f"{one_line(name)}{'?' * (name not in required)}: {self.type(field, depth + 1)}", _comment(field))
            for name, field in properties.items()
        ]
        if isinstance(others := schema.get("additionalProperties"), dict) and others:
            fields.append((f"[key]: {self.type(others, depth + 1)}", _comment(others)))
        if not fields:
            return "{}" if schema is self._root and not _alternatives(schema) else "object"
        if not any(comment or "\n" in field for field, comment in fields):
            return "{" + ", ".join(field for field, _ in fields) + "}"
        rows = "".join(f"{' ' * (depth + 1)}{field}{comment}\n" for field, comment in fields)
        return "{\n" + rows + " " * depth + "}"

    def _target(self, reference: str) -> Any:
        """Only within the schema: nothing is fetched."""
        target: Any = self._root
        with suppress(LookupError, TypeError, ValueError):
            for step in unquote(reference).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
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
    if not isinstance(schema, dict):
        return ""
    facts = [f"{label}{schema[key]}" for key, label in _BOUNDS.items() if schema.get(key) not in (None, _HUGE, -_HUGE)]
    facts += [f"default {_json(schema['default'])}"] if schema.get("default") is not None else []
    return one_line(str(schema.get("description") or "") + f" ({', '.join(facts)})" * bool(facts))


def _comment(schema: Any) -> str:
    return f" // {remarks}" if (remarks := _remarks(schema)) else ""


def _aside(schema: Any) -> str:
    return f" /* {remarks} */" if (remarks := _remarks(schema)) else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
