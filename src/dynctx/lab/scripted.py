"""Provides a model that follows a script. It tests the harness and counts tokens, but says nothing of real models."""

import asyncio
import json
import runpy
import time
from collections.abc import Callable, Generator, Mapping
from itertools import count
from pathlib import Path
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
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from dynctx.context.summary import QUESTION
from dynctx.errors import DynctxError
from dynctx.ledger.cache import CacheModel
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.prices import PriceList

Steps = Generator[tuple[str, dict[str, Any]], str, str]
"""Yields a tool's name and arguments, is sent the text that comes back, and returns the final answer."""

Script = Callable[[Callable[[], str]], Steps]
"""Takes a function that returns the text of the request at hand: the tools, the prompt and the messages."""

SCRIPT = "script"
PRICED_AS = "claude-sonnet-5-5"
CAVEAT = (
    "The model is a script. The loop and the tools are real, but its tokens are estimated and priced as "
    f"{PRICED_AS}, and nothing here shows how a real model would do."
)

_WINDOW = 32_768
_SUMMARY = "I am part of the way through the task, and go on with its next step."


def is_scripted(settings: Mapping[str, Any]) -> bool:
    """Return whether the settings name a script as their model."""
    return str(settings.get("model")).startswith(f"{SCRIPT}:")


def playing(settings: Mapping[str, Any], pace: float = 0) -> tuple[str | Model, dict[str, Any]]:
    """Return the model that `settings` name, and the other settings. `script:FILE` is that file's function `play`."""
    rest = {key: value for key, value in settings.items() if key != "model"}
    if not is_scripted(settings):
        return settings["model"], rest
    file = settings["model"].partition(":")[2]
    script = runpy.run_path(file).get("play") if Path(file).is_file() else None
    if not callable(script):
        raise DynctxError(f"A script is a Python file with a function play, and {file} is not.")
    defaults = {"prices": PriceList("anthropic", PRICED_AS).flat(), "context_window": _WINDOW, "explore_model": None}
    return scripted_model(script, pace), defaults | rest


def scripted_model(script: Script, pace: float = 0) -> FunctionModel:
    """Return a model that plays `script`, and waits `pace` seconds before each reply.

    The script sees only what is sent to the model. Tokens are estimated, and billed through a cache model.
    """
    cache = CacheModel(seconds=300)
    running: dict[str | None, Steps] = {}  # By system prompt: a subagent plays the script anew.
    sent = ""
    call_numbers = count(1)

    def reply_to(messages: list[ModelMessage], system_prompt: str | None) -> ModelResponsePart:
        if any(isinstance(part, UserPromptPart) and QUESTION[:40] in _text(part) for part in messages[-1].parts):
            return TextPart(_SUMMARY)
        try:
            if system_prompt in running:
                results = (part for part in messages[-1].parts if isinstance(part, ToolReturnPart))
                name, arguments = running[system_prompt].send("\n".join(map(_text, results)))
            else:
                running[system_prompt] = script(lambda: sent)
                name, arguments = next(running[system_prompt])
        except StopIteration as done:
            del running[system_prompt]
            return TextPart(done.value)
        return ToolCallPart(name, arguments, f"call_{next(call_numbers)}")

    async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        nonlocal sent
        await asyncio.sleep(pace)
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_json_schema}
            for tool in info.function_tools
        ]
        blocks = [f"{json.dumps(tools)}\n{info.instructions}"]
        blocks += ["\n".join(map(_text, message.parts)) for message in messages]
        sent = "\n".join(blocks)
        reply = reply_to(messages, info.instructions)
        bill = cache.bill([(block, estimate_tokens(block)) for block in blocks], [1], time.monotonic())
        usage = RequestUsage(
            input_tokens=bill.input_tokens,
            cache_read_tokens=bill.cache_read_tokens,
            cache_write_tokens=bill.cache_write_tokens,
            output_tokens=estimate_tokens(_text(reply)),
        )
        return ModelResponse([reply], usage=usage)

    return FunctionModel(answer, model_name=SCRIPT)


def _text(part: ModelRequestPart | ModelResponsePart) -> str:
    if isinstance(part, ToolCallPart):
        return f"{part.tool_name} {part.args_as_json_str()}"
    if isinstance(part, ToolReturnPart):
        return part.model_response_str(wrap_if_error=False)
    return str(part.content) if isinstance(part, TextPart | UserPromptPart) else ""
