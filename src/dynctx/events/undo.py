"""How a fold over the events takes part in undo: it keeps its state at each checkpoint, and gets it back."""

from collections.abc import Callable
from typing import Generic, TypeVar

from dynctx.events import Checkpoint, Event, Rewound

KEPT_CHECKPOINTS = 100

_State = TypeVar("_State")


class UndoSnapshots(Generic[_State]):
    def __init__(self) -> None:
        self._states: dict[int, _State] = {}

    def snapshot_or_restore(self, event: Event, copy: Callable[[], _State]) -> _State | None:
        """The state to go back to, if `event` is a rewind."""
        if isinstance(event, Checkpoint):
            self._states[event.number] = copy()
            self._states.pop(event.number - KEPT_CHECKPOINTS, None)
        return self._states.get(event.checkpoint) if isinstance(event, Rewound) else None
