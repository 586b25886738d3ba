"""A run: from the user's message to a `Result`, however it ends."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.exceptions import AgentRunError

from dynctx.agent.calls import Calls
from dynctx.agent.conversation import Conversation
from dynctx.agent.models import Route
from dynctx.agent.prompt import SYSTEM_PROMPT, surroundings
from dynctx.agent.steps import LimitReached, Steps
from dynctx.agent.streaming import WholeMessages, explain
from dynctx.events import Event, Response, Result, RunStarted, Status, Text, ToolStarted, UserMessage
from dynctx.ledger.meter import Meter
from dynctx.session import Session
from dynctx.strategies.base import Strategy
from dynctx.tools import core_tools
from dynctx.tools.guidance import Guidance

pydantic_ai.BANNER_ENABLED = False  # The banner checks for updates.

_WRONG_CALLS_IN_A_ROW = 20


class Runner:
    def __init__(self, session: Session, route: Route, strategies: Sequence[Strategy], arms: dict[str, bool]) -> None:
        self._session = session
        self._route = route
        self._strategies = strategies
        self._arms = arms
        self._guidance = Guidance(session)
        self._conversation = Conversation()
        self._meter = Meter()
        self._calls = Calls(session, self._conversation)
        self._steps = Steps(session, route, strategies, arms, self._conversation, self._meter, self._calls)
        self._text = ""
        self._shell_was_lost = False
        for strategy in strategies:
            strategy.id, strategy.session = strategy.name, session
        session.subscribe(self._observe)

    def replay(self, events: Iterable[Event]) -> None:
        """Take up a stored session where it stopped."""
        for event in events:
            self._observe(event)
            self._shell_was_lost |= isinstance(event, ToolStarted) and event.name == "shell"

    async def run(self, prompt: str, notes: Sequence[str] = ()) -> Result:
        """A provider's failure ends in a `Result`. A cancel and a fault of ours do too, and are then raised."""
        self._begin(prompt, notes)
        try:
            # Some capabilities read the history before `Steps` puts ours in its place.
            history = self._conversation.messages() if any(s.companions() for s in self._strategies) else None
            await self._agent().run(prompt, message_history=history, usage_limits=UsageLimits(request_limit=None))
        except LimitReached as limit:
            return self._end(limit.status, str(limit))
        except AgentRunError as error:
            return self._end("error", explain(error))
        except (asyncio.CancelledError, KeyboardInterrupt):
            self._end("interrupted", "Interrupted.", cause="the user stopped the run")
            raise
        except Exception as error:
            self._end("error", f"{type(error).__name__}: {error}")
            raise
        return self._end("done", None)

    def _agent(self) -> Agent[Any, Any]:
        hooked = [strategy for strategy in self._strategies if strategy.needs_hooks()]
        companions = [companion for strategy in self._strategies for companion in strategy.companions()]
        return Agent(
            WholeMessages(self._route.model, self._session, self._steps.bill, self._steps.keep_text),
            name="dynctx",
            output_type=[str, None],
            instructions=SYSTEM_PROMPT,
            tools=core_tools(self._session, self._guidance),
            capabilities=[self._steps, self._calls, *hooked, *companions],
            model_settings=self._route.settings,
            retries={"tools": _WRONG_CALLS_IN_A_ROW, "output": 2},
        )

    def _observe(self, event: Event) -> None:
        self._session.observe(event)
        self._conversation.observe(event)
        self._meter.observe(event)
        self._steps.totals.observe(event)
        for strategy in self._strategies:
            strategy.observe(event)
        if isinstance(event, Response):
            self._text = "\n\n".join(part.text for part in event.parts if isinstance(part, Text)) or self._text

    def _begin(self, prompt: str, notes: Sequence[str]) -> None:
        session = self._session
        self._steps.begin_run()
        self._text = ""
        route, mode = self._route, session.policy.mode
        session.emit(
            RunStarted(session=session.id, model=route.name, base_url=route.base_url, mode=mode, strategies=self._arms)
        )
        self._calls.answer_unanswered("dynctx was killed")
        session.note("prompt", surroundings(session), topic="surroundings")
        if self._shell_was_lost:
            self._shell_was_lost = False
            session.note("shell", "The shell is new: it is in the project folder, with no variables or jobs of yours.")
        self._guidance.begin_run()
        for note in notes:
            session.note("user", note)
        session.emit(UserMessage(text=prompt))

    def _end(self, status: Status, reason: str | None, cause: str = "the run failed") -> Result:
        self._calls.answer_unanswered(cause)
        result = Result(
            session=self._session.id,
            text=self._text,
            status=status,
            reason=reason,
            steps=self._steps.count,
            usage=self._steps.totals.usage(),
        )
        self._session.emit(result)
        return self._session.secrets.cleaned(result)
