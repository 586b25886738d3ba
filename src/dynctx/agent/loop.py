"""The agent's loop: prepare the context, ask the model, run its calls, and repeat.

The loop holds no messages. Whatever happens becomes an event, and each request is built from the events so far.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pydantic_ai.exceptions import AgentRunError, ContentFilterError, ModelAPIError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestParameters

from dynctx.agent.answer_format import AnswerFormat, json_in
from dynctx.agent.fixed_prompt import FixedPrompt
from dynctx.agent.hooks import HooksFactory, Rejected
from dynctx.agent.prepare import prepare_context
from dynctx.agent.requests import Requests
from dynctx.agent.run_log import RunLog
from dynctx.agent.subagent import subagent
from dynctx.agent.system_prompt import SYSTEM_PROMPT, tell_mode
from dynctx.agent.tool_calls import ToolExecutor
from dynctx.agent.user_input import UserInput
from dynctx.agent.window import WindowKeeper
from dynctx.context.decisions import SummaryReason
from dynctx.events import Event, Notice, Result
from dynctx.providers.errors import explain, is_overflow, refuses_reasoning
from dynctx.providers.registry import ModelConnection
from dynctx.session.session import Session
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.strategies.step import Ending, Step, SubagentTask

_MOST_STEPS_WITHOUT_A_VALID_CALL = 20
_MOST_REJECTIONS = 2
_SILENT_CUT_OFF = "The model reached its output limit before it said anything. Try a lower --effort."


class Loop:
    """Runs one session's turns, one at a time."""

    def __init__(
        self,
        session: Session,
        connection: ModelConnection,
        strategies: Sequence[Strategy],
        hooks_for: HooksFactory,
        task: SubagentTask | None = None,
    ) -> None:
        """With a `task`, it is a subagent's loop."""
        self.strategies = strategies
        self.steering: list[UserInput] = []
        """What the user has said during the run. It goes with the next request."""
        self.cut_off = False
        """Whether the model's last message ended at its output limit."""
        self._was_truncated = False
        """Whether the provider has just shown that it silently drops what doesn't fit."""
        self._session = session
        self._is_subagent = task is not None
        self._hooks_for = hooks_for
        self._hooks = hooks_for(
            session, strategies, task.system_prompt if task else SYSTEM_PROMPT, bool(task and task.read_only)
        )
        self._prompt = FixedPrompt(session, strategies)
        self._log = RunLog(session, self._prompt.source_of)
        self._executor = ToolExecutor(session, self._log)
        self.set_model(connection)

    def set_model(self, connection: ModelConnection) -> None:
        """Switch to another model. Call only while idle."""
        self.connection = connection
        self._requests = Requests(self._session, connection, self._log)
        self._window = WindowKeeper(self._session, connection)

    async def run(self, message: UserInput | None, focus: str = "") -> Result:
        """Work on a message until the model stops calling tools. With None, only summarise, with an eye to `focus`.

        A provider's failure ends in a `Result`. A cancel and a fault of ours do too, and are then raised.
        """
        self.cut_off = False
        seconds = self._session.settings.timeout
        self._log.begin(self.connection, is_subagent=self._is_subagent)
        try:
            async with asyncio.timeout(seconds) as deadline:
                ending = await self._turn(message, focus)
        except AgentRunError as error:
            ending = _failure(error)
        except (asyncio.CancelledError, KeyboardInterrupt):
            await self._end(Ending("interrupted", "Interrupted."))
            raise
        except Exception as error:
            if not deadline.expired():
                await self._end(Ending("error", f"{type(error).__name__}: {error}"))
                raise
            ending = Ending("timeout", f"Stopped at the limit of {seconds:g} s (--timeout).")
        return await self._end(ending)

    async def _turn(self, message: UserInput | None, focus: str) -> Ending:
        await self._session.command_hooks.begin_run(is_resumed=self._session.state.conversation.step > 0)
        for strategy in self.strategies:
            if isinstance(strategy, BuiltIn):
                strategy.before_turn()
        if message and message.complete:  # A slash command may run programs.
            await self._log.effects.before_unknown_changes()
        if message and (refusal := await message.send(self._session)):
            return Ending("error", refusal)
        await self._window.ask_server()
        # `around_run` calls `steps`, inside any hooks that a strategy has for the whole run.
        steps = partial(self._steps, message.answer_format) if message else partial(self._only_summarise, focus)
        return await self._hooks.around_run(message, self._requests, steps)

    async def _end(self, ending: Ending) -> Result:
        try:
            await self._log.effects.find_changes()
        finally:
            result = self._log.end(ending)
        return result

    async def _steps(self, answer_format: AnswerFormat | None) -> Ending:
        summary_reason: SummaryReason | None = None
        invalid_steps = 0
        rejections = 0
        while not (ending := self._log.limit_reached()):
            # 1. Prepare the context: add the news, and fold or summarise if that is due.
            parameters = await self._parameters()
            await self._add_user_input()
            if ending := await prepare_context(self._session, self.strategies, self._step(parameters, summary_reason)):
                break

            # 2. Ask the model. If the request is too long for it, summarise once and ask again.
            try:
                answer = await self._ask(parameters, answer_format)
            except AgentRunError as error:
                if self._drop_refused_reasoning(error):
                    continue
                has_summarised = summary_reason is not None
                if not is_overflow(error) or has_summarised or self._is_subagent:
                    raise
                self._window.learn_from_overflow(error)
                summary_reason = "overflow"
                continue
            summary_reason = "overflow" if self._was_truncated and not self._is_subagent else None

            # 3. Act on its message: a strategy has rejected it, or it has calls to run, or it is the answer.
            if isinstance(answer, Rejected):
                rejections += 1
                if rejections > _MOST_REJECTIONS:
                    return Ending("error", f"The model's answer was rejected {rejections} times. {answer.reason}")
                self._session.note("prompt", answer.reason)
            elif answer.tool_calls:
                any_ran = await self._executor.run_all(answer, self._hooks)
                invalid_steps = 0 if any_ran else invalid_steps + 1
                if invalid_steps > _MOST_STEPS_WITHOUT_A_VALID_CALL:
                    return Ending("error", f"The model made no valid call in {invalid_steps} steps.")
            elif self.cut_off and not (answer.text or "").strip():
                return Ending("error", _SILENT_CUT_OFF)
            elif not await self._session.command_hooks.keeps_going(answer.text or ""):
                return Ending(output=json.loads(json_in(answer.text or "")) if answer_format else None)
        return ending

    async def _only_summarise(self, focus: str) -> Ending:
        step = replace(self._step(await self._parameters(), "asked"), focus=focus)
        return await prepare_context(self._session, self.strategies, step) or Ending()

    async def _parameters(self) -> ModelRequestParameters:
        """Return the tools and the system prompt for the next request. A change to them is recorded as an event."""
        offer = await self._hooks.offer()
        self._prompt.update(offer, self.connection, run_begins=not self._log.steps)
        return self._prompt.parameters(offer)

    def _step(self, parameters: ModelRequestParameters, summary_reason: SummaryReason | None) -> Step:
        return Step(
            summary_reason,
            partial(self._requests.side_request, parameters),
            self._delegate,
            self.connection.cache_refresher,
        )

    async def _add_user_input(self) -> None:
        """Tell the model what the user has said since the last step, and of a change of mode."""
        if self._log.steps and not self._is_subagent:
            tell_mode(self._session)
            while self.steering:
                if refusal := await self.steering.pop(0).send(self._session):
                    self._session.emit(Notice(text=refusal))

    async def _ask(
        self, parameters: ModelRequestParameters, answer_format: AnswerFormat | None
    ) -> ModelResponse | Rejected:
        """Make one request, and record the model's message."""
        self._log.steps += 1
        try:
            response = await self._hooks.ask(parameters)
        except AgentRunError as error:
            if is_overflow(error) or refuses_reasoning(error):
                self._log.steps -= 1  # The request will be made again, so it is no step yet.
            raise
        if isinstance(response, Rejected):
            return response
        self.cut_off = response.finish_reason == "length"
        self._was_truncated = self._window.learn_from_count(response.usage.input_tokens)
        self._log.record(response)
        self._requests.keep_sent_json()
        if response.tool_calls:
            return response
        if answer_format and (fault := answer_format.fault_in(response.text or "")):
            return Rejected(fault)
        rejection = await self._hooks.review(response)
        return rejection or response

    def _drop_refused_reasoning(self, error: AgentRunError) -> bool:
        """Leave out the earlier reasoning if that is what the provider refused. Return whether there was any."""
        if not (refuses_reasoning(error) and self._session.state.conversation.has_reasoning):
            return False
        text = f"The model's earlier reasoning was refused, so it is left out. {explain(error)}"
        self._session.emit(Notice(text=text, drops_reasoning=True))
        return True

    async def _delegate(self, task: SubagentTask, follow: Callable[[Event], None]) -> Result:
        return await run_subagent(
            self._session, self.connection, self.strategies, self._hooks_for, self._log, task, follow
        )


async def run_subagent(
    session: Session,
    connection: ModelConnection,
    strategies: Sequence[Strategy],
    hooks_for: HooksFactory,
    log: RunLog,
    task: SubagentTask,
    follow: Callable[[Event], None],
) -> Result:
    """Work on a task in a loop of its own. `log` is that of the parent's run, whose limit on cost holds."""
    async with subagent(session, connection, strategies, task, log.totals, follow) as own:
        return await Loop(own.session, own.connection, own.strategies, hooks_for, task).run(UserInput(task.task))


def _failure(error: AgentRunError) -> Ending:
    if is_overflow(error):
        advice = "Even summarised it does not fit: use a larger model, or a new session."
        return Ending("error", f"{explain(error)} {advice}")
    refused = isinstance(error, ContentFilterError)
    return Ending("error", explain(error), provider_failed=isinstance(error, ModelAPIError), refused=refused)
