"""Telling from a provider's usage figures that its cache was missed, and what that cost."""

from datetime import datetime

from dynctx.context.state import ContextState
from dynctx.events import Share
from dynctx.ledger.cache import SHORTEST_CACHED
from dynctx.ledger.prices import Rates
from dynctx.text import dollars

_TOLERANCE = 0.1
"""Providers cache in blocks, and some drop old thinking, so a hit is seldom of quite the whole last request."""


def tokens_missed(earlier: Share, later: Share) -> int:
    """Return how much of the earlier request the later one should have read from the cache, and did not."""
    if not (earlier.cache_read_tokens or earlier.cache_write_tokens):
        return 0  # Nothing shows that this provider caches, or that it says so.
    expected = min(earlier.input_tokens, later.input_tokens)
    missed = expected - later.cache_read_tokens
    return missed if missed > max(SHORTEST_CACHED, _TOLERANCE * expected) else 0


def price_of_miss(tokens: int, later: Share, rates: Rates) -> float:
    """Return how much more the missed tokens cost than reading them would have."""
    paid = rates.cache_write if later.cache_write_tokens else rates.input
    return tokens * (paid - rates.cache_read)


def unexpected_miss(state: ContextState, usage: Share, now: datetime) -> str | None:
    """Return a notice if the request just made missed the cache, unless our own fold, summary or undo meant it to."""
    if state.was_shortened or not (missed := tokens_missed(state.last_usage, usage)):
        return None
    seconds = state.seconds_unused(now)
    if state.prefix_has_changed:
        cause = "The model, the tools or the strategies have changed"
    elif seconds > state.cache_seconds:
        cause = f"It had expired, {seconds / 60:.0f} minutes after its last use"
    else:
        cause = "The conversation had only grown, so the provider or a gateway dropped it, or the effort was changed"
    rates = state.prices.rates
    price = f", which cost {dollars(price_of_miss(missed, usage, rates))} more" if rates else ""
    return f"The prompt cache was missed for {missed:,} tokens{price}. {cause}."
