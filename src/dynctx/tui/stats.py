"""This module adds up a session's events into the figures that the context panel and the footer show."""

import json
from collections import Counter

from dynctx.events import Call, Charge, Event, KeptOut, PromptSet, Response, RunStarted, ToolResult, ToolStarted, Usage
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.totals import Totals

MOST_NAMED = 8
_KINDS_THAT_READ = ("read", "search", "execute")


class SessionStats:
    """A session's token counts and costs, kept up to date by `observe`."""

    def __init__(self) -> None:
        self.window = 0
        self.sizes: Counter[str] = Counter()
        """The next request's tokens by source. The session's meter knows these."""
        self.totals = Totals()
        self.steps: list[Usage] = []
        self.kept_out: Counter[str] = Counter()
        """By strategy, the tokens that it replaced with pointers to files."""
        self.read_back: Counter[str] = Counter()
        """By strategy, the tokens that the model then read from those files."""
        self._slots: dict[str, int] = {}
        self._strategies: set[str] = set()
        self._tool_owners: dict[str, str] = {}
        self._claimed_calls: dict[str, str] = {}
        """The current step's calls that touch a strategy's files: that strategy, by the call's id."""
        self._reading_calls: set[str] = set()

    def shares(self) -> list[tuple[int, str, int]]:
        """Return the slot, name and size of each of the largest sources, and then of the rest together.

        The slot decides the colour, so a source keeps its slot for as long as it is among the largest.
        """
        largest = [source for source, size in self.sizes.most_common(MOST_NAMED) if size]
        self._slots = {source: slot for source, slot in self._slots.items() if source in largest}
        for source in largest:
            if source not in self._slots:
                self._slots[source] = min(set(range(MOST_NAMED)) - set(self._slots.values()))
        shares = sorted((slot, source, self.sizes[source]) for source, slot in self._slots.items())
        if rest := self.sizes.total() - sum(size for *_, size in shares):
            shares.append((MOST_NAMED, "the rest", rest))
        return shares

    def observe(self, event: Event) -> None:
        """Count one event."""
        self.totals.observe(event)
        match event:
            case RunStarted():
                self._strategies = set(event.strategies)
            case PromptSet():
                self._tool_owners = {json.loads(tool.text)["name"]: tool.source for tool in event.tools}
            case Charge(aside=False):
                self.steps.append(event.usage)
            case KeptOut():
                self.kept_out[event.source] += event.tokens
            case Response():
                calls = [part for part in event.parts if isinstance(part, Call)]
                self._claimed_calls = {call.id: call.source for call in calls if self._is_claimed(call)}
                self._reading_calls.clear()
            case ToolStarted() if event.id in self._claimed_calls and event.kind in _KINDS_THAT_READ:
                self._reading_calls.add(event.id)
            case ToolResult() if event.id in self._reading_calls:
                self.read_back[self._claimed_calls[event.id]] += estimate_tokens(event.text)

    def _is_claimed(self, call: Call) -> bool:
        """Return whether a strategy is charged for the call because of its arguments, and not for owning the tool."""
        return call.source in self._strategies and call.source not in (call.name, self._tool_owners.get(call.name))
