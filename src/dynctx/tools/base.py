"""Declaring a tool. All that is known about one stands in its `@tool` line, and no other file lists tools."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from types import MethodType
from typing import Annotated, Any, TypeVar

from pydantic.json_schema import SkipJsonSchema
from pydantic_ai import Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolAnnotations, ToolDefinition

from dynctx.errors import DynctxError
from dynctx.events import ToolKind, ToolStarted

_Function = Callable[..., Awaitable[Any]]
_METADATA_KEY = "dynctx"

_Type = TypeVar("_Type")
Unlisted = Annotated[_Type, SkipJsonSchema()]
"""An argument that is left out of the schema, to save its tokens. A result names it when it is needed."""


@dataclass(frozen=True)
class Traits:
    """How the harness treats the calls of a tool."""

    kind: ToolKind = "other"
    """What sort of work it does. Front ends choose from this how to show a call."""
    subject: tuple[str, ...] = ()
    """The arguments that front ends show after its name. By default, all."""
    paged: bool = False
    """Whether it bounds its own results, so that no strategy shortens them."""
    asks_permission: bool = False
    """Whether it calls `Session.permit` for what it touches. Otherwise policy judges it by its name."""
    aliases: Mapping[str, str] | None = None
    """Other agents' names for its arguments. With None, as for an MCP server's tool, no slip is mended."""

    def subject_of(self, arguments: Mapping[str, Any]) -> str:
        shown = [arguments[name] for name in self.subject if arguments.get(name)] or arguments.values()
        return " ".join(" ".join(map(str, each)) if isinstance(each, list) else str(each) for each in shown)

    def as_metadata(self) -> dict[str, Any]:
        return {_METADATA_KEY: dict(vars(self))}


@dataclass(frozen=True)
class ToolSpec:
    """A declared tool. Its function takes the session, or what its strategy gives it, then the model's arguments."""

    function: _Function
    description: str
    traits: Traits
    read_only: bool
    from_strategy: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    def bind(self, owner: object) -> Tool[Any]:
        """Return the pydantic-ai tool that calls the function with `owner` as its first argument."""

        @functools.wraps(self.function)
        async def with_plain_errors(*given: Any, **arguments: Any) -> Any:
            try:
                return await self.function(*given, **arguments)
            except DynctxError as error:
                raise ToolFailed(str(error)) from error
            except OSError as error:
                raise ToolFailed(f"{error.strerror or error}: {arguments.get('path') or error.filename}") from error

        method = MethodType(with_plain_errors, owner)
        schema = self._unbound.function_schema
        return Tool(
            method,
            name=self.name,
            description=self.description,
            strict=False,
            sequential=not self.read_only,
            annotations=ToolAnnotations(read_only=self.read_only),
            metadata=self.traits.as_metadata(),
            function_schema=replace(schema, function=method, json_schema=deepcopy(schema.json_schema)),
        )

    @functools.cached_property
    def _unbound(self) -> Tool[Any]:
        """A tool with no owner, for its schema and validator, which take too long to make for each session."""
        unbound: Tool[Any] = Tool(MethodType(self.function, self))
        schema = unbound.function_schema.json_schema
        unbound.function_schema.json_schema = _lean(schema, schema.get("$defs", {}))
        return unbound


def tool(
    description: str,
    *,
    kind: ToolKind = "other",
    subject: tuple[str, ...] = (),
    aliases: Mapping[str, str] | None = None,
    read_only: bool = False,
    paged: bool = False,
    asks_permission: bool = False,
    from_strategy: bool = False,
) -> Callable[[_Function], ToolSpec]:
    """Declare an async function as a tool. The model knows it by the function's name and `description`.

    Calls of `read_only` tools may run at once, and a subagent gets those tools. Any other runs alone, and needs
    approval. A tool `from_strategy` is offered by the strategy of the same name, and not otherwise. `Traits` explains
    the rest. A `DynctxError` that the function raises is sent to the model as the call's failure.
    """
    traits = Traits(kind, subject, paged, asks_permission, aliases or {})
    return lambda function: ToolSpec(function, description, traits, read_only, from_strategy)


def is_ours(definition: ToolDefinition) -> bool:
    return _METADATA_KEY in (definition.metadata or {})


def traits_of(definition: ToolDefinition) -> Traits:
    """Return a tool's traits. A tool of the caller's has the defaults."""
    return Traits(**(definition.metadata or {}).get(_METADATA_KEY, {}))


def is_read_only(definition: ToolDefinition) -> bool:
    return bool(definition.annotations and definition.annotations.read_only)


def started(call: ToolCallPart, definition: ToolDefinition) -> ToolStarted:
    """Return the event for the start of a call, with all that a front end needs in order to show it."""
    arguments = call.args_as_dict()
    traits = traits_of(definition)
    return ToolStarted(
        id=call.tool_call_id,
        name=call.tool_name,
        arguments=arguments,
        read_only=is_read_only(definition),
        kind=traits.kind,
        subject=traits.subject_of(arguments),
    )


def _lean(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Return a schema without the titles, bounds, defaults and nullability that cost tokens on every request.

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
