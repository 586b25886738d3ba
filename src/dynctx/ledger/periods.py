"""Usage over many sessions, added up by day, project or model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dynctx.events import Charge, Event, RunStarted, SessionStarted, Usage
from dynctx.ledger.totals import Totals


class Spent(NamedTuple):
    """One request's bill, and what it can be grouped by."""

    day: str
    project: str
    model: str
    session: str
    charge: Charge


def spending(events: Iterable[Event]) -> Iterator[Spent]:
    """Yield each bill of one session. Days are those of the local time zone."""
    project = "unknown"
    model = "unknown"
    session = "unknown"
    for event in events:
        if isinstance(event, SessionStarted):
            project = event.cwd
            session = event.session
        elif isinstance(event, RunStarted):
            model = event.model
        elif isinstance(event, Charge):
            yield Spent(event.time.astimezone().date().isoformat(), project, event.model or model, session, event)


def totals_by(key: str, bills: Iterable[Spent]) -> dict[str, Usage]:
    """Add bills up by one field of `Spent`. Days come in order, and the rest with the most input first."""
    groups: defaultdict[str, Totals] = defaultdict(Totals)
    for bill in bills:
        groups[getattr(bill, key)].observe(bill.charge)
    usages = {name: totals.usage() for name, totals in groups.items()}
    names = sorted(usages) if key == "day" else sorted(usages, key=lambda name: -usages[name].input_tokens)
    return {name: usages[name] for name in names}
