"""Bringing a subagent to its answer before it runs out of steps, tokens or window."""

from dynctx.agent.steps import LimitReached
from dynctx.events import Charge, Event
from dynctx.ledger.totals import Totals
from dynctx.strategies.base import Strategy

LAST_CALL = "Your budget is used up. Call no more tools: answer now from what you have, and say what is unconfirmed."

_FULL = 0.7


class Budget(Strategy):
    name = "budget"

    def __init__(self, steps: int, tokens: int, max_cost: float | None, spent: Totals) -> None:
        self._max_cost, self._spent = max_cost, spent
        self._steps_left, self._tokens_left = steps, tokens
        self._warned = False

    def observe(self, event: Event) -> None:
        if isinstance(event, Charge):
            self._tokens_left -= event.usage.input_tokens + event.usage.output_tokens

    async def before_step(self) -> None:
        if self._max_cost and (self._spent.cost or 0) >= self._max_cost:
            raise LimitReached("max_cost", "The run reached its limit on cost.")
        if self._warned:
            raise LimitReached("max_steps", "It ran out of its budget.")
        self._steps_left -= 1
        size = self.session.meter.window.size()
        # Another step after this one would cost at least as much again.
        if not self._steps_left or 2 * size >= self._tokens_left or size > _FULL * self.session.reader.window:
            self._warned = True
            self.session.note(self.name, LAST_CALL)
