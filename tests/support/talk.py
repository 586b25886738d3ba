"""Building a conversation from events alone, for tests of the context core. There is no provider and no clock."""

import json
from datetime import UTC, datetime, timedelta

from dynctx.config.settings import Prices
from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.events import Call, Charge, Response, Text, Thinking, ToolResult, Usage, UserMessage
from dynctx.ledger.prices import PriceList

START = datetime(2026, 1, 1, tzinfo=UTC)
PRICES = Prices(input=1, cache_read=0.1, cache_write=1.25, output=5)


def later(seconds):
    return START + timedelta(seconds=seconds)


def words(count):
    """Prose of about `count` tokens, with no name in it."""
    return " ".join(["word"] * count)


class Talk:
    """Each request is made at `START`, and the provider counts just what was estimated."""

    def __init__(self, window=100_000, prices=PRICES, task="Do the task."):
        limits = ModelLimits.sized(window, 8000, takes_images=True)
        self.state = ContextState(limits, PriceList(None, "unlisted", prices))
        self.conversation = self.state.conversation
        self.events = []
        if task:
            self.emit(UserMessage(text=task))

    def emit(self, event):
        self.events.append(event)
        self.state.observe(event)

    def request(self, size=None):
        self.emit(Charge(time=START, usage=Usage(input_tokens=size or self.state.size())))

    def step(self, result="ok", /, *, tool="shell", says=None, thinks=None, images=(), **arguments):
        """The model makes one call, whose id is `c` and the number of the step."""
        self.request()
        id = f"c{self.conversation.step + 1}"
        parts = [Thinking(text=thinks)] if thinks else []
        parts += [Text(text=says)] if says else []
        parts.append(Call(id=id, name=tool, arguments=json.dumps(arguments), source=tool))
        self.emit(Response(parts=parts))
        self.emit(ToolResult(id=id, name=tool, text=result, images=list(images)))
        return self

    def steps(self, count, result="ok", **options):
        for _ in range(count):
            self.step(result, **options)
        return self

    def last(self, kind):
        return [event for event in self.events if event.type == kind][-1]
