"""Bringing a subagent to its answer before it runs out of steps, tokens or window."""

from dynctx.events import Charge, Event
from dynctx.ledger.totals import Totals
from dynctx.strategies.base import BuiltIn
from dynctx.strategies.step import Ending, Step

LAST_CALL = "Your budget is used up. Call no more tools: answer now from what you have, and say what is unconfirmed."

_FULL = 0.7


class Budget(BuiltIn):
    """Warns a subagent one step before its budget is used up, and stops it after that step."""

    name = "budget"

    def __init__(self, steps: int, tokens: int, max_cost: float | None, spent: Totals) -> None:
        self._max_cost = max_cost
        self._spent = spent
        self._steps_left = steps
        self._tokens_left = tokens
        self._warned = False

    def observe(self, event: Event) -> None:
        if isinstance(event, Charge):
            self._tokens_left -= event.usage.input_tokens + event.usage.output_tokens

    async def before_request(self, step: Step) -> Ending | None:
        if self._max_cost and (self._spent.cost or 0) >= self._max_cost:
            return Ending("max_cost", "The run reached its limit on cost.")
        if self._warned:
            return Ending("max_steps", "It ran out of its budget.")
        self._steps_left -= 1
        size = self.session.state.size()
        # Another step after this one would cost at least as much again.
        if not self._steps_left or 2 * size >= self._tokens_left or size > _FULL * self.session.limits.window:
            self._warned = True
            self.session.note(self.name, LAST_CALL)
        return None
