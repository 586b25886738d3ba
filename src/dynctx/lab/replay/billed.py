"""What a file's own usage figures say: each request's size and cost, and the cache misses among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from dynctx.context.misses import price_of_miss, tokens_missed
from dynctx.events import Share
from dynctx.lab.replay.recording import Recording, Step
from dynctx.ledger.prices import PriceList

Cause = Literal["expiry", "model", "prefix"]
"""The cache had expired, the model was changed, or the agent itself changed what it had sent before."""

PricesOf = Callable[[str | None, bool], PriceList]
"""Returns the prices of a model, with or without the one-hour cache."""


@dataclass(frozen=True)
class Request:
    """One request as the provider billed it."""

    number: int
    seconds: float
    """Since the recording's first request."""
    usage: Share
    """Its `cost` is that of the input alone."""
    output_cost: float
    miss: Cause | None = None
    miss_cost: float = 0


def cache_seconds_of(recording: Recording) -> float:
    return 3600 if recording.has_long_cache else 300


def billed_requests(recording: Recording, prices_of: PricesOf) -> Iterator[Request]:
    """Yield the requests that have usage figures, except those that another file has the bill for."""
    start = next((step.time for step in recording.steps if step.time), None)
    earlier: Step | None = None
    for number, step in enumerate(recording.steps, 1):
        if step.follows is not None:
            earlier = recording.steps[step.follows - 1] if step.follows else None
        if not step.billed:
            continue
        if not step.is_copy:
            prices = prices_of(step.model, step.has_long_cache)
            input_cost, output_cost = prices.cost(step.billed) or (0, 0)
            missed = tokens_missed(earlier.billed, step.billed) if earlier and earlier.billed else 0
            yield Request(
                number,
                (step.time - start).total_seconds() if step.time and start else 0,
                step.billed.model_copy(update={"cost": input_cost}),
                output_cost,
                _cause(earlier, step, cache_seconds_of(recording)) if earlier and missed else None,
                price_of_miss(missed, step.billed, prices.rates) if prices.rates else 0,
            )
        earlier = step


def _cause(earlier: Step, step: Step, cache_seconds: float) -> Cause:
    if earlier.model != step.model:
        return "model"
    if earlier.time and step.time and (step.time - earlier.time).total_seconds() > cache_seconds:
        return "expiry"
    return "prefix"
