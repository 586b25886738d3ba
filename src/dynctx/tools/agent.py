"""The `agent` tool: one of the subagents that the user has defined works on a task in a context of its own."""

from collections.abc import Awaitable, Callable

from dynctx.errors import DynctxError
from dynctx.tools.base import tool

DESCRIPTION = "Hand a task to one of the listed subagents. It sees only task, and you get only its report."


@tool(
    DESCRIPTION,
    kind="think",
    subject=("name", "task"),
    aliases={"subagent_type": "name", "prompt": "task"},
    paged=True,
    asks_permission=True,
    from_strategy=True,
)
async def agent(delegate: Callable[[str, str], Awaitable[str]], name: str, task: str) -> str:
    if not task.strip():
        raise DynctxError("The task is empty.")
    return await delegate(name, task)
