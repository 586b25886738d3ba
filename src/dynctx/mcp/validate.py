"""Checking a call before it is sent, so that a wrong guess costs one step and teaches the right call."""

import difflib
from collections.abc import Iterable
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import ValidationError
from jsonschema.validators import validator_for
from referencing import Registry

from dynctx.errors import DynctxError
from dynctx.mcp.catalogue import ToolSpec
from dynctx.mcp.signatures import signature
from dynctx.store.secrets import MASK

_OPEN_ENDED = {"additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref", "if"}
_MOST_FAULTS = 4  # Of each of the two kinds.


def nearest(name: str, names: Iterable[str], most: int = 5) -> list[str]:
    """Return the names most like `name`: those that contain its words first, then those spelt like it."""
    words = set("".join(char if char.isalnum() else " " for char in name.lower()).split())

    def likeness(other: str) -> float:
        shared = sum(word in other.lower() for word in words) / max(1, len(words))
        return shared + difflib.SequenceMatcher(None, name.lower()[:100], other.lower()).ratio()

    return sorted(names, key=likeness, reverse=True)[:most]


def check_arguments(tool: ToolSpec, arguments: dict[str, Any]) -> None:
    """Raise, with the tool's signature in the message, if the arguments don't fit its schema."""
    schema = tool.parameters
    try:
        # An empty registry, so that a `$ref` to a URL is never fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        errors = islice(validator.iter_errors(arguments), _MOST_FAULTS)
        faults = [_fault(error) for error in errors if not _masked(error)]
    except Exception:  # A schema that we can't apply is left to its server.
        faults = []
    if schema.get("properties") and _OPEN_ENDED.isdisjoint(schema):
        # The schema lets these pass, but the server would ignore them and the model never learn.
        unknown = [name for name in arguments if name not in schema["properties"]]
        faults += [f"there is no argument {name[:80]!r}" for name in unknown[:_MOST_FAULTS]]
    if faults:
        raise DynctxError(f"Not called: {'; '.join(faults)}.\n\n{signature(tool)}")


def _masked(error: ValidationError) -> bool:
    """Return whether a secret was masked in the broken rule, which is then no longer the server's own."""
    return MASK in str(error.validator_value)


def _fault(error: ValidationError) -> str:
    """Return the error as `path: message`, with the middle of a long message cut out."""
    message = error.message if len(error.message) <= 200 else f"{error.message[:60]}…{error.message[-120:]}"
    return f"{'.'.join(map(str, error.absolute_path))}: {message}".removeprefix(": ")
