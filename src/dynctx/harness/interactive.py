"""A session with a person at it. The TUI and ACP share this; it is not part of the public surface."""

import io
import os
from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

from pydantic_ai.models import Model

from dynctx.agent.loop import Loop
from dynctx.agent.open_session import checked_connection
from dynctx.agent.user_input import UserInput, save_input
from dynctx.checkpoints.reversal import Reversal
from dynctx.config.settings import Mode
from dynctx.errors import DynctxError
from dynctx.events import Event, Notice, Result
from dynctx.harness import planning
from dynctx.harness.approvals import Approvals, Ask
from dynctx.harness.harness import UndoableHarness
from dynctx.harness.mentions import add_mentions
from dynctx.harness.undoing import Undo
from dynctx.providers.registry import settings_for
from dynctx.session.session import Session
from dynctx.skills.skill import Skill
from dynctx.store.journal import read_journal
from dynctx.strategies.skills import SkillUser


class Interactive(UndoableHarness):
    """Its front end follows `session.bus.subscribe`, which also has what happens between runs."""

    def __init__(self, root: Path, ask: Ask, model: str | Model | None = None, **options: Any) -> None:
        approvals = Approvals(ask)
        super().__init__(root, model, approve=lambda action: approvals.settle(self.session, action), **options)
        self._mode_after_plan: Mode | None = None

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self.session: Session = self._open.session
        self.loop: Loop = self._loop
        self._first_connection = self.loop.connection
        return self

    @property
    def planning(self) -> bool:
        return self._mode_after_plan is not None

    def past(self) -> list[Event]:
        """What a front end shows when the session opens. Of the notices, only those that still hold."""
        stored = [event for event in read_journal(self.session.project.folder.journal) if not isinstance(event, Notice)]
        events = [*stored, *self._open.notices]
        self._open.notices.clear()
        return events

    def skills(self) -> dict[str, Skill]:
        return next((each.skills for each in self.loop.strategies if isinstance(each, SkillUser)), {})

    def compose(self, text: str, pastes: Mapping[str, str]) -> UserInput:
        """A message with its `@` files, its pastes, and the skill that a leading `/name` asks for."""
        said = UserInput(text)
        add_mentions(self.session, said)
        for label, paste in pastes.items():
            said.add_note(save_input(self.session, io.BytesIO(paste.encode(errors="replace")), label))
        if text.startswith("/") and (name := text.split()[0][1:]) in (skills := self.skills()):
            copy = self.session.context.path / "skills" / name
            place = self.session.files.display_path(copy if copy.exists() else skills[name].file.parent)
            said.add_note(f"The user asks for the skill {name}. Its paths start at {place}/.\n\n{skills[name].body}")
        return said

    async def send(self, said: UserInput | None) -> Result:
        """One turn, or with None a summary. A provider's failure is in the result."""
        self._require_idle()
        if said and self.planning:
            said.notes.append(planning.asking_note())
        async with aclosing(self._events(said)) as events:
            async for event in events:
                last = event
        assert isinstance(last, Result)
        return last

    def steer(self, said: UserInput) -> bool:
        """Have it go with the run's next request. False if no run is going on. Any thread may call these three."""
        if running := self._running:
            self.loop.steering.append(said)
        return running

    def is_waiting(self, said: UserInput) -> bool:
        return said in self.loop.steering

    def withdraw(self, said: UserInput) -> bool:
        """False if it has been sent."""
        try:
            self.loop.steering.remove(said)
        except ValueError:
            return False
        return True

    def set_mode(self, mode: Mode) -> None:
        self.session.policy.mode, self._mode_after_plan = mode, None

    def begin_planning(self) -> None:
        self._mode_after_plan = self._mode_after_plan or self.session.policy.mode
        self.session.policy.mode = "read-only"

    def end_planning(self) -> None:
        self.set_mode(self._mode_after_plan or self.session.policy.mode)

    def approve_plan(self, plan: str) -> UserInput:
        """The message that starts the work."""
        self.set_mode("ask" if self._mode_after_plan in (None, "read-only") else self._mode_after_plan or "ask")
        return UserInput(planning.GO_AHEAD, [planning.approval_note(plan)])

    def set_model(self, name: str) -> None:
        self._require_idle()
        session = self.session
        connection = checked_connection(name, settings_for(name, session.settings, self._first_connection))
        if connection.client:
            self._stack.push_async_callback(connection.client.aclose)
        session.project.secrets.add_keys(os.environ, name)
        session.state.limits = connection.limits(session.settings)
        session.state.cache_seconds = connection.cache_seconds
        session.state.prices = connection.prices
        self.loop.set_model(connection)

    async def preview_undo(self, *, redo: bool) -> Undo:
        self._require_idle()
        if not (turn := self._turns.latest(redo=redo)):
            raise DynctxError(f"There is nothing to {'redo' if redo else 'undo'}.")
        if not turn.may_have_changed_files:
            return Undo(turn, Reversal(), redo)
        if not self.session.project.checkpoints:
            return Undo(turn, Reversal(saved=False), redo)
        return Undo(turn, await self.session.project.checkpoints.preview(turn.checkpoint, turn.ended), redo)

    async def undo(self, agreed: Undo) -> None:
        """Do what `preview_undo` showed, or raise with nothing changed."""
        self._require_idle()
        turn, checkpoints = agreed.turn, self.session.project.checkpoints
        checkpoint, rewound = self._turns.rewinding(turn, redo=agreed.redo)

        def record() -> None:
            self.session.emit(checkpoint)
            self.session.emit(rewound)

        if checkpoints and turn.may_have_changed_files and agreed.files.saved:
            await checkpoints.reverse(turn.checkpoint, turn.ended, agreed.files, checkpoint.number, record)
        else:
            record()

    async def diff(self) -> str:
        """How the files differ from what they were when the session began."""
        if not self.session.project.checkpoints:
            raise DynctxError("There is nothing to compare with: the setting checkpoints is false.")
        return await self.session.project.checkpoints.patch()

    def _marks_turns(self) -> bool:
        """Mark every turn, as the conversation can be undone even where the files are not saved."""
        return True
