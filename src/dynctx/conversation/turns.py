"""Which turn an undo would take back, and which undo a redo would."""

from dataclasses import dataclass, replace

from dynctx.events import Checkpoint, Event, Response, Result, Rewound, RunStarted, UserMessage
from dynctx.rewinding import KEPT_CHECKPOINTS


@dataclass(frozen=True)
class Turn:
    checkpoint: int
    step: int
    prompt: str = ""


class Turns:
    def __init__(self) -> None:
        self.last_checkpoint = 0
        self._step = 0
        self._done: list[Turn] = []
        self._undone: list[tuple[Turn, Turn]] = []
        """Each undo, with the turn that it took back."""
        self._marked: Turn | None = None
        self._spoken = False

    def latest(self, *, redo: bool) -> Turn | None:
        turns = [undo for undo, _ in self._undone] if redo else self._done
        return turns[-1] if turns and turns[-1].checkpoint > self.last_checkpoint + 1 - KEPT_CHECKPOINTS else None

    def observe(self, event: Event) -> None:
        match event:
            case Checkpoint():
                self.last_checkpoint, self._marked = event.number, Turn(event.number, self._step)
            case RunStarted():
                self._undone, self._spoken = [], False
            case UserMessage() if not self._spoken:
                # A headless run has no checkpoint, and there is no going back past it.
                self._done = [*self._done, replace(self._marked, prompt=event.text)] if self._marked else []
                self._marked, self._spoken = None, True
            case Response() if event.is_step:
                self._step += 1
            case Rewound():
                if event.redo and self._undone:
                    self._done.append(self._undone.pop()[1])
                elif self._marked and self._done:
                    turn = self._done.pop()
                    self._undone.append((replace(self._marked, prompt=turn.prompt), turn))
                self._step, self._marked = event.step, None
            case Result():
                self._marked = None
