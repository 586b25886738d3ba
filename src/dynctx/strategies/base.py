"""What a strategy is."""

import re
from itertools import accumulate
from typing import Any, ClassVar

from pydantic_ai import Tool
from pydantic_ai.capabilities import AbstractCapability

from dynctx.events import Event
from dynctx.ledger.estimate import most_tokens
from dynctx.session.session import Session


class Strategy(AbstractCapability[Any]):
    """A pydantic-ai capability with a name on the ledger, a folder in `$CTX` and a control.

    Its instructions and tools are charged to it, and so is each call that reads `$CTX/<name>`.
    An instance serves one session, which it finds in `self.session` from `start` on.
    """

    name: ClassVar[str]
    session: Session

    def control(self) -> "Strategy | None":
        """What runs in its place under `--without` or `--static`. By default, nothing."""
        return None

    def for_subagent(self) -> "Strategy | None":
        """What a subagent gets of it. By default, nothing."""
        return None

    def tools(self) -> list[Tool[Any]]:
        """Plain tools. Unlike a toolset's, they need no hooks, which saves time on each step."""
        return []

    def companions(self) -> list[AbstractCapability[Any]]:
        """Other pydantic-ai capabilities that it needs. They are given the whole history on every step."""
        return []

    def needs_hooks(self) -> bool:
        """False if it has only fixed instructions. pydantic-ai then needn't call it twenty times a step."""
        ours = set(vars(Strategy)) | {"get_instructions"}
        own = {name for kind in type(self).__mro__ if kind not in Strategy.__mro__ for name in vars(kind)}
        own |= set(vars(self))
        hooks = any(callable(getattr(AbstractCapability, name, None)) for name in own - ours if name[0] != "_")
        return hooks or not isinstance(self.get_instructions(), str | None)

    def observe(self, event: Event) -> None:
        """Called with each event. A resumed session's earlier events come first, before `start`."""

    async def start(self) -> None:
        """Called when the session opens, before its prompt is fixed."""

    async def before_step(self) -> None:
        """Called before each request. `session.note` here adds news to it."""

    async def close(self) -> None:
        """Called when the session closes."""

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Whether a call is a read-back that this strategy caused."""
        where = " ".join(str(arguments.get(key, "")) for key in ("path", "glob", "command"))
        if self.name not in where:
            return False
        folder = rf"""(\$\{{?CTX\}}?|{re.escape(str(self.session.context.path))})["']?/+{re.escape(self.name)}\b"""
        return bool(re.search(folder, where))


def fitting(items: list[str], budget: int) -> list[str]:
    """As many of the first items as fit in `budget` tokens, with a separator each."""
    costs = accumulate(most_tokens(item) + 1 for item in items)
    return [item for item, cost in zip(items, costs, strict=True) if cost <= budget]
