"""Asking a connected server what it offers. One bad tool costs only that tool."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, MCPError, types
from mcp.client import MCPMessage, SendNext
from pydantic import ValidationError

from dynctx.errors import DynctxError
from dynctx.mcp.catalogue import Catalogue, Listed, ToolSpec
from dynctx.mcp.signatures import index_line, signature

_MOST_PAGES = 1000


class ToolFilter:
    """Middleware that drops malformed tools and turns unknown kinds of content into text.

    Without it, one such item would make the SDK refuse the whole answer.
    """

    def __init__(self) -> None:
        self.faults: list[str] = []

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return result | {"tools": [kept for tool in result["tools"] if (kept := self._usable(tool))]}
        if message.method == "tools/call" and isinstance(content := result.get("content") or [], list):
            return result | {"content": [_known_or_text(block) for block in content]}
        return result

    def _usable(self, tool: Any) -> dict[str, Any] | None:
        """Return the tool's definition with small faults mended, or record a fault and return None."""
        try:
            usable: dict[str, Any] = tool | {"inputSchema": {"type": "object"} | tool["inputSchema"]}
            if usable["inputSchema"]["type"] != "object":
                raise ValueError
            usable["inputSchema"] = _with_tables(usable["inputSchema"])
            usable["outputSchema"] = _with_tables(usable.get("outputSchema"))
            if (usable.get("outputSchema") or {}).get("type") != "object":
                usable.pop("outputSchema", None)
            spec = _spec(types.Tool.model_validate(usable))
            # A schema that can't be shown must fail here, where it costs only this tool.
            index_line(spec)
            signature(spec)
        except (TypeError, KeyError, ValueError, AttributeError, RecursionError):
            name = tool.get("name") if isinstance(tool, dict) else tool
            self.faults.append(f"The tool {str(name)[:100]!r} is disabled: its definition is malformed.")
            return None
        return usable


def _with_tables(schema: Any) -> Any:
    """Return a schema in which `properties` is always an object. PHP and Lua write an empty one as `[]`."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: {} if key == "properties" and value in ([], None) else _with_tables(value) for key, value in schema.items()
    }


def _known_or_text(block: Any) -> Any:
    """Return a content block as it is if the SDK knows its type, and otherwise as JSON text."""
    known = isinstance(block, dict) and block.get("type") in ("text", "image", "audio", "resource", "resource_link")
    return block if known else {"type": "text", "text": json.dumps(block, ensure_ascii=False)}


async def list_catalogue(client: Client, tool_filter: ToolFilter) -> Catalogue:
    """Ask the server for its tools, resources and prompts."""
    offers = client.server_capabilities
    faults: list[str] = []
    tool_filter.faults = faults

    async def optional(offered: object, fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
        """Return a list that the server need not have. A failure is recorded as a fault."""
        try:
            return await _every_page(fetch, field) if offered else []
        except (MCPError, ValidationError, DynctxError) as error:
            if getattr(error, "code", None) != types.METHOD_NOT_FOUND:
                faults.append(f"Its {field.replace('_', ' ')} could not be listed: {str(error)[:200]}")
            return []

    if offers.tools:
        tools = await _every_page(client.list_tools, "tools")
    else:  # Some servers have tools and don't declare them.
        tools = await optional(True, client.list_tools, "tools")
    resources = await optional(offers.resources, client.list_resources, "resources")
    templates = await optional(offers.resources, client.list_resource_templates, "resource_templates")
    prompts = await optional(offers.prompts, client.list_prompts, "prompts")
    return Catalogue(
        instructions=(client.instructions or "").strip(),
        tools=list({tool.name: _spec(tool) for tool in tools}.values()),
        resources=[
            *(Listed(name=str(each.uri), description=each.description or each.name) for each in resources),
            *(Listed(name=each.uri_template, description=each.description or each.name) for each in templates),
        ],
        prompts=[Listed(name=_prompt_signature(prompt), description=prompt.description or "") for prompt in prompts],
        faults=faults,
    )


async def _every_page(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Return the items of all pages. Only a missing cursor ends the list: an empty one is still a cursor."""
    items: list[Any] = []
    cursors: list[str | None] = [None]
    while True:
        page = await fetch(cursor=cursors[-1])
        items += getattr(page, field)
        if page.next_cursor is None:
            return items
        if page.next_cursor in cursors or len(cursors) == _MOST_PAGES:
            raise DynctxError(f"its list of {field} never ends")
        cursors.append(page.next_cursor)


def _spec(tool: types.Tool) -> ToolSpec:
    return ToolSpec(
        name=tool.name,
        description=tool.description or tool.title or "",
        parameters=tool.input_schema,
        returns=tool.output_schema,
        read_only=bool(tool.annotations and tool.annotations.read_only_hint),
    )


def _prompt_signature(prompt: types.Prompt) -> str:
    names = [each.name if each.required else f"{each.name}?" for each in prompt.arguments or ()]
    return f"{prompt.name}({', '.join(names)})"
