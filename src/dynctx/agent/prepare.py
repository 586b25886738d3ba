"""What happens before each request, in our loop and in a host's agent alike."""

from collections.abc import Sequence

from dynctx.session.session import Session
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.strategies.step import Ending, Step
from dynctx.tools.jobs import report_ended_jobs


async def prepare_context(session: Session, strategies: Sequence[Strategy], step: Step) -> Ending | None:
    """Let each strategy add its news or shorten the conversation. Returns how the run ends, if it can't go on.

    `before_step` is the hook for any strategy. `before_request` is for the built-in ones, which may also ask the model.
    """
    report_ended_jobs(session)
    session.command_hooks.report_late_context()
    for strategy in strategies:
        await strategy.before_step()
        if isinstance(strategy, BuiltIn) and (ending := await strategy.before_request(step)):
            return ending
    return None
