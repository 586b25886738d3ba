"""Keeps a wrapped agent's prompt cache alive between its requests, for those who ask for that."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

import httpx2

from dynctx.config.settings import Settings
from dynctx.context.warming import WARM, refresh_interval, refresh_pays
from dynctx.errors import DynctxError
from dynctx.events import Charge, Share
from dynctx.gateway.conversations import Turn
from dynctx.ledger.shares import charge_to
from dynctx.providers.refresh import refresh


class Warmer:
    """Refreshes the latest conversation of each session. It can't tell a long command from a user who has left."""

    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client = client
        self._most = Settings().warm_refreshes
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def stop(self, session: str) -> None:
        if task := self._tasks.pop(session, None):
            task.cancel()

    def start(self, session: str, turn: Turn, sent: httpx2.Request, billed: Share) -> None:
        if turn.branch.state.breakpoints != "none" and turn.outline.body.get("tools"):  # A side request has no tools.
            self.stop(session)
            self._tasks[session] = asyncio.create_task(self._keep_warm(turn, sent, billed.input_tokens))

    def close(self) -> None:
        for session in list(self._tasks):
            self.stop(session)

    async def _keep_warm(self, turn: Turn, sent: httpx2.Request, tokens: int) -> None:
        state = turn.branch.state
        began = turn.began.timestamp()
        last_used = began
        for _ in range(self._most):
            await asyncio.sleep(last_used + refresh_interval(state.cache_seconds) - time.time())
            now = time.time()
            rates = state.prices.rates
            if now - last_used >= state.cache_seconds or not rates:
                return
            if not refresh_pays(tokens, rates, state.cache_seconds, now - began):
                return
            last_used = now
            with suppress(DynctxError, OSError):
                usage = charge_to(WARM, await refresh(self._client, sent), state.prices)
                charge = Charge(usage=usage, aside=True, keeps_cache=True, time=datetime.now(UTC))
                state.observe(charge)
                await turn.ledger.add(turn.outline.model, charge)
                continue
            return
