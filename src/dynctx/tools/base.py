"""Turning a function into a tool with a lean schema and errors that a model can act on."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.tools import ToolAnnotations, ToolDefinition

from dynctx.errors import DynctxError

OURS = {"dynctx": True}
"""The metadata of a tool that asks for permission itself."""

_Function = Callable[..., Awaitable[Any]]


def tool(description: str, *, read_only: bool = False, paged: bool = False) -> Callable[[_Function], Tool[Any]]:
    """A tool that asks `Session.permit` itself. Calls that are not `read_only` run alone and in order.

    A `paged` tool bounds its own results, so no strategy shortens them.
    """

    def define(function: _Function) -> Tool[Any]:
        @functools.wraps(function)
        async def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                return await function(*args, **kwargs)
            except DynctxError as error:
                raise ToolFailed(str(error)) from error
            except OSError as error:
                raise ToolFailed(f"{error.strerror or error}: {kwargs.get('path') or error.filename}") from error

        defined: Tool[Any] = Tool(
            guarded,
            description=description,
            strict=False,
            sequential=not read_only,
            annotations=ToolAnnotations(read_only=read_only),
            metadata=OURS | {"paged": paged},
        )
        schema = defined.function_schema.json_schema
        defined.function_schema.json_schema = _lean(schema, schema.get("$defs", {}))
        return defined

    return define


def is_ours(definition: ToolDefinition) -> bool:
    return bool((definition.metadata or {}).get("dynctx"))


def is_paged(definition: ToolDefinition) -> bool:
    return bool((definition.metadata or {}).get("paged"))


def _lean(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Without the titles, bounds, defaults and nullability that cost tokens on every request.

    Arguments are still validated against the whole of it.
    """
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        return _lean(schema["anyOf"][0], definitions)
    lean: dict[str, Any] = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    if "properties" in schema:
        lean["properties"] = {name: _lean(field, definitions) for name, field in schema["properties"].items()}
    if "items" in schema:
        lean["items"] = _lean(schema["items"], definitions)
    return lean
