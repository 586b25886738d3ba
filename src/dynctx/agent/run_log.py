"""Turning a run into events: its start, each message and bill, and its end."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from dynctx.agent.run_effects import RunEffects
from dynctx.agent.system_prompt import surroundings, tell_mode
from dynctx.context.misses import unexpected_miss
from dynctx.events import Charge, Event, Notice, Part, Response, Result, RunStarted, Text, ToolResult
from dynctx.ledger.totals import Totals
from dynctx.providers.messages import reported_usage, stored_part
from dynctx.providers.registry import ModelConnection
from dynctx.session.session import Session
from dynctx.strategies.step import Ending

_CAUSES = {"done": "the run ended", "interrupted": "the user stopped the run"}


class RunLog:
    """Records a session's runs, and keeps count of the current one."""

    def __init__(self, session: Session, source_of: Callable[[str, dict[str, Any]], str]) -> None:
        """`source_of` says, from a tool's name and arguments, who is charged for a call."""
        self.steps = 0
        self.totals = Totals()
        self.effects = RunEffects(session)
        self._session = session
        self._source_of = source_of
        self._last_text = ""
        session.bus.subscribe(self._observe)

    def begin(self, connection: ModelConnection, *, is_subagent: bool = False) -> None:
        session = self._session
        self.effects = RunEffects(session)
        self.steps = 0
        self.totals = Totals()
        self._last_text = ""
        session.emit(
            RunStarted(
                session=session.id,
                model=connection.name,
                base_url=connection.base_url,
                mode=session.policy.mode,
                strategies=session.arms,
            )
        )
        self._answer_unanswered("dynctx was killed")
        session.note("prompt", surroundings(session), topic="surroundings")
        if not is_subagent:
            tell_mode(session)
        if session.project.shell.replaces_another and not is_subagent:
            session.project.shell.replaces_another = False
            session.note("shell", "The shell is new: it is in the project folder, with no variables or jobs of yours.")
        if not is_subagent:
            session.checklist.restore()
        session.agents_md.begin_run()

    def bill(self, response: ModelResponse) -> None:
        """Charge for one attempt at a step, whether or not its message arrived whole."""
        state = self._session.state
        usage = state.meter.charge(reported_usage(response), self._parts(response), state.prices)
        miss = unexpected_miss(state, usage, datetime.now(UTC))
        self._session.emit(Charge(usage=usage))
        if miss:
            self._session.emit(Notice(text=miss))

    def record(self, response: ModelResponse) -> None:
        """Store a whole message. Its calls are given new ids where they need them."""
        taken: set[str] = set()
        for call in response.tool_calls:  # Some local servers give every call the same id, or none.
            if not call.tool_call_id or call.tool_call_id in taken:
                call.tool_call_id = f"call_{secrets.token_hex(8)}"
            taken.add(call.tool_call_id)
        if response.finish_reason == "length":
            self._session.emit(Notice(text="The model's message reached its output limit and was cut off."))
        parts = self._parts(response)
        self._session.emit(Response(parts=parts, model=response.model_name, provider=response.provider_name))

    def record_interrupted(self, response: ModelResponse) -> None:
        """Store the text of a message that the user interrupted. Nothing else of it can be sent back."""
        if texts := [TextPart(part.content) for part in response.parts if isinstance(part, TextPart)]:
            self.record(replace(response, parts=texts, finish_reason=None))

    def limit_reached(self) -> Ending | None:
        """Return how the run ends if it may make no further request."""
        settings = self._session.settings
        if reason := self._session.command_hooks.stop_reason:
            return Ending("error", f"A hook stopped the run: {reason}")
        if settings.max_steps and self.steps >= settings.max_steps:
            return Ending("max_steps", f"Stopped at the limit of {settings.max_steps} steps (--max-steps).")
        if not settings.max_cost:
            return None
        if self.totals.usage().unmeasured_requests >= self.steps > 0:
            return Ending("max_cost", "Stopped: the provider reports no usage, so --max-cost can't be kept.")
        if (spent := self.totals.cost or 0) >= settings.max_cost:
            return Ending(
                "max_cost", f"Stopped after ${spent:.4f}, at the limit of ${settings.max_cost:g} (--max-cost)."
            )
        return None

    def end(self, ending: Ending) -> Result:
        self._answer_unanswered(_CAUSES.get(ending.status, "the run failed"))
        result = Result(
            session=self._session.id,
            text=self._last_text,
            status=ending.status,
            reason=ending.reason,
            provider_failed=ending.provider_failed,
            refused=ending.refused,
            steps=self.steps,
            usage=self.totals.usage(),
            output=ending.output,
            denied=self.effects.denied,
            changed=self.effects.changed,
        )
        self._session.emit(result)
        return self._session.project.secrets.cleaned(result)

    def _observe(self, event: Event) -> None:
        self.totals.observe(event)
        self.effects.observe(event)
        if isinstance(event, Response) and (texts := [part.text for part in event.parts if isinstance(part, Text)]):
            self._last_text = "\n\n".join(texts)

    def _parts(self, response: ModelResponse) -> list[Part]:
        parts = []
        for part in response.parts:
            source = self._source_of(part.tool_name, part.args_as_dict()) if isinstance(part, ToolCallPart) else ""
            if stored := stored_part(part, source):
                parts.append(stored)
        return parts

    def _answer_unanswered(self, cause: str) -> None:
        """Give a result to each call that a cancel or a crash left without one, with what it had printed."""
        session = self._session
        conversation = session.state.conversation
        for call in conversation.unanswered():
            text = f"Not run: {cause}."
            if call.id in conversation.started:
                text = f"Interrupted: {cause}. It may have done part of its work."
                if call.id in session.permissions.waiting:
                    session.permissions.waiting.remove(call.id)
                    text = f"Not approved: {cause} while it waited for approval."
                number = conversation.started[call.id]
                if number and (output := session.outputs.path(number)).exists():
                    place = session.files.display_path(output)
                    text += f" Its output so far ({output.stat().st_size:,} bytes) is in {place}"
            session.emit(ToolResult(id=call.id, name=call.name, text=text, outcome="interrupted"))
