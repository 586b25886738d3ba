"""Notices a request that has gone silent."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from pydantic_ai.exceptions import ModelTimeoutError

from dynctx.events import Event, Notice

TELL_AFTER = 30.0
"""The seconds without output after which the user is told, unless half of `stall_timeout` is less."""


class StallWatch:
    """Tells the user when one attempt brings no output for a while, and ends it if not even a byte comes.

    Bytes count as life, because providers send pings while a model reasons out of sight.
    """

    def __init__(self, limit: float, emit: Callable[[Event], None], last_byte: Callable[[], float]) -> None:
        """`last_byte` returns when the connection last received anything, on the monotonic clock."""
        self.has_stalled = False
        self._limit = limit
        self._emit = emit
        self._last_byte = last_byte
        self._last_output = time.monotonic()

    def saw_output(self) -> None:
        self._last_output = time.monotonic()

    @asynccontextmanager
    async def watching(self, model: str) -> AsyncIterator[None]:
        """Cancel the body when it has stalled, and raise `ModelTimeoutError` instead."""
        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(self._watch(deadline))
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not self.has_stalled:
                raise
            raise ModelTimeoutError(model, f"The provider sent nothing for {self._limit:g} s (stall_timeout)") from None

    async def _watch(self, deadline: asyncio.Timeout) -> None:
        tell_after = min(TELL_AFTER, self._limit / 2)
        await _silence(tell_after, lambda: self._last_output)
        text = f"No word from the model for {tell_after:g} s. It may be reasoning."
        self._emit(Notice(text=f"{text} After {self._limit:g} s of silence it is asked again (stall_timeout)."))
        await _silence(self._limit, lambda: max(self._last_output, self._last_byte()))
        self.has_stalled = True
        deadline.reschedule(0)


async def _silence(seconds: float, last_heard: Callable[[], float]) -> None:
    """Return once nothing has been heard for so many seconds."""
    while (left := last_heard() + seconds - time.monotonic()) > 0:
        await asyncio.sleep(left)
