"""What a subagent runs with: a branch of the session, its own connection, the searching strategies and a budget."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from dynctx.agent.budget import Budget
from dynctx.errors import DynctxError
from dynctx.ledger.totals import Totals
from dynctx.providers.registry import ModelConnection, connect, settings_for
from dynctx.session.session import Reader, Session, SubagentTask
from dynctx.strategies.base import Strategy


@asynccontextmanager
async def subagent(
    session: Session, route: ModelConnection, strategies: Sequence[Strategy], brief: SubagentTask, spent: Totals
) -> AsyncIterator[tuple[Session, ModelConnection, list[Strategy]]]:
    """`spent` is the whole run's bill, which the limit on cost is for."""
    name = brief.model or route.name
    settings = settings_for(name, session.settings, route).model_copy(update={"max_steps": None, "max_cost": None})
    own = connect(name, settings) if route.client or name != route.name else route
    if session.settings.max_cost and not own.prices.rates:
        raise DynctxError(f"--max-cost needs prices, and none are known for {name}.")
    try:
        reader = Reader.sized(own.window, settings.inline_chars, takes_images=own.takes_images)
        branch = session.branch(reader, own.prices, settings)
        branch.subscribe(brief.follow)
        budget = Budget(brief.steps, brief.tokens, session.settings.max_cost, spent)
        yield branch, own, [*filter(None, (each.for_subagent() for each in strategies)), budget]
    finally:
        if own.client:
            await own.client.aclose()
