"""Defines `Strategy`, the base class of every context strategy, and attaches strategies to a session."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, ClassVar

from pydantic_ai import Tool
from pydantic_ai.capabilities import AbstractCapability

from dynctx.events import Event
from dynctx.ledger.estimate import most_tokens
from dynctx.session.session import Session
from dynctx.strategies.step import Ending, Step


class Strategy(AbstractCapability[Any]):
    """A pydantic-ai capability with a name on the ledger, a folder in `$CTX` and a control.

    Its instructions and tools are charged to it, and so is each call that reads `$CTX/<name>`.
    An instance serves one session, which it finds in `self.session` from `start` on.
    """

    name: ClassVar[str]
    session: Session

    def control(self) -> "Strategy | None":
        """Return what runs in its place under `--without` or `--static`. By default, nothing does."""
        return None

    def for_subagent(self) -> "Strategy | None":
        """Return what a subagent gets of it. By default, it gets nothing."""
        return None

    def tools(self) -> list[Tool[Any]]:
        """Return the plain pydantic-ai tools that it brings."""
        return []

    def companions(self) -> list[AbstractCapability[Any]]:
        """Return the other pydantic-ai capabilities that it needs."""
        return []

    def needs_hooks(self) -> bool:
        """Whether its pydantic-ai hooks and toolset are to be called. The built-in strategies manage without."""
        return True

    def observe(self, event: Event) -> None:
        """Called with each event. A resumed session's earlier events come first, before `start`."""

    async def start(self) -> None:
        """Called when the session opens, before its prompt is fixed."""

    async def before_step(self) -> None:
        """Called before each request. `session.note` here adds news to it."""

    async def close(self) -> None:
        """Called when the session closes."""

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Return whether a call reads back something that this strategy kept out, and so is charged to it."""
        where = " ".join(str(arguments.get(key, "")) for key in ("path", "glob", "command"))
        if self.name not in where:
            return False
        folder = rf"""(\$\{{?CTX\}}?|{re.escape(str(self.session.context.path))})["']?/+{re.escape(self.name)}\b"""
        return bool(re.search(folder, where))


class BuiltIn(Strategy):
    """The base class of the built-in strategies.

    Of pydantic-ai's hooks, they have only `get_instructions` with plain text, and `wrap_tool_execute`.
    """

    def needs_hooks(self) -> bool:
        return False

    def before_turn(self) -> None:
        """Add any note that is to go before the user's message."""

    async def before_request(self, step: Step) -> Ending | None:
        """Called before each request, like `before_step`, for a strategy that needs the model or may end the run."""
        return None


def attach(session: Session, strategies: Sequence[Strategy], stored: Iterable[Event] = ()) -> None:
    """Have a session and its strategies follow its events, starting with the `stored` ones of an earlier run."""
    for strategy in strategies:
        strategy.id = strategy.name
        strategy.session = session
    observers = [session.observe, *(strategy.observe for strategy in strategies)]
    for event in stored:
        for observe in observers:
            observe(event)
    for observe in observers:
        session.bus.subscribe(observe)


def fitting(items: list[str], budget: int) -> list[str]:
    """Return as many of the first items as fit in `budget` tokens, with a separator each."""
    costs = accumulate(most_tokens(item) + 1 for item in items)
    return [item for item, cost in zip(items, costs, strict=True) if cost <= budget]
