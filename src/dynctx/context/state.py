"""Everything that the decisions about the context depend on, kept up to date from the events."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from dynctx.context.conversation import Conversation
from dynctx.context.fold import Backlog
from dynctx.context.limits import ModelLimits
from dynctx.context.pinned import PinnedContext
from dynctx.events import Charge, ChecklistSet, Event, Folded, Note, Rewound, Share, Summarised
from dynctx.events.undo import UndoSnapshots
from dynctx.ledger.meter import Meter
from dynctx.ledger.prices import PriceList

Breakpoints = Literal["none", "fixed", "movable"]
"""With none, a provider reads its cache up to the first change. Otherwise it reads only up to a breakpoint, which is at
the end of the prompt or of a request, or if they are movable also at the conversation's anchors."""


@dataclass
class Remembered:
    """What the model has been told, apart from the conversation's own steps."""

    topics: dict[str, str] = field(default_factory=dict)
    """The last note on each topic."""
    checklist: str = ""
    summary: str = ""
    size_after_summary: int = 0


class ContextState:
    """One conversation, with its sizes and prices."""

    def __init__(
        self, limits: ModelLimits, prices: PriceList, cache_seconds: float = 300, breakpoints: Breakpoints = "none"
    ) -> None:
        self.limits = limits
        self.prices = prices
        self.cache_seconds = cache_seconds
        """How long the provider keeps an unused prefix."""
        self.breakpoints = breakpoints
        self.conversation = Conversation()
        self.meter = Meter()
        self.pinned = PinnedContext(self.conversation)
        self.backlog = Backlog(self.conversation)
        self.remembered = Remembered()
        self.last_usage = Share()
        """That of the last step's request."""
        self.was_shortened = False
        """Whether there has been a fold, a summary or an undo since then."""
        self._last_request: datetime | None = None
        self._breaks_at_last_request = 0
        self._snapshots: UndoSnapshots[Remembered] = UndoSnapshots()

    def observe(self, event: Event) -> None:
        self.conversation.observe(event)
        self.meter.observe(event)
        self.pinned.observe(event)
        if earlier := self._snapshots.snapshot_or_restore(event, self._copy):
            self.remembered = earlier
        if isinstance(event, Folded | Summarised | Rewound):
            self.was_shortened = True
        match event:
            case Charge(aside=False):
                self._last_request = event.time
                self._breaks_at_last_request = self.conversation.prefix_breaks
                self.last_usage = event.usage
                self.was_shortened = False
            case Charge(keeps_cache=True):
                self._last_request = event.time
            case Note(topic=str(topic)):
                self.remembered.topics[topic] = event.text
            case ChecklistSet():
                self.remembered.checklist = event.text
            case Summarised():
                self.remembered.summary = event.summary
                self.remembered.size_after_summary = self.size()
            case Rewound():
                self.backlog = Backlog(self.conversation)

    def size(self) -> int:
        """Return the number of tokens in the next request."""
        return self.meter.window.size()

    def cache_is_lost(self, now: datetime) -> bool:
        """Whether the next request will write the whole conversation to the provider's cache anyway."""
        return self.prefix_has_changed or self.seconds_unused(now) > self.cache_seconds

    @property
    def prefix_has_changed(self) -> bool:
        """Whether the next request does not begin with the last one."""
        return self._last_request is None or self._breaks_at_last_request != self.conversation.prefix_breaks

    def seconds_unused(self, now: datetime) -> float:
        """Return the time since a request last used the cache."""
        return (now - self._last_request).total_seconds() if self._last_request else 0

    def is_news(self, note: Note) -> bool:
        """Whether a note says something other than the last one on its topic."""
        return note.topic is None or self.remembered.topics.get(note.topic) != note.text

    def _copy(self) -> Remembered:
        return replace(self.remembered, topics=dict(self.remembered.topics))
