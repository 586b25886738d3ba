"""Defines what the loop gives the built-in strategies before each request, and how they can end a run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from dynctx.context.decisions import SummaryReason
from dynctx.events import Event, Result, Status


@dataclass(frozen=True)
class Ending:
    """How a run ends."""

    status: Status = "done"
    reason: str | None = None
    provider_failed: bool = False
    refused: bool = False


@dataclass(frozen=True)
class SubagentTask:
    """A task for a read-only subagent. `follow` is given each of its events."""

    system_prompt: str
    task: str
    model: str | None
    steps: int
    tokens: int
    follow: Callable[[Event], None]


class SideRequest(Protocol):
    """Asks the model something outside the conversation's steps, such as for a summary."""

    async def __call__(self, source: str, text: str, *, whole: bool) -> str:
        """Return the model's answer to `text`, put after the conversation or, unless `whole`, after its last request.

        It is no step of the conversation, and `source` pays for it.
        """


@dataclass(frozen=True)
class Step:
    """The request that is about to be made."""

    summary_reason: SummaryReason | None
    side_request: SideRequest
    delegate: Callable[[SubagentTask], Awaitable[Result]]
    """Runs a subagent."""
