"""Runs an app's own tools and hooks. They form a strategy so that the ledger can charge them, and it is never off."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import WrapToolExecuteHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.events import ToolStarted
from dynctx.session.permissions import Denied
from dynctx.session.running_call import running_call
from dynctx.strategies.base import Strategy
from dynctx.tools.base import started
from dynctx.tools.read import read
from dynctx.tools.results import failure_text, text_and_images

HookResult = str | Awaitable[str | None] | None
BeforeTool = Callable[[ToolStarted], HookResult]
"""Returns the reason to deny the call, or None."""
AfterTool = Callable[[ToolStarted, str], HookResult]
"""Takes the call and its result or error. Returns what the model gets in its place, or None."""


class App(Strategy):
    """Carries the `tools`, `before_tool` and `after_tool` of a `Harness`."""

    name = "app"

    def __init__(
        self, tools: Sequence[Tool[Any] | Callable[..., Any]], before: BeforeTool | None, after: AfterTool | None
    ) -> None:
        self._tools = [each if isinstance(each, Tool) else Tool(each) for each in tools]
        self._before = before
        self._after = after

    def control(self) -> Strategy:
        return self

    def for_subagent(self) -> Strategy:
        return App((), self._before, self._after)

    def tools(self) -> list[Tool[Any]]:
        return self._tools

    async def start(self) -> None:
        self.session.policy.allow(f"{tool.name}(*)" for tool in self._tools)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        event = started(call, tool_def)

        async def guard(path: str) -> None:
            """Show each file that `targets` lead to as a `read` of its `path`, so one check covers both forms."""
            nonlocal event
            as_read = event.model_copy(update={"name": read.name, "arguments": {**event.arguments, "path": path}})
            if call.tool_name == read.name:
                event = as_read
            await self._ask_before(as_read)

        running_call().file_guards.append(guard)
        if call.tool_name == read.name and not event.arguments.get("path"):
            event = event.model_copy(update={"arguments": {**event.arguments, "path": ""}})
        else:
            await self._ask_before(event)
        try:
            result = await handler(args)
        except Exception as error:
            if self._after:
                replacement = await _awaited(self._after(event, failure_text(error)))
                if replacement is not None:
                    raise ToolFailed(replacement) from error
            raise
        if not self._after:
            return result
        text, _ = text_and_images(result)
        replacement = await _awaited(self._after(event, text))
        return result if replacement is None else replacement

    async def _ask_before(self, event: ToolStarted) -> None:
        if self._before and (reason := await _awaited(self._before(event))):
            raise Denied(f"Denied: {reason}")


async def _awaited(answer: HookResult) -> str | None:
    """Return a hook's answer, whether the hook is async or not."""
    return await answer if inspect.isawaitable(answer) else answer
