"""pydantic-ai's tool search, which reads from the history which deferred tools the model has found."""

from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools._tool_search import ToolSearchTool
from pydantic_ai.toolsets._tool_search import parse_discovered_tools


def note_found_tools(context: RunContext[Any]) -> None:
    context.discovered_tool_names.clear()
    context.discovered_tool_names.update(parse_discovered_tools(context.messages))


def with_found_tools(parameters: ModelRequestParameters, context: RunContext[Any]) -> ModelRequestParameters:
    """Reveal the tools that were found. If no tool is deferred, the provider's own search is not offered."""
    tools = parameters.function_tools
    if any(tool.with_native == ToolSearchTool.kind for tool in tools):
        native = parameters.native_tools
    else:
        native = [tool for tool in parameters.native_tools if not (isinstance(tool, ToolSearchTool) and tool.optional)]
    found = context.discovered_tool_names & {tool.name for tool in tools}
    return replace(parameters, native_tools=native, revealed_tool_names=found)
