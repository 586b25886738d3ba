"""What the context panel and the footer show, as a fold over the events."""

from collections import Counter

from dynctx.events import Call, Charge, Event, KeptOut, Response, RunStarted, ToolResult, Usage
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.totals import Totals

MOST_NAMED = 8
_LOOKING = ("read", "grep", "search", "shell")


class SessionStats:
    def __init__(self) -> None:
        self.window = 0
        self.sizes: Counter[str] = Counter()
        """The next request's tokens by source. The session's meter knows these."""
        self.totals = Totals()
        self.steps: list[Usage] = []
        self.kept_out: Counter[str] = Counter()
        self.read_back: Counter[str] = Counter()
        self._places: dict[str, int] = {}
        self._strategies: set[str] = set()
        self._looks: dict[str, str] = {}

    def shares(self) -> list[tuple[int, str, int]]:
        """The largest sources and then the rest: each one's place, name and size. A source keeps its place, which
        is its colour, for as long as it is named."""
        largest = [source for source, size in self.sizes.most_common(MOST_NAMED) if size]
        self._places = {source: place for source, place in self._places.items() if source in largest}
        for source in (source for source in largest if source not in self._places):
            self._places[source] = min({*range(MOST_NAMED)} - {*self._places.values()})
        named = sorted((place, source, self.sizes[source]) for source, place in self._places.items())
        rest = self.sizes.total() - sum(size for *_, size in named)
        return named + [(MOST_NAMED, "the rest", rest)] * bool(rest)

    def observe(self, event: Event) -> None:
        self.totals.observe(event)
        match event:
            case RunStarted():
                self._strategies = set(event.strategies)
            case Charge(aside=False):
                self.steps.append(event.usage)
            case KeptOut():
                self.kept_out[event.source] += event.tokens
            case Response():
                calls = (part for part in event.parts if isinstance(part, Call) and part.name in _LOOKING)
                self._looks = {c.id: c.source for c in calls if c.source in self._strategies and c.source != c.name}
            case ToolResult() if event.id in self._looks:
                self.read_back[self._looks[event.id]] += estimate_tokens(event.text)
