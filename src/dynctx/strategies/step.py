"""Defines what the loop gives the built-in strategies before each request, and how they can end a run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dynctx.context.decisions import SummaryReason
from dynctx.events import Event, Result, Share, Status


@dataclass(frozen=True)
class Ending:
    """How a run ends."""

    status: Status = "done"
    reason: str | None = None
    provider_failed: bool = False
    refused: bool = False
    output: Any = None


@dataclass(frozen=True)
class SubagentTask:
    """A task for a subagent, and what it may use."""

    name: str
    system_prompt: str
    task: str
    model: str | None
    steps: int
    tokens: int
    read_only: bool = True
    denied_tools: Sequence[str] = ()
    strategies: Sequence[Any] = ()
    """`Strategy` objects that it gets besides the searching ones."""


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
    delegate: Callable[[SubagentTask, Callable[[Event], None]], Awaitable[Result]]
    """Runs a subagent, and gives each of its events to the function."""
    refresh_cache: Callable[[], Awaitable[Share]] | None = None
    """Sends this request again for no output, if the provider allows that."""
    focus: str = ""
    """What the user wants a summary to keep."""
