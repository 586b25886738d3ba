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


def nearest(name: str, names: Iterable[str], most: int = 5) -> list[str]:
    """Those that contain `name` or its words first, then those that are spelt like it."""
    words = set("".join(char if char.isalnum() else " " for char in name.lower()).split())

    def likeness(other: str) -> float:
        shared = sum(word in other.lower() for word in words) / max(1, len(words))
        return shared + difflib.SequenceMatcher(None, name.lower()[:100], other.lower()).ratio()

    return sorted(names, key=likeness, reverse=True)[:most]


def check_arguments(tool: ToolSpec, arguments: dict[str, Any]) -> None:
    schema = tool.parameters
    try:
        # An empty registry, so that a `$ref` to a URL is never fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        faults = [_fault(error) for error in islice(validator.iter_errors(arguments), 4) if not _masked(error)]
    except Exception:  # A schema that we can't apply is left to its server.
        faults = []
    if schema.get("properties") and _OPEN_ENDED.isdisjoint(schema):
        # The schema lets these pass, but the server would ignore them and the model never learn.
        faults += [f"there is no argument {name[:80]!r}" for name in arguments if name not in schema["properties"]][:4]
    if faults:
        raise DynctxError(f"Not called: {'; '.join(faults)}.\n\n{signature(tool)}")


def _masked(error: ValidationError) -> bool:
    """A rule from which a secret was taken out is no longer the server's."""
    return MASK in str(error.validator_value)


def _fault(error: ValidationError) -> str:
    message = error.message if len(error.message) <= 200 else f"{error.message[:60]}…{error.message[-120:]}"
    return f"{'.'.join(map(str, error.absolute_path))}: {message}".removeprefix(": ")
