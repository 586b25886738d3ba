"""A run: from the user's message to a `Result`, however it ends."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import AgentRunError, ModelAPIError, OutputTokenLimitExceeded

from dynctx.agent.steps import LimitReached, Steps
from dynctx.agent.subagent import subagent
from dynctx.agent.system_prompt import SYSTEM_PROMPT, marked, surroundings, tell_limits
from dynctx.agent.tool_calls import Calls
from dynctx.agent.user_input import UserInput
from dynctx.events import Event, Notice, Response, Result, RunStarted, Status, Text, ToolStarted
from dynctx.integrations.pydantic_ai.tracing import tracing
from dynctx.providers.errors import has_too_many_tokens, is_overflow, stated_window
from dynctx.providers.messages import messages_of
from dynctx.providers.registry import ModelConnection
from dynctx.providers.retry import RetryingModel, explain
from dynctx.session.agents_md import AgentsMdLoader
from dynctx.session.session import Reader, Session, SubagentTask, WindowTooSmall
from dynctx.strategies.base import Strategy
from dynctx.tools import core_tools

pydantic_ai.BANNER_ENABLED = False  # The banner checks for updates.

_WRONG_CALLS_IN_A_ROW = 20


class Runner:
    steps_class, calls_class = Steps, Calls

    def __init__(
        self,
        session: Session,
        route: ModelConnection,
        strategies: Sequence[Strategy],
        arms: dict[str, bool],
        brief: SubagentTask | None = None,
    ) -> None:
        """With a `brief` it is a subagent."""
        self._brief = brief
        self._session = session
        self.steering: list[UserInput] = []
        """What the user has said during the run. It goes with the next request."""
        self.cut_off = False
        """Whether the last run ended at the model's output limit."""
        self.strategies = strategies
        self._arms = arms
        self._guidance = AgentsMdLoader(session)
        self._calls = self.calls_class(session)
        self._text = ""
        self._shell_was_lost = False
        for strategy in strategies:
            strategy.id, strategy.session = strategy.name, session
        self.use(route)
        session.delegate = self._delegate
        session.subscribe(self._observe)

    def use(self, route: ModelConnection) -> None:
        """Between runs."""
        session, self.route = self._session, route
        steering = None if self._brief else self.steering
        self._steps = self.steps_class(session, route, self.strategies, self._arms, self._calls, steering)
        if retention := route.model.resolve_cache_retention(route.settings):
            session.cache_seconds = retention.total_seconds()

    def replay(self, events: Iterable[Event]) -> None:
        """Take up a stored session where it stopped."""
        same_model, window = False, None
        for event in events:
            self._observe(event)
            self._shell_was_lost |= isinstance(event, ToolStarted) and event.name == "shell"
            if isinstance(event, RunStarted):
                same_model = (event.model, event.base_url) == (self.route.name, self.route.base_url)
            elif isinstance(event, Notice) and same_model:
                window = event.window or window
        if window and not self._session.settings.context_window:
            self._narrow(window)

    async def run(self, said: UserInput | None) -> Result:
        """A provider's failure ends in a `Result`. A cancel and a fault of ours do too, and are then raised.

        With nothing `said`, the conversation is only summarised.
        """
        self._begin(said)
        try:
            await self._work()
        except LimitReached as limit:
            return self._end(limit.status, str(limit) or None)
        except WindowTooSmall as error:
            return self._end("error", str(error))
        except AgentRunError as error:
            self.cut_off = isinstance(error, OutputTokenLimitExceeded)
            advice = " Even summarised it does not fit: use a larger model, or a new session." * is_overflow(error)
            theirs = isinstance(error, ModelAPIError) and not is_overflow(error)
            return self._end("error", explain(error) + advice, provider_failed=theirs)
        except (asyncio.CancelledError, KeyboardInterrupt):
            self._end("interrupted", "Interrupted.", cause="the user stopped the run")
            raise
        except Exception as error:
            self._end("error", f"{type(error).__name__}: {error}")
            raise
        return self._end("done", None)

    async def _work(self) -> None:
        """Run the loop, and again after a summary each time that the provider finds a new step too long."""
        session, refused_at = self._session, None
        while True:
            # Some capabilities read the history before `Steps` puts ours in its place.
            looked_at = any(strategy.companions() for strategy in self.strategies)
            history = messages_of(session.conversation.exchanges) if looked_at else None
            try:
                unlimited = UsageLimits(request_limit=None)
                outcome = await self._agent().run("-", message_history=history, usage_limits=unlimited)
                self.cut_off = outcome.response.finish_reason == "length"
                return
            except AgentRunError as error:
                if not is_overflow(error) or self._brief or refused_at == session.conversation.step:
                    raise
                refused_at, session.compaction_wanted = session.conversation.step, "overflow"
                self._steps.count -= 1
                if has_too_many_tokens(error):
                    self._narrow(stated_window(error) or session.meter.window.size())
                    window = session.reader.window
                    text = f"The prompt was too long. Taking the window to be {window:,} tokens."
                    session.emit(Notice(text=text, window=window))
                else:
                    session.emit(Notice(text=f"The request was too large, so it is summarised. {explain(error)}"))

    def _narrow(self, window: int) -> None:
        session, reader = self._session, self._session.reader
        session.reader = Reader.sized(
            min(window, reader.window), session.settings.inline_chars, takes_images=reader.takes_images
        )

    def _equipment(self) -> tuple[list[Tool[Any]], list[AbstractCapability[Any]]]:
        session = self._session
        hooked = [strategy for strategy in self.strategies if strategy.needs_hooks()]
        companions = [companion for strategy in self.strategies for companion in strategy.companions()]
        own = [(tool, strategy.name) for strategy in self.strategies for tool in strategy.tools()]
        self._steps.prompt.brought_by = {tool.name: name for tool, name in own}
        tools = [*core_tools(session, self._guidance, read_only=bool(self._brief)), *(tool for tool, _ in own)]
        return tools, [self._steps, self._calls, *hooked, *companions, *tracing(session.settings)]

    def _agent(self) -> Agent[Any, Any]:
        tools, capabilities = self._equipment()
        return Agent(
            RetryingModel(self.route.model, self._session, self._steps.bill, self._steps.keep_text),
            name="dynctx",
            output_type=[str, None],
            instructions=marked(self._brief.system_prompt if self._brief else SYSTEM_PROMPT, self._session.settings),
            tools=tools,
            capabilities=capabilities,
            model_settings=self.route.settings,
            retries={"tools": _WRONG_CALLS_IN_A_ROW, "output": 2},
        )

    async def _delegate(self, brief: SubagentTask) -> Result:
        async with subagent(self._session, self.route, self.strategies, brief, self._steps.totals) as parts:
            return await Runner(*parts, {}, brief).run(UserInput(brief.task))

    def _observe(self, event: Event) -> None:
        self._session.observe(event)
        self._steps.totals.observe(event)
        for strategy in self.strategies:
            strategy.observe(event)
        if isinstance(event, Response):
            self._text = "\n\n".join(part.text for part in event.parts if isinstance(part, Text)) or self._text

    def _begin(self, said: UserInput | None) -> None:
        session = self._session
        self._steps.begin_run()
        self._text, self.cut_off = "", False
        route, mode = self.route, session.policy.mode
        session.emit(
            RunStarted(session=session.id, model=route.name, base_url=route.base_url, mode=mode, strategies=self._arms)
        )
        self._calls.answer_unanswered("dynctx was killed")
        session.note("prompt", surroundings(session), topic="surroundings")
        if not self._brief:
            tell_limits(session)
        if self._shell_was_lost:
            self._shell_was_lost = False
            session.note("shell", "The shell is new: it is in the project folder, with no variables or jobs of yours.")
        self._guidance.begin_run()
        self._steps.only_compact = said is None
        if said is None:
            session.compaction_wanted = "asked"
        else:
            said.tell(session)

    def _end(
        self, status: Status, reason: str | None, cause: str = "the run failed", *, provider_failed: bool = False
    ) -> Result:
        self._calls.answer_unanswered(cause)
        result = Result(
            session=self._session.id,
            text=self._text,
            status=status,
            reason=reason,
            provider_failed=provider_failed,
            steps=self._steps.count,
            usage=self._steps.totals.usage(),
        )
        self._session.emit(result)
        return self._session.secrets.cleaned(result)
