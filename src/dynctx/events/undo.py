"""Lets state that is built from events take part in undo, by saving it at checkpoints and restoring it on a rewind."""

from collections.abc import Callable
from typing import Generic, TypeVar

from dynctx.events import Checkpoint, Event, Rewound

KEPT_CHECKPOINTS = 100

_State = TypeVar("_State")


class UndoSnapshots(Generic[_State]):
    """Keeps a copy of some state for each of the last `KEPT_CHECKPOINTS` checkpoints."""

    def __init__(self) -> None:
        self._states: dict[int, _State] = {}

    def snapshot_or_restore(self, event: Event, copy: Callable[[], _State]) -> _State | None:
        """Save `copy()` if `event` is a checkpoint. If it is a rewind, return the state to go back to."""
        if isinstance(event, Checkpoint):
            self._states[event.number] = copy()
            self._states.pop(event.number - KEPT_CHECKPOINTS, None)
        return self._states.get(event.checkpoint) if isinstance(event, Rewound) else None
