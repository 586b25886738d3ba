"""This module carries a session's events from its thread to the UI's, a frame at a time."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator

from dynctx.events import Delta, Event
from dynctx.session.session import Session
from dynctx.tui.ports import Screen

_FRAME_SECONDS = 0.05
_KEY_SECONDS = 0.025
_MOST_POSTPONEMENTS = 4


class EventFeed:
    """A queue of events. Soon after one is put in, `draw` is called on the UI's loop, and should drain it."""

    def __init__(
        self, session: Session, screen: Screen, ui_loop: asyncio.AbstractEventLoop, draw: Callable[[], None]
    ) -> None:
        self._session = session
        self._screen = screen
        self._ui_loop = ui_loop
        self._draw = draw
        self._queue: deque[tuple[Event, Counter[str] | None]] = deque()
        self._frame_is_due = False
        self._postponements = 0

    def put(self, event: Event) -> None:
        """Queue an event and schedule a frame. This is called on the session's thread."""
        sizes = None if isinstance(event, Delta) else self._session.state.meter.window.sizes()
        self._queue.append((event, sizes))
        if not self._frame_is_due:
            self._frame_is_due = True
            self._ui_loop.call_soon_threadsafe(self._ui_loop.call_later, _FRAME_SECONDS, self._next_frame)

    def drain(self) -> Iterator[tuple[Event, Counter[str] | None]]:
        """Yield each queued event with the context's size by source after it. A `Delta` has no sizes."""
        self._frame_is_due = False
        while self._queue:
            yield self._queue.popleft()

    def _next_frame(self) -> None:
        """Draw a frame, but first give a key that was just pressed the time to reach the screen."""
        just_typed = time.monotonic() < self._screen.last_key + _KEY_SECONDS
        if just_typed and self._postponements < _MOST_POSTPONEMENTS:
            self._postponements += 1
            self._ui_loop.call_later(_KEY_SECONDS, self._next_frame)
        else:
            self._postponements = 0
            self._draw()
