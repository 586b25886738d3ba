"""`warm`: the prompt cache is refreshed before it expires, while that is likely to pay. The control lets it expire."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from dynctx.context.warming import WARM, refresh_interval, refresh_pays
from dynctx.errors import DynctxError
from dynctx.events import Charge, Event, Notice, Result, Rewound, Share
from dynctx.ledger.shares import charge_to
from dynctx.strategies.base import BuiltIn
from dynctx.strategies.step import Step

_LONGEST_NAP = 10
"""Timers stop while a machine sleeps, so the wall clock is looked at this often."""
_SECONDS_FOR_AN_ANSWER = 2
"""How long a request waits for a refresh that is under way. The provider bills that one, so it must be charged."""


class Warm(BuiltIn):
    """Waits in the background after each request, and sends it again for no output if nothing else has by then."""

    name = WARM

    def __init__(self) -> None:
        self.waits_for_the_user = False
        """Whether to go on between runs. A front end with a person at it sets this."""
        self.refreshes = 0
        """How many there have been since the last request."""
        self._refresh: Callable[[], Awaitable[Share]] | None = None
        self._task: asyncio.Task[None] | None = None
        self._refreshing = asyncio.Lock()
        self._sent_at = 0.0
        self._idle_since: float | None = None
        self._spent = 0.0
        self._has_failed = False

    @property
    def is_active(self) -> bool:
        """Whether the cache has been refreshed in this pause, and may be again."""
        return bool(self.refreshes and self._task and not self._task.done())

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return False

    async def before_request(self, step: Step) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_AN_ANSWER), self._refreshing:
                pass
        self._stop()
        self._refresh = step.refresh_cache
        self._sent_at = time.time()  # An entry's lifetime starts with the request, and not with the answer.
        self._idle_since = None
        self.refreshes = 0

    def observe(self, event: Event) -> None:
        if not self._refresh:  # These are a resumed session's old events, or its provider takes no refresh.
            return
        match event:
            case Charge():
                self._spent += event.usage.cost or 0
                is_cached = event.usage.cache_read_tokens or event.usage.cache_write_tokens
                if is_cached and not event.aside and not self._has_failed:
                    self._stop()
                    self._task = asyncio.create_task(self._keep_warm(self._refresh, event.usage.input_tokens))
            case Result() if self.waits_for_the_user:
                self._idle_since = time.time()
                self._spent = 0
            case Result() | Rewound():
                self._spent = 0
                self._stop()

    async def close(self) -> None:
        self._refresh = None
        if task := self._task:
            self._stop()
            await asyncio.wait([task])

    def _stop(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None

    async def _keep_warm(self, refresh: Callable[[], Awaitable[Share]], tokens: int) -> None:
        session = self.session
        state = session.state
        last_used = self._sent_at
        while self.refreshes < session.settings.warm_refreshes:
            while (wait := last_used + refresh_interval(state.cache_seconds) - time.time()) > 0:
                await asyncio.sleep(min(wait, _LONGEST_NAP))
            if time.time() - last_used >= state.cache_seconds or not self._pays(tokens):
                return
            last_used = time.time()
            try:
                async with self._refreshing:
                    usage = await refresh()
            except DynctxError as error:
                self._has_failed = True
                session.emit(Notice(text=f"The prompt cache can't be kept warm in this session. {error}"))
                return
            self.refreshes += 1
            session.emit(Charge(usage=charge_to(self.name, usage, state.prices), aside=True, keeps_cache=True))
            if usage.cache_read_tokens < tokens / 2:  # The cache was gone, and more refreshes might all be rewrites.
                return

    def _pays(self, tokens: int) -> bool:
        state = self.session.state
        limit = self.session.settings.max_cost
        if not state.prices.rates or state.prefix_has_changed or (limit and self._spent >= limit):
            return False
        away = None if self._idle_since is None else time.time() - self._idle_since
        return refresh_pays(tokens, state.prices.rates, state.cache_seconds, away)
