"""A run's or a session's usage, added up from its events."""

from collections import defaultdict
from collections.abc import Iterable

from dynctx.events import Charge, Event, KeptOut, Share, SourceShare, Usage

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class _Sum:
    def __init__(self) -> None:
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.cost: float | None = 0.0

    def add(self, share: Share) -> None:
        for name in _COUNTS:
            self.counts[name] += getattr(share, name)
        self.cost = None if self.cost is None or share.cost is None else self.cost + share.cost


class Totals:
    """Adds up usage, overall and by source, from the events that it observes."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._all = _Sum()
        self._sources: defaultdict[str, _Sum] = defaultdict(_Sum)
        for event in events:
            self.observe(event)

    @property
    def cost(self) -> float | None:
        """Return the cost so far, or None once a request had no price: a partial sum would pass for the whole."""
        return self._all.cost

    def observe(self, event: Event) -> None:
        if isinstance(event, Charge):
            self._all.add(event.usage)
            self._all.counts["requests"] += event.usage.requests
            self._all.counts["unmeasured_requests"] += event.usage.unmeasured_requests
            for source, share in event.usage.by_source.items():
                self._sources[source].add(share)
        elif isinstance(event, KeptOut):
            self._sources[event.source].counts["kept_out_tokens"] += event.tokens

    def usage(self) -> Usage:
        """Return the totals so far, with the sources that have the most input first."""
        ranked = sorted(self._sources.items(), key=lambda item: -item[1].counts["input_tokens"])
        by_source = {
            source: SourceShare.model_validate({**part.counts, "cost": None if self.cost is None else part.cost})
            for source, part in ranked
        }
        return Usage.model_validate({**self._all.counts, "cost": self.cost, "by_source": by_source})


def all_to(source: str, usage: Usage) -> Usage:
    """Return the same totals, all charged to one source."""
    share = SourceShare(**usage.model_dump(include={*_COUNTS, "cost"}))
    return usage.model_copy(update={"by_source": {source: share}})
