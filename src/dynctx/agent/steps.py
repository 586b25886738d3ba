"""One request and its response: what is sent comes from the events, and what comes back becomes events."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    RetryFeedbackPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters

from dynctx.agent.fixed_prompt import FixedPrompt
from dynctx.agent.side_request import ask_aside
from dynctx.agent.system_prompt import tell_limits
from dynctx.agent.tool_calls import Calls
from dynctx.agent.user_input import UserInput
from dynctx.events import Charge, Notice, Part, PromptSet, Response, Status, ToolResult
from dynctx.ledger.totals import Totals
from dynctx.providers.messages import messages_of, reported, stored_part
from dynctx.providers.prefix import PrefixClient
from dynctx.providers.registry import ModelConnection
from dynctx.session.session import Session
from dynctx.strategies.base import Strategy
from dynctx.tools.jobs import report_ended_jobs

_HISTORY_HOOKS = ("process_history", "before_model_request", "prepare_model_request", "wrap_model_request")


class LimitReached(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Steps(AbstractCapability[Any]):
    def __init__(
        self,
        session: Session,
        route: ModelConnection,
        strategies: Sequence[Strategy],
        arms: dict[str, bool],
        calls: Calls,
        steering: list[UserInput] | None,
    ) -> None:
        """`steering` is what the user says during a run, and is None for a subagent."""
        self._steering = steering
        self.count = 0
        self.totals = Totals()
        self._session = session
        self._route = route
        self._strategies = strategies
        self.prompt = FixedPrompt(session, route.name, strategies, arms)
        self._conversation = session.conversation
        self._compactions = 0
        self.only_compact = False
        self._calls = calls

    @cached_property
    def _client(self) -> PrefixClient | None:
        """None if a strategy looks at the messages: it must see all of them, not a placeholder."""
        inspects = any(
            strategy.companions() or getattr(type(strategy), hook) is not getattr(Strategy, hook)
            for strategy in self._strategies
            for hook in _HISTORY_HOOKS
        )
        return None if inspects else self._route.client

    def begin_run(self) -> None:
        self.count, self.totals = 0, Totals()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self.count:
            self._record_refusals(request_context.messages[-1])
        self._check_limits()
        prompt = self.prompt.fix(request_context.model_request_parameters, run_begins=not self.count)
        instructions = self._instructions(prompt, request_context.model_request_parameters)
        request_context.model_request_parameters = replace(
            request_context.model_request_parameters, instruction_parts=instructions
        )
        history = partial(self._history, request_context)
        self._session.ask_aside = partial(ask_aside, self._session, self._route, request_context, history)
        report_ended_jobs(self._session)
        if self._steering is not None and self.count:
            tell_limits(self._session)
            while self._steering:
                self._steering.pop(0).tell(self._session)
        try:
            for strategy in self._strategies:
                await strategy.before_step()
        finally:
            self._session.compaction_wanted = None
        if self.only_compact:
            raise LimitReached("done", "")
        self._put_messages(ctx, request_context)
        self.count += 1
        return request_context

    def _instructions(self, prompt: PromptSet, parameters: ModelRequestParameters) -> list[InstructionPart]:
        return [InstructionPart("\n\n".join(section.text for section in prompt.instructions))]

    def _history(self, request_context: ModelRequestContext) -> list[ModelMessage]:
        return messages_of(self._conversation.exchanges, images=self._route.takes_images)

    def _put_messages(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> None:
        if self._client and self._compactions != self._conversation.compactions:
            self._compactions = self._conversation.compactions
            self._client.forget()
        settled = self._client.settled if self._client else 0
        messages = messages_of(self._conversation.exchanges[settled:], images=self._route.takes_images)
        if self._client and settled:
            messages.insert(0, self._client.placeholder())
        ctx.messages[:] = messages
        request_context.messages = messages

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        taken: set[str] = set()
        for call in response.tool_calls:  # Some local servers give every call the same id, or none.
            if not call.tool_call_id or call.tool_call_id in taken:
                call.tool_call_id = f"call_{secrets.token_hex(8)}"
            taken.add(call.tool_call_id)
        self._calls.cut_off = None
        if response.finish_reason == "length":
            self._session.emit(Notice(text="The model's message reached its output limit and was cut off."))
            if response.parts and isinstance(last := response.parts[-1], ToolCallPart):
                self._calls.cut_off, response.finish_reason = last.tool_call_id, "tool_call"
        sent = len(self._conversation.exchanges)
        self._record(response)
        if self._client and len(self._conversation.exchanges) > sent:
            self._client.settle(sent)
        return response

    def bill(self, response: ModelResponse) -> None:
        charge = self._session.meter.charge(reported(response), self._parts(response), self._route.prices)
        response.usage.cost = Decimal(charge.cost or 0)  # Spares pydantic-ai working it out again.
        self._session.emit(Charge(usage=charge))

    def keep_text(self, response: ModelResponse) -> None:
        """Of an interrupted message, only the text can be sent back."""
        if texts := [TextPart(part.content) for part in response.parts if isinstance(part, TextPart)]:
            self._record(replace(response, parts=texts))

    def _record(self, response: ModelResponse) -> None:
        self._session.emit(
            Response(parts=self._parts(response), model=response.model_name, provider=response.provider_name)
        )

    def _parts(self, response: ModelResponse) -> list[Part]:
        parts = (stored_part(p, self._source(p) if isinstance(p, ToolCallPart) else "") for p in response.parts)
        return [part for part in parts if part]

    def _source(self, call: ToolCallPart) -> str:
        return self.prompt.source(call.tool_name, call.args_as_dict())

    def _record_refusals(self, request: ModelMessage) -> None:
        """What pydantic-ai answered by itself: a call to an unknown tool, bad arguments, an unusable reply."""
        unanswered = {call.id for call in self._conversation.unanswered()}
        for part in request.parts:
            if isinstance(part, ToolReturnPart) and part.tool_call_id in unanswered:
                text = part.model_response_str(wrap_if_error=False)[: self._session.reader.inline_chars]
                self._session.emit(ToolResult(id=part.tool_call_id, name=part.tool_name, text=text, outcome="failed"))
            elif isinstance(part, RetryFeedbackPart):
                self._session.note("prompt", part.model_response())

    def _check_limits(self) -> None:
        settings, spent = self._session.settings, self.totals.cost
        if settings.max_steps and self.count >= settings.max_steps:
            raise LimitReached("max_steps", f"Stopped at the limit of {settings.max_steps} steps (--max-steps).")
        if settings.max_cost and self.totals.usage().unmeasured_requests >= self.count > 0:
            raise LimitReached("max_cost", "Stopped: the provider reports no usage, so --max-cost can't be kept.")
        if settings.max_cost and (spent or 0) >= settings.max_cost:
            reason = f"Stopped after ${spent:.4f}, at the limit of ${settings.max_cost:g} (--max-cost)."
            raise LimitReached("max_cost", reason)
