"""A model that follows a script. It proves the plumbing and counts tokens; it says nothing of real models."""

import asyncio
import json
from collections.abc import Callable, Generator
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from dynctx.ledger.cache import CacheModel
from dynctx.ledger.estimate import estimate_tokens

Steps = Generator[tuple[str, dict[str, Any]], str, str]
"""Yields a tool's name and arguments, is sent the text that comes back, and returns the final answer."""

Script = Callable[[str], Steps]
"""Is given the text of the first request: the tools, the system prompt and the user's message."""


def scripted_model(script: Script, pace: float = 0) -> FunctionModel:
    """The script sees only what is sent to the model. Tokens are estimated, and billed through a cache model."""
    cache = CacheModel()
    steps: Steps | None = None

    async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        nonlocal steps
        await asyncio.sleep(pace)
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_json_schema}
            for tool in info.function_tools
        ]
        blocks = [f"{json.dumps(tools)}\n{info.instructions}"]
        blocks += ["\n".join(map(_text, message.parts)) for message in messages]
        reply: ModelResponsePart
        try:
            if steps is None:
                name, arguments = next(steps := script("\n".join(blocks)))
            else:
                results = (part for part in messages[-1].parts if isinstance(part, ToolReturnPart))
                name, arguments = steps.send("\n".join(map(_text, results)))
            reply = ToolCallPart(name, arguments, f"call_{len(messages)}")
        except StopIteration as done:
            reply, steps = TextPart(done.value), None
        bill = cache.bill((block, estimate_tokens(block)) for block in blocks)
        usage = RequestUsage(
            input_tokens=bill.input_tokens,
            cache_read_tokens=bill.cache_read_tokens,
            cache_write_tokens=bill.cache_write_tokens,
            output_tokens=estimate_tokens(_text(reply)),
        )
        return ModelResponse([reply], usage=usage)

    return FunctionModel(answer, model_name="script")


def _text(part: ModelRequestPart | ModelResponsePart) -> str:
    if isinstance(part, ToolCallPart):
        return f"{part.tool_name} {part.args_as_json_str()}"
    if isinstance(part, ToolReturnPart):
        return part.model_response_str(wrap_if_error=False)
    return str(part.content) if isinstance(part, TextPart | UserPromptPart) else ""
