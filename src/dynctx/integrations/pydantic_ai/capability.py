"""Our tools and strategies as one capability in someone else's pydantic-ai agent.

The host keeps its own history, instructions, tools and retries. The session mirrors that history, and what a fold or
a summary decides is applied to each request as it leaves.
"""

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.agent import AgentRunResult
from pydantic_ai.capabilities import (
    AbstractCapability,
    CombinedCapability,
    WrapRunHandler,
    WrapToolExecuteHandler,
    WrapToolValidateHandler,
)
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset

from dynctx.agent.loop import Runner
from dynctx.agent.open_session import open_session
from dynctx.agent.steps import Steps
from dynctx.agent.tool_calls import Calls
from dynctx.agent.user_input import UserInput
from dynctx.context.conversation import as_note
from dynctx.errors import DynctxError
from dynctx.events import Event, Note, PromptSet, ToolResult, ToolStarted
from dynctx.integrations.pydantic_ai.history import shortened
from dynctx.session.session import Approver
from dynctx.strategies.base import Strategy
from dynctx.tools.base import is_ours
from dynctx.tools.results import failure_text, text_and_images


class DynamicContext(AbstractCapability[Any]):
    """`Agent(model, capabilities=[DynamicContext(".")])`. The arguments are those of `Harness`.

    A run that is given the last one's messages goes on in the same session, so its pointers still hold.
    """

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        strategies: Sequence[Strategy] = (),
        approve: Approver | None = None,
        **settings: Any,
    ) -> None:
        self._root, self._strategies, self._approve, self._settings = Path(cwd).resolve(), strategies, approve, settings
        self._sessions: dict[tuple[str | None, int], str] = {}

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        if not isinstance(ctx.model, Model):
            raise DynctxError("DynamicContext needs a model that answers requests.")
        earlier, stack = self._sessions.pop(_position(ctx.conversation_id, ctx.messages), False), AsyncExitStack()
        opened = await stack.enter_async_context(
            open_session(self._root, ctx.model, earlier, self._strategies, self._approve, self._settings, _Runner)
        )
        assert isinstance(opened.runner, _Runner)
        return opened.runner.as_capability(stack, self._sessions)


def _position(conversation: str | None, messages: Sequence[ModelMessage]) -> tuple[str | None, int]:
    return conversation, sum(isinstance(message, ModelResponse) for message in messages)


class _Steps(Steps):
    @cached_property
    def notes(self) -> list[str]:
        """Those not yet sent."""
        return []

    def keep_note(self, event: Event) -> None:
        self.notes += [as_note(event.text)] if isinstance(event, Note) else []

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self.bill(replace(response, usage=replace(response.usage)))
        return await super().after_model_request(ctx, request_context=request_context, response=response)

    def _instructions(self, prompt: PromptSet, parameters: ModelRequestParameters) -> list[InstructionPart]:
        ours = (InstructionPart(section.text) for section in self.prompt.plain_instructions())
        return [*(parameters.instruction_parts or ()), *ours]

    def _put_messages(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> None:
        if self.notes:
            part = UserPromptPart("\n\n".join(self.notes))
            for messages in {id(each): each for each in (ctx.messages, request_context.messages)}.values():
                if isinstance(last := messages[-1], ModelRequest):
                    messages[-1] = replace(last, parts=[*last.parts, part])
            self.notes.clear()
        request_context.messages = self._history(request_context)

    def _history(self, request_context: ModelRequestContext) -> list[ModelMessage]:
        return shortened(request_context.messages, self._conversation)


class _Calls(Calls):
    """The host's own tools are recorded, and otherwise left to it."""

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        return tool_defs

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | dict[str, Any],
        handler: WrapToolValidateHandler,
    ) -> dict[str, Any]:
        if not is_ours(tool_def):
            return await handler(args)
        return await super().wrap_tool_validate(ctx, call=call, tool_def=tool_def, args=args, handler=handler)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        if is_ours(tool_def):
            return await super().wrap_tool_execute(ctx, call=call, tool_def=tool_def, args=args, handler=handler)
        emit, call_id, name = self._session.emit, call.tool_call_id, call.tool_name
        emit(ToolStarted(id=call_id, name=name, arguments=call.args_as_dict()))
        try:
            result = await handler(args)
        except Exception as error:
            emit(ToolResult(id=call_id, name=name, text=failure_text(error), outcome="failed"))
            raise
        emit(ToolResult(id=call_id, name=name, text=text_and_images(result)[0]))
        return result


class _Runner(Runner):
    steps_class, calls_class = _Steps, _Calls

    def as_capability(
        self, stack: AsyncExitStack, sessions: dict[tuple[str | None, int], str]
    ) -> AbstractCapability[Any]:
        runner, session, (tools, capabilities) = self, self._session, self._equipment()
        assert isinstance(self._steps, _Steps)
        session.subscribe(self._steps.keep_note)

        class Visit(AbstractCapability[Any]):
            def get_toolset(self) -> FunctionToolset[Any]:
                return FunctionToolset([tool for tool in tools if tool.name not in session.settings.deny_tools])

            async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
                async with stack:
                    parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or ()
                    runner._begin(UserInput("\n".join(part for part in parts if isinstance(part, str)) or "(Go on.)"))
                    try:
                        result = await handler()
                    except BaseException as error:
                        runner._end("error", f"{type(error).__name__}: {error}")
                        raise
                    runner._end("done", None, cause="the run ended")
                    sessions[_position(ctx.conversation_id, result.all_messages())] = session.id
                    return result

        return CombinedCapability([Visit(), *capabilities])
