"""What a subagent runs with: a branch of the session, its own connection, the searching strategies and a budget."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from dynctx.agent.budget import Budget
from dynctx.errors import DynctxError
from dynctx.ledger.totals import Totals
from dynctx.providers.registry import ModelConnection, connect, settings_for
from dynctx.session.session import Session
from dynctx.strategies.base import Strategy, attach
from dynctx.strategies.step import SubagentTask


class Subagent(NamedTuple):
    """The parts from which a subagent's loop is made."""

    session: Session
    connection: ModelConnection
    strategies: list[Strategy]


@asynccontextmanager
async def subagent(
    session: Session, connection: ModelConnection, strategies: Sequence[Strategy], task: SubagentTask, spent: Totals
) -> AsyncIterator[Subagent]:
    """Set one up, and close its connection afterwards. `spent` is the whole run's bill, which `max_cost` limits."""
    name = task.model or connection.name
    settings = settings_for(name, session.settings, connection).model_copy(update={"max_steps": None, "max_cost": None})
    is_the_callers_object = not connection.route and name == connection.name
    own = connection if is_the_callers_object else connect(name, settings)
    try:
        if session.settings.max_cost and not own.prices.rates:
            raise DynctxError(f"--max-cost needs prices, and none are known for {name}.")
        branch = session.branch(settings, own.new_state(settings))
        branch.bus.subscribe(task.follow)
        chosen = [each for strategy in strategies if (each := strategy.for_subagent())]
        chosen.append(Budget(task.steps, task.tokens, session.settings.max_cost, spent))
        attach(branch, chosen)
        yield Subagent(branch, own, chosen)
    finally:
        await own.close()
