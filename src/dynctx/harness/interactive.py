"""Drives a session that has a person at it. The TUI and ACP share this; it is not part of the public surface."""

import os
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

from pydantic_ai.models import Model

from dynctx.agent.loop import Loop
from dynctx.agent.open_session import checked_connection
from dynctx.agent.user_input import UserInput
from dynctx.checkpoints.reversal import Reversal
from dynctx.config.settings import Effort, Mode
from dynctx.context.undo import Turn
from dynctx.errors import DynctxError
from dynctx.events import Event, Notice, Result
from dynctx.harness import planning
from dynctx.harness.approvals import Approvals, Ask
from dynctx.harness.harness import UndoableHarness
from dynctx.harness.undoing import Undo
from dynctx.providers.registry import settings_for
from dynctx.session.session import Session
from dynctx.store.journal import read_journal
from dynctx.strategies.warm import Warm
from dynctx.text import first_few

_MOST_NAMED = 30


class Interactive(UndoableHarness):
    """Adds what a front end needs to the harness: approvals, steering, planning, model changes and undo.

    The front end follows events with `session.bus.subscribe`, which also delivers those that happen between runs.
    """

    def __init__(self, root: Path, ask: Ask, model: str | Model | None = None, **options: Any) -> None:
        approvals = Approvals(ask)
        super().__init__(root, model, approve=lambda action: approvals.settle(self.session, action), **options)
        self._mode_after_plan: Mode | None = None
        self._effort: Effort | None = None

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self.session: Session = self._open.session
        self.loop: Loop = self._loop
        self._first_connection = self.loop.connection
        self.warm = next((each for each in self.loop.strategies if isinstance(each, Warm)), None)
        if self.warm:
            self.warm.waits_for_the_user = True
        return self

    @property
    def planning(self) -> bool:
        """Whether the session is in plan mode."""
        return self._mode_after_plan is not None

    def past(self) -> list[Event]:
        """Return the events to show when the session opens. Of the notices, only those that still hold are included."""
        stored = [event for event in read_journal(self.session.project.folder.journal) if not isinstance(event, Notice)]
        events = [*stored, *self._open.notices]
        self._open.notices.clear()
        return events

    def compose(self, text: str, pastes: Mapping[str, str], built_in: Sequence[str] = ("compact",)) -> UserInput:
        """Build a message with its `@` files, its pastes, and the command or skill that a leading `/name` asks for."""
        return self.composer.compose(text, pastes, built_in)

    async def send(self, user_input: UserInput | None, focus: str = "") -> Result:
        """Run one turn, or with None a summary. A provider's failure is reported in the result, and not raised."""
        self._require_idle()
        if user_input and self.planning:
            user_input.notes.append(planning.asking_note())
        async with aclosing(self._events(user_input, focus)) as events:
            async for event in events:
                last = event
        assert isinstance(last, Result)
        return last

    def steer(self, user_input: UserInput) -> bool:
        """Queue a message for the run's next request. Return False if no run is going on.

        Any thread may call `steer`, `is_waiting` and `withdraw`.
        """
        if not self._running:
            return False
        self.loop.steering.append(user_input)
        return True

    def is_waiting(self, user_input: UserInput) -> bool:
        """Return whether a message that was given to `steer` has yet to be sent."""
        return user_input in self.loop.steering

    def withdraw(self, user_input: UserInput) -> bool:
        """Take back a message that was given to `steer`. Return False if it has already been sent."""
        try:
            self.loop.steering.remove(user_input)
        except ValueError:
            return False
        return True

    def set_mode(self, mode: Mode) -> None:
        """Switch to another permission mode, which also ends planning."""
        self.session.policy.mode = mode
        self._mode_after_plan = None

    def begin_planning(self) -> None:
        """Make the session read-only, and remember the mode to go back to."""
        self._mode_after_plan = self._mode_after_plan or self.session.policy.mode
        self.session.policy.mode = "read-only"

    def end_planning(self) -> None:
        """Go back to the mode from before planning, without approving a plan."""
        self.set_mode(self._mode_after_plan or self.session.policy.mode)

    def approve_plan(self, plan: str, mode: Mode | None = None) -> UserInput:
        """Leave planning for a mode that can change files, and return the message that starts the work.

        The plan's steps become the model's checklist.
        """
        mode = mode or self._mode_after_plan
        if mode is None or mode == "read-only":
            mode = "ask"
        self.set_mode(mode)
        message = UserInput(planning.GO_AHEAD, [planning.approval_note(plan)])

        async def set_checklist() -> None:
            self.session.checklist.set(planning.checklist_of(plan))

        message.complete = set_checklist  # Inside the turn, so that an undo takes the list back too.
        return message

    def set_model(self, name: str) -> None:
        """Switch to another model. Call only while idle."""
        self._require_idle()
        session = self.session
        settings = settings_for(name, session.settings, self._first_connection)
        if self._effort:
            settings = settings.model_copy(update={"effort": self._effort})
        connection = checked_connection(name, settings)
        self._stack.push_async_callback(connection.close)
        session.project.secrets.add_keys(os.environ, name)
        session.state.limits = connection.limits(session.settings)
        session.state.cache_seconds = connection.cache_seconds
        session.state.prices = connection.prices
        session.state.breakpoints = connection.breakpoints
        self.loop.set_model(connection)

    @property
    def effort(self) -> Effort | None:
        """How much the model is asked to reason, if the user has said."""
        is_first = self.loop.connection.name == self._first_connection.name
        return self._effort or (self.session.settings.effort if is_first else None)

    def set_effort(self, effort: Effort) -> None:
        """Have the model reason more or less. Call only while idle."""
        self._effort = effort
        self.set_model(self.loop.connection.name)

    def turns(self) -> list[Turn]:
        """Return the turns that can be taken back, the latest first."""
        return self._turns.within_reach()

    async def preview_undo(self, *, redo: bool, turn: Turn | None = None) -> Undo:
        """Return what an undo or a redo would change, without changing anything. Raise if there is none to make.

        It is that of the latest turn, unless an earlier `turn` is named, of which only the files can be taken back.
        """
        self._require_idle()
        if not (turn := turn or self._turns.latest(redo=redo)):
            raise DynctxError(f"There is nothing to {'redo' if redo else 'undo'}.")
        if not turn.may_have_changed_files:
            return Undo(turn, Reversal(), redo)
        if not self.session.project.checkpoints:
            return Undo(turn, Reversal(saved=False), redo)
        return Undo(turn, await self.session.project.checkpoints.preview(turn.checkpoint, turn.ended), redo)

    async def undo(self, agreed: Undo, *, files_only: bool = False) -> None:
        """Do what `preview_undo` showed, or raise with nothing changed. With `files_only` the conversation stays."""
        self._require_idle()
        turn = agreed.turn
        checkpoints = self.session.project.checkpoints
        checkpoint, rewound = (
            self._turns.rewinding_files() if files_only else self._turns.rewinding(turn, redo=agreed.redo)
        )

        def record() -> None:
            self.session.emit(checkpoint)
            self.session.emit(rewound)
            self.session.checklist.restore()

        if checkpoints and turn.may_have_changed_files and agreed.files.saved:
            await checkpoints.reverse(turn.checkpoint, turn.ended, agreed.files, checkpoint.number, record)
        else:
            record()
        if files_only:
            names = first_few([*agreed.files.restored, *agreed.files.deleted], _MOST_NAMED)
            self.session.note("user", f"The user has taken back the changes to {names}.")
        elif turn.prompt == planning.GO_AHEAD and agreed.redo:
            self.end_planning()
        elif turn.prompt == planning.GO_AHEAD:  # The approval of the plan went with its turn.
            self.begin_planning()

    async def diff(self) -> str:
        """Return a patch of how the files differ from what they were when the session began."""
        if not self.session.project.checkpoints:
            raise DynctxError("There is nothing to compare with: the setting checkpoints is false.")
        return await self.session.project.checkpoints.patch()

    def _marks_turns(self) -> bool:
        """Mark every turn, as the conversation can be undone even where the files are not saved."""
        return True
