"""Offers our tools and strategies as one capability in someone else's pydantic-ai agent.

The host keeps its own loop, history, instructions, tools and retries. The session mirrors that history, and what a fold
or a summary decides is applied to each request as it leaves.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext
from pydantic_ai.agent import AgentRunResult
from pydantic_ai.capabilities import (
    AbstractCapability,
    CombinedCapability,
    WrapRunHandler,
    WrapToolExecuteHandler,
    WrapToolValidateHandler,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    CapabilityInstructionSource,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset

from dynctx.agent.fixed_prompt import FixedPrompt
from dynctx.agent.hooks import Offer, session_tools
from dynctx.agent.loop import run_subagent
from dynctx.agent.open_session import OpenSession, open_session
from dynctx.agent.prepare import prepare_context
from dynctx.agent.requests import Requests
from dynctx.agent.run_log import RunLog
from dynctx.agent.tool_calls import CUT_OFF, ToolExecutor, bad_arguments, is_cut_off
from dynctx.agent.user_input import UserInput
from dynctx.context.conversation import as_note
from dynctx.errors import DynctxError
from dynctx.events import Event, Note, Section, ToolResult
from dynctx.integrations.pydantic_ai.adapter import capabilities_of, hooks_for, owners_of
from dynctx.integrations.pydantic_ai.history import apply_compactions
from dynctx.session.permissions import Approver
from dynctx.strategies.base import Strategy
from dynctx.strategies.step import Ending, Step
from dynctx.tools.base import is_ours, started
from dynctx.tools.results import failure_text, text_and_images
from dynctx.tools.slips import mended


class DynamicContext(AbstractCapability[Any]):
    """Add it to your own agent: `Agent(model, capabilities=[DynamicContext(".")])`. It takes `Harness`'s arguments.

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
        self._root = Path(cwd).resolve()
        self._strategies = strategies
        self._approve = approve
        self._settings = settings
        self._sessions: dict[tuple[str | None, int], str] = {}
        """The id of each finished run's session, by where its conversation stopped."""

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        """Open a session for one run of the host, resuming the one that its messages came from if there is one."""
        if not isinstance(ctx.model, Model):
            raise DynctxError("DynamicContext needs a model that answers requests.")
        earlier = self._sessions.pop(_conversation_key(ctx.conversation_id, ctx.messages), False)
        stack = AsyncExitStack()
        opened = await stack.enter_async_context(
            open_session(self._root, ctx.model, earlier, self._strategies, self._approve, self._settings)
        )

        def remember(messages: Sequence[ModelMessage]) -> None:
            self._sessions[_conversation_key(ctx.conversation_id, messages)] = opened.session.id

        run = RunCapability(opened, stack, remember)
        return CombinedCapability([run, *capabilities_of(opened.session, opened.strategies)])


class RunCapability(AbstractCapability[Any]):
    """Does in the hooks of one host run what our own loop does in its steps."""

    def __init__(
        self, opened: OpenSession, stack: AsyncExitStack, remember: Callable[[Sequence[ModelMessage]], None]
    ) -> None:
        session = opened.session
        self._session = session
        self._opened = opened
        self._stack = stack
        self._remember = remember
        self._tools, self._owners = session_tools(session, opened.strategies, read_only=False)
        self._prompt = FixedPrompt(session, opened.strategies)
        self._log = RunLog(session, self._prompt.source_of)
        self._requests = Requests(session, opened.connection, self._log)
        self._executor = ToolExecutor(session, self._log)
        self._unsent_notes: list[str] = []
        self._cut_off_calls: set[str] = set()
        session.bus.subscribe(self._keep_note)

    def get_toolset(self) -> FunctionToolset[Any]:
        denies = self._session.settings.denies_tool
        return FunctionToolset([tool for tool in self._tools.values() if not denies(tool.name)])

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        """Record the run's start and end in the journal, and close the session afterwards."""
        async with self._stack:
            parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or ()
            text = "\n".join(part for part in parts if isinstance(part, str))
            self._log.begin(self._opened.connection)
            UserInput(text or "(Go on.)").emit(self._session)
            try:
                result = await handler()
            except BaseException as error:
                self._log.end(Ending("error", f"{type(error).__name__}: {error}"))
                raise
            self._log.end(Ending())
            self._remember(result.all_messages())
            return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Let the strategies prepare the context, then apply their notes, folds and summaries to the request."""
        session = self._session
        opened = self._opened
        parameters = request_context.model_request_parameters
        self._record_refusals(request_context.messages[-1])
        instructions = [
            Section(source=_instruction_source(part), text=part.content) for part in parameters.instruction_parts or ()
        ]
        owners = self._owners | owners_of(parameters.function_tools, session)
        offer = Offer(instructions, parameters.function_tools, owners)
        self._prompt.update(offer, opened.connection, run_begins=not self._log.steps)

        def history() -> list[ModelMessage]:
            return apply_compactions(request_context.messages, session.state.conversation)

        self._requests.settings = request_context.model_settings or {}
        side_request = partial(self._requests.side_request, parameters, history=history)
        delegate = partial(run_subagent, session, opened.connection, opened.strategies, hooks_for, self._log)
        step = Step(None, side_request, delegate)
        if ending := self._log.limit_reached() or await prepare_context(session, opened.strategies, step):
            raise DynctxError(ending.reason)  # The host's loop has no other way to be stopped.
        self._append_notes(ctx.messages, request_context.messages)
        request_context.messages = history()
        self._log.steps += 1
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._log.bill(response)
        self._log.record(response)
        self._cut_off_calls = {call.tool_call_id for call in response.tool_calls if is_cut_off(call, response)}
        return response

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | dict[str, Any],
        handler: WrapToolValidateHandler,
    ) -> dict[str, Any]:
        """Turn a cut-off call or bad arguments to one of our tools into a failure that the model can read."""
        if not is_ours(tool_def):
            return await handler(args)
        if call.tool_call_id in self._cut_off_calls:
            raise ToolFailed(CUT_OFF)
        try:
            return await handler(mended(replace(call, args=args), tool_def).args or {})
        except ValidationError as error:
            raise ToolFailed(bad_arguments(error, tool_def)) from error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        """Run our tools through our executor. The host's own tools are recorded, and otherwise left to it."""
        if is_ours(tool_def):
            return await self._executor.execute(mended(call, tool_def), tool_def, partial(handler, args))
        self._session.emit(started(call, tool_def))
        try:
            result = await handler(args)
        except Exception as error:
            self._executor.refuse(call, failure_text(error))
            raise
        self._session.emit(ToolResult(id=call.tool_call_id, name=call.tool_name, text=text_and_images(result)[0]))
        return result

    def _keep_note(self, event: Event) -> None:
        if isinstance(event, Note):
            self._unsent_notes.append(as_note(event.text))

    def _append_notes(self, stored: list[ModelMessage], outgoing: list[ModelMessage]) -> None:
        """Add the unsent notes to the request, and to the host's history so that its next request begins the same."""
        if not self._unsent_notes:
            return
        part = UserPromptPart("\n\n".join(self._unsent_notes))
        self._unsent_notes.clear()
        histories = [stored] if stored is outgoing else [stored, outgoing]
        for messages in histories:
            last = messages[-1]
            if isinstance(last, ModelRequest):
                messages[-1] = replace(last, parts=[*last.parts, part])

    def _record_refusals(self, request: ModelMessage) -> None:
        """Record what the host answered by itself: a call to an unknown tool, or one with bad arguments."""
        unanswered = {call.id for call in self._session.state.conversation.unanswered()}
        for part in request.parts:
            if isinstance(part, ToolReturnPart) and part.tool_call_id in unanswered:
                call = ToolCallPart(part.tool_name, tool_call_id=part.tool_call_id)
                self._executor.refuse(call, part.model_response_str(wrap_if_error=False))


def _conversation_key(conversation: str | None, messages: Sequence[ModelMessage]) -> tuple[str | None, int]:
    """Identify a point in a conversation, by the conversation's id and its number of responses so far."""
    return conversation, sum(isinstance(message, ModelResponse) for message in messages)


def _instruction_source(part: InstructionPart) -> str:
    """Return who is charged for an instruction: the capability that gave it, or else the prompt."""
    source = part.id.source if part.id else None
    return source.id if isinstance(source, CapabilityInstructionSource) else "prompt"
