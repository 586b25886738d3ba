"""What a subagent runs with: a branch of the session, its own connection, the searching strategies and a budget."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from dynctx.agent.budget import Budget
from dynctx.agent.system_prompt import tell_mode
from dynctx.errors import DynctxError
from dynctx.events import Event, Notice
from dynctx.ledger.totals import Totals
from dynctx.providers.names import newest_model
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
    session: Session,
    connection: ModelConnection,
    strategies: Sequence[Strategy],
    task: SubagentTask,
    spent: Totals,
    follow: Callable[[Event], None],
) -> AsyncIterator[Subagent]:
    """Set one up, and close its connection afterwards. `spent` is the whole run's bill, which `max_cost` limits."""
    name = _model_for(task, session, connection)
    own_settings: dict[str, object] = dict.fromkeys(("max_steps", "max_cost", "timeout"))
    own_settings["deny_tools"] = [*session.settings.deny_tools, *task.denied_tools]
    settings = settings_for(name, session.settings, connection).model_copy(update=own_settings)
    is_the_callers_object = not connection.route and name == connection.name
    own = connection if is_the_callers_object else connect(name, settings)
    try:
        if session.settings.max_cost and not own.prices.rates:
            raise DynctxError(f"--max-cost needs prices, and none are known for {name}.")
        branch = session.branch(settings, own.new_state(settings))
        branch.command_hooks.agent = task.name
        branch.bus.subscribe(follow)
        chosen = [each for strategy in strategies if (each := strategy.for_subagent())]
        chosen += [*task.strategies, Budget(task.steps, task.tokens, session.settings.max_cost, spent)]
        attach(branch, chosen)
        if not task.read_only:
            branch.jobs = session.jobs
            tell_mode(branch)
        try:
            yield Subagent(branch, own, chosen)
        finally:
            await branch.command_hooks.close()
    finally:
        await own.close()


def _model_for(task: SubagentTask, session: Session, parent: ModelConnection) -> str:
    """Return a subagent's model. A short name, such as `haiku`, is looked for at the parent's provider alone."""
    if not task.model or ":" in task.model:
        return task.model or parent.name
    if found := newest_model(task.model, [parent.name.partition(":")[0]]):
        return found
    session.emit(Notice(text=f"This provider has no model {task.model!r}, so {task.name} runs on {parent.name}."))
    return parent.name
