"""`history`: the conversation is a file, so a summary of it loses nothing."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dynctx.context.conversation import as_note
from dynctx.context.fold import KEPT_STEPS
from dynctx.context.pinned import PinnedContext, fallback_summary, last_results, listed
from dynctx.errors import DynctxError
from dynctx.events import Call, Event, KeptOut, Notice, Response, Section, Summarised, ToolResult, UserMessage
from dynctx.events.undo import UndoSnapshots
from dynctx.ledger.estimate import estimate_tokens
from dynctx.session.session import WindowTooSmall
from dynctx.store.sessions import list_sessions
from dynctx.store.transcript import Transcript
from dynctx.strategies.base import Strategy

INSTRUCTIONS = "$CTX/history/chat.md is this conversation in full; earlier/ beside it has past sessions."
ASK = """\
Stop work: the conversation so far is about to be replaced by your summary of it. Call no tool. In at most {words} \
words, write what you need in order to go on: what is done, what you found (exact paths, names, commands and errors), \
what you decided and why, what failed, and your next step. The user's messages and the project's instructions are \
kept, so don't repeat them."""

_FULL = 0.75
_TAIL_SHARE = 0.15
_SUMMARY_SHARE = 0.1
_REQUESTS_SHARE = 0.25
_LARGEST_AFTER = 0.85
_LONGEST_SUMMARY = 4000
_MOST_EARLIER = 50


class Summaries(Strategy):
    """The control: the same summary, with no transcript behind it."""

    name = "history"
    where_the_rest_is = ""

    def __init__(self) -> None:
        self._summary = ""
        self._floor = 0
        self._snapshots: UndoSnapshots[tuple[str, int]] = UndoSnapshots()

    @cached_property
    def _keepsakes(self) -> PinnedContext:
        return PinnedContext(self.session.conversation)

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return bool(self.where_the_rest_is) and super().claims(tool, arguments)

    def observe(self, event: Event) -> None:
        self._keepsakes.observe(event)
        if isinstance(event, Summarised):
            self._summary = event.summary
        elif state := self._snapshots.snapshot_or_restore(event, lambda: (self._summary, self._floor)):
            self._summary, self._floor = state

    async def before_step(self) -> None:
        session = self.session
        window, size = session.reader.window, session.meter.window.size()
        # Where little could be freed last time, wait until there is something to gain.
        if not session.compaction_wanted and size < max(_FULL * window, self._floor + window // 10):
            return
        if len(session.conversation.exchanges) > 1:
            await self._summarise(window, size)
        elif session.compaction_wanted == "asked":
            session.emit(Notice(text="There is nothing to summarise."))
        elif session.compaction_wanted or size > _LARGEST_AFTER * window:
            self._replace(self._summary, session.conversation.step, size)  # Only earlier messages can go.

    async def _summarise(self, window: int, size: int) -> None:
        session = self.session
        last_step = self._last_step_to_drop(window)
        budget = min(_LONGEST_SUMMARY, int(window * _SUMMARY_SHARE))
        ask = as_note(ASK.format(words=budget // 2))
        try:
            # If the newest results don't fit, it is asked about the last request that did.
            summary = await session.ask_aside(self.name, ask, whole=size + budget + 200 < window)
        except DynctxError as error:
            session.emit(Notice(text=f"The summary failed, so a mechanical one is used. {error}"))
            summary = fallback_summary(session.conversation, last_step, self._summary, budget)
        self._replace(summary, last_step, size)

    def _replace(self, summary: str, last_step: int, size: int) -> None:
        session, window = self.session, self.session.reader.window
        shown, most = summary, 2 * min(_LONGEST_SUMMARY, int(window * _SUMMARY_SHARE))
        if (tokens := estimate_tokens(summary)) > most:
            half = len(summary) * most // tokens // 2
            shown = f"{summary[:half]} [… the summary's middle is cut …] {summary[-half:]}"
        sections = self._sections(shown, last_step, window)
        session.emit(Summarised(summary=summary, last_step=last_step, sections=sections))
        left = session.meter.window.size()
        if self.where_the_rest_is:
            session.emit(KeptOut(source=self.name, tokens=max(0, size - left)))
        if left > _LARGEST_AFTER * window:
            raise self._too_small(left)
        self._floor = left

    def _last_step_to_drop(self, window: int) -> int:
        """The latest steps stay, as many as fit their share of what the lasting parts leave."""
        conversation, pieces = self.session.conversation, self.session.meter.window.pieces
        lasting = sum(piece.size for piece in pieces if piece.step < 0 or piece.source in ("user", "instructions"))
        room = min(window * _TAIL_SHARE, window * (_FULL - _SUMMARY_SHARE) - lasting)
        last_step = conversation.step
        while last_step > max(conversation.step - KEPT_STEPS, conversation.exchanges[1].step):
            room -= sum(piece.size for piece in pieces if piece.step == last_step and piece.source != "thinking")
            if room < 0:
                break
            last_step -= 1
        return last_step

    def _sections(self, summary: str, last_step: int, window: int) -> list[Section]:
        session, keepsakes = self.session, self._keepsakes
        requests, left_out = keepsakes.requests(last_step, int(window * _REQUESTS_SHARE))
        facts = {
            "Files changed": [session.name(Path(path)) for path in keepsakes.changed],
            "Skills in use, to read again as needed": list(keepsakes.skills),
            "Jobs running": [job.name for job in session.jobs.all if job.running],
            "The shell is in": [session.name(session.shell.folder)] * (session.shell.folder != session.root),
        }
        gap = f", but for {left_out} that did not fit" * bool(left_out)
        lines = [
            f"Above are the user's messages so far, word for word{gap}. Steps 1-{last_step} are summarised here:",
            summary,
            *(
                last_results(session.conversation, int(window * _TAIL_SHARE))
                if last_step == session.conversation.step
                else ()
            ),
            *(f"{label}: {listed(items)}" for label, items in facts.items() if items),
            f"{self.where_the_rest_is} Go on from where you were.".strip(),
        ]
        closing = Section(source=self.name, text=as_note("\n\n".join(lines)))
        return [*keepsakes.instructions(last_step), *requests, closing]

    def _too_small(self, size: int) -> WindowTooSmall:
        return WindowTooSmall(
            f"A window of {self.session.reader.window:,} tokens is too small: the prompt, the instructions and your "
            f"messages, which can't be summarised, take about {size:,}. Use a larger model, or send a shorter message."
        )


class History(Summaries):
    where_the_rest_is = "Every step is in $CTX/history/chat.md: grep it for any detail that you lack."

    def __init__(self) -> None:
        super().__init__()
        self._transcript = Transcript()
        self._look_backs: set[str] = set()

    def control(self) -> Strategy:
        return Summaries()

    def get_instructions(self) -> str:
        return INSTRUCTIONS

    @cached_property
    def _file(self) -> Path:
        """Emptied first: a resumed session writes it again from the journal."""
        (file := self.session.context.folder(self.name) / "chat.md").write_bytes(b"")
        return file

    def observe(self, event: Event) -> None:
        super().observe(event)
        # Looks into the transcript stay out of it, or each search would find itself and every earlier one.
        if isinstance(event, Response):
            calls = (part for part in event.parts if isinstance(part, Call))
            self._look_backs = {c.id for c in calls if c.source == self.name and c.name in ("read", "grep")}
        elif isinstance(event, ToolResult) and event.id in self._look_backs:
            return
        if text := self._transcript.render(event, without=self._look_backs):
            for image in event.images if isinstance(event, ToolResult | UserMessage) else ():
                text += f"Image: {self.session.context.keep_image(self.name, image)}\n\n"
            with self._file.open("a", encoding="utf-8") as file:
                file.write(text)

    async def start(self) -> None:
        session = self.session
        others = [] if session.settings.isolated else [s for s in list_sessions(session.root) if s.id != session.id]
        for other in others[:_MOST_EARLIER]:
            with suppress(OSError):  # It has no transcript, or is linked already.
                link = session.context.folder(f"{self.name}/earlier") / f"{other.id}.md"
                os.link(other.context / self.name / "chat.md", link)
