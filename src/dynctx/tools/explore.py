"""The `explore` tool: a subagent reads in a context of its own, and only its answer comes back."""

import asyncio
from collections.abc import Awaitable, Callable

from dynctx.errors import DynctxError
from dynctx.tools.base import tool

DESCRIPTION = (
    "Have a read-only subagent answer a question that takes much reading of code that you won't edit. It sees only "
    "task, and you get only its answer."
)

_MOST_AT_ONCE = 4


class Explorers:
    """Runs a session's subagents, a few at a time."""

    def __init__(self, answer: Callable[[str], Awaitable[str]]) -> None:
        self.answer = answer
        self.slots = asyncio.Semaphore(_MOST_AT_ONCE)


@tool(DESCRIPTION, kind="think", subject=("task",), read_only=True, paged=True, from_strategy=True)
async def explore(explorers: Explorers, task: str) -> str:
    if not task.strip():
        raise DynctxError("The task is empty.")
    async with explorers.slots:
        return await explorers.answer(task)
