"""Sessions run on a thread of their own, so that nothing they do can hold up a key press."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")


class SessionThread:
    """A thread with its own event loop, to which the UI hands work."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="dynctx-engine", daemon=True)
        self._thread.start()

    async def do(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Run a coroutine on this thread, and return its result."""
        return await on_loop(self._loop, work)

    async def call(self, function: Callable[[], _T]) -> _T:
        """Call a plain function on this thread, and return its result."""

        async def work() -> _T:
            return function()

        return await self.do(work())

    async def close(self) -> None:
        """Stop the loop, and wait for the thread to end."""
        self._loop.call_soon_threadsafe(self._stopped.set)
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            asyncio.set_event_loop(self._loop)
            runner.run(self._stopped.wait())


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, _T]) -> _T:
    """Run `work` on another thread's loop. Cancelling the caller cancels it too."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))
