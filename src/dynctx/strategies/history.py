"""`history`: the conversation is a file, so a summary of it loses nothing."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dynctx.context import compaction
from dynctx.context.decisions import decide_summary
from dynctx.context.summary import SummaryPlan, fallback_summary, still_too_large, summary_question
from dynctx.errors import DynctxError
from dynctx.events import Call, Event, Notice, Response, ToolResult, UserMessage
from dynctx.session.session import Session
from dynctx.store.sessions import list_sessions
from dynctx.store.transcript import Transcript
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.strategies.step import Ending, Step
from dynctx.tools.registry import TOOLS

EARLIER = "Past sessions are in $CTX/history/earlier/."

_MOST_EARLIER = 50


class Summaries(BuiltIn):
    """Summarises the conversation with no transcript behind it, as the control for `History`.

    `context/decisions.py` decides when.
    """

    name = compaction.HISTORY
    has_transcript = False

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return self.has_transcript and super().claims(tool, arguments)

    async def before_request(self, step: Step) -> Ending | None:
        session = self.session
        if not (plan := decide_summary(session.state, step.summary_reason)):
            if step.summary_reason:
                session.emit(Notice(text="There is nothing to summarise."))
            return None
        hooks = session.command_hooks
        trigger = "manual" if step.summary_reason == "asked" else "auto"
        await hooks.run("PreCompact", {"trigger": trigger, "custom_instructions": step.focus}, [trigger])
        summary = await self._summary(plan, step)
        compaction.summarise(
            session.state, plan, summary, lasting_facts(session), session.emit, has_transcript=self.has_transcript
        )
        await hooks.run("PostCompact", {"trigger": trigger, "compact_summary": summary}, [trigger])
        await hooks.session_starts("compact")
        problem = still_too_large(session.state)
        return Ending("error", problem) if problem else None

    async def _summary(self, plan: SummaryPlan, step: Step) -> str:
        """Ask the model for a summary, and fall back on a mechanical one if that fails."""
        state = self.session.state
        if not plan.has_steps:
            return state.remembered.summary
        question = summary_question(state.limits.window, step.focus)
        try:
            return await step.side_request(self.name, question, whole=plan.question_fits)
        except DynctxError as error:
            self.session.emit(Notice(text=f"The summary failed, so a mechanical one is used. {error}"))
            return fallback_summary(state, plan.last_step)


def lasting_facts(session: Session) -> dict[str, list[str]]:
    """Return the facts that are listed after a summary, by heading."""
    pinned = session.state.pinned
    folder = session.project.shell.folder
    return {
        "Files changed": [session.files.display_path(Path(path)) for path in pinned.changed],
        "Skills in use, to read again as needed": list(pinned.skills),
        "Jobs running": [job.name for job in session.jobs.all if job.running],
        "The shell is in": [] if folder == session.root else [session.files.display_path(folder)],
    }


class History(Summaries):
    """Writes the whole conversation to `$CTX/history/chat.md`."""

    has_transcript = True

    def __init__(self) -> None:
        self._transcript = Transcript()
        self._look_backs: set[str] = set()
        self._has_earlier = False

    def control(self) -> Strategy:
        return Summaries()

    def before_turn(self) -> None:
        if self._has_earlier:
            self.session.note(self.name, EARLIER, topic="earlier sessions")

    @cached_property
    def _file(self) -> Path:
        """The transcript. It is emptied first, as a resumed session writes it again from the journal."""
        file = self.session.context.folder(self.name) / "chat.md"
        file.write_bytes(b"")
        return file

    def observe(self, event: Event) -> None:
        # Looks into the transcript stay out of it, or each search would find itself and every earlier one.
        if isinstance(event, Response):
            calls = (part for part in event.parts if isinstance(part, Call))
            self._look_backs = {call.id for call in calls if call.source == self.name and _is_read_only(call)}
        elif isinstance(event, ToolResult) and event.id in self._look_backs:
            return
        if text := self._transcript.render(event, without=self._look_backs):
            if isinstance(event, ToolResult | UserMessage):
                for image in event.images:
                    text += f"Image: {self.session.context.keep_image(self.name, image)}\n\n"
            with self._file.open("a", encoding="utf-8") as file:
                file.write(text)

    async def start(self) -> None:
        """Link the transcripts of the project's earlier sessions into `$CTX/history/earlier`."""
        session = self.session
        if session.settings.isolated:
            return
        others = [other for other in list_sessions(session.root) if other.id != session.id]
        for other in others[:_MOST_EARLIER]:
            with suppress(OSError):  # It has no transcript, or is linked already.
                link = session.context.folder(f"{self.name}/earlier") / f"{other.id}.md"
                os.link(other.context / self.name / "chat.md", link)
                self._has_earlier = True


def _is_read_only(call: Call) -> bool:
    return call.name in TOOLS and TOOLS[call.name].read_only
