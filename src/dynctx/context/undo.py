"""Which turn an undo would take back, and which undo a redo would."""

from dataclasses import dataclass, replace

from dynctx.events import Checkpoint, Event, Response, Result, Rewound, RunStarted, ToolResult, ToolStarted, UserMessage
from dynctx.events.undo import KEPT_CHECKPOINTS


@dataclass(frozen=True)
class Turn:
    """A message of the user's with all that followed from it, or an undo."""

    checkpoint: int
    step: int
    began: float
    ended: float
    """The time of its last step, call or result."""
    prompt: str = ""
    may_have_changed_files: bool = False


class Turns:
    """Follows the events to know which turns can be undone, and which redone."""

    def __init__(self) -> None:
        self.last_checkpoint = 0
        self.last_unmarked = 0.0
        """When the latest turn began that has no checkpoint. There is no going back past it."""
        self._step = 0
        self._done: list[Turn] = []
        self._undone: list[tuple[Turn, Turn | None]] = []
        """Each undo, with the turn that it took back, or None if it took back only files."""
        self._marked: Turn | None = None
        self._spoken = False

    def latest(self, *, redo: bool) -> Turn | None:
        turns = [undo for undo, _ in self._undone] if redo else self._done
        return turns[-1] if turns and turns[-1].checkpoint > self.last_checkpoint + 1 - KEPT_CHECKPOINTS else None

    def rewinding(self, turn: Turn, *, redo: bool) -> tuple[Checkpoint, Rewound]:
        """Return the events that take `turn` back. The first makes the undo a turn of its own."""
        return Checkpoint(number=self.last_checkpoint + 1), Rewound(
            checkpoint=turn.checkpoint, step=turn.step, redo=redo
        )

    def rewinding_files(self) -> tuple[Checkpoint, Rewound]:
        """Return the events of an undo that leaves the conversation as it is."""
        number = self.last_checkpoint + 1
        return Checkpoint(number=number), Rewound(checkpoint=number, step=self._step)

    def within_reach(self) -> list[Turn]:
        """Return the turns that can be undone, the latest first. Each undo uses up a checkpoint itself."""
        return [
            turn
            for undos, turn in enumerate(reversed(self._done), 1)
            if turn.checkpoint > self.last_checkpoint + undos - KEPT_CHECKPOINTS
        ]

    def observe(self, event: Event) -> None:
        match event:
            case Checkpoint():
                time = event.time.timestamp()
                self.last_checkpoint = event.number
                self._marked = Turn(event.number, self._step, time, time)
            case RunStarted():
                self._undone = []
                self._spoken = False
            case UserMessage() if not self._spoken:
                if self._marked:
                    self._done.append(replace(self._marked, prompt=event.typed or event.text))
                else:
                    self._done = []
                    self.last_unmarked = event.time.timestamp()
                self._marked = None
                self._spoken = True
            case Response() if event.is_step:
                self._step += 1
                self._extend(event)
            case ToolStarted() | ToolResult():
                self._extend(event)
            case Rewound():
                self._rewind(event)
            case Result():
                self._extend(event)
                self._marked = None

    def _extend(self, event: Event) -> None:
        """Count an event towards the running turn. A run that only summarises is none."""
        if not self._spoken or not self._done:
            return
        turn = replace(self._done[-1], ended=event.time.timestamp())
        if isinstance(event, ToolStarted) and not event.read_only:
            turn = replace(turn, may_have_changed_files=True)
        self._done[-1] = turn

    def _rewind(self, event: Rewound) -> None:
        if event.redo and self._undone:
            if taken_back := self._undone.pop()[1]:
                self._done.append(taken_back)
        elif self._marked and event.checkpoint == self._marked.checkpoint:
            self._undone.append((replace(self._marked, prompt="files", may_have_changed_files=True), None))
        elif self._marked and self._done:
            turn = self._done.pop()
            undo = replace(self._marked, prompt=turn.prompt, may_have_changed_files=turn.may_have_changed_files)
            self._undone.append((undo, turn))
        self._step = event.step
        self._marked = None
