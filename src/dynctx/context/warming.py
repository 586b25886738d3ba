"""When to refresh the prompt cache: a refresh costs one read of the context, and may save writing it all again."""

from bisect import bisect_right
from math import log

from dynctx.ledger.cache import SHORTEST_CACHED
from dynctx.ledger.prices import Rates

WARM = "warm"
"""Its name on the ledger."""

_SHARE_OF_A_LIFETIME = 0.9
_STILL_AWAY = ((86, 0.5), (300, 0.2), (1260, 0.1), (3600, 0.04))
"""After so many seconds, the share of users who have yet to answer (uw-syfi/TraceLab, 4,265 sessions)."""
_NEVER_BACK = 0.05
"""A guess at the share of answers after which a session is left open, and is not used again."""


def refresh_interval(cache_seconds: float) -> float:
    """Return how long after the cache's last use it is refreshed."""
    return cache_seconds * _SHARE_OF_A_LIFETIME


def refresh_pays(tokens: int, rates: Rates, cache_seconds: float, seconds_away: float | None) -> bool:
    """Return whether to refresh a cache of `tokens` now.

    `seconds_away` is how long the user has been away, or None while a run waits, when a next request is certain.
    """
    if tokens < SHORTEST_CACHED:
        return False
    chance = 1.0
    if seconds_away is not None:
        chance = 1 - _still_away(seconds_away + refresh_interval(cache_seconds)) / _still_away(seconds_away)
    return chance * (rates.cache_write - rates.cache_read) > rates.cache_read


def _still_away(seconds: float) -> float:
    """Return the chance that a user has not answered by then. Between the known points it follows a power law."""
    index = min(max(1, bisect_right(_STILL_AWAY, (seconds,))), len(_STILL_AWAY) - 1)
    (early, early_share), (late, late_share) = _STILL_AWAY[index - 1 : index + 1]
    exponent = log(late_share / early_share) / log(late / early)
    share: float = min(1, early_share * (max(seconds, 1) / early) ** exponent)
    return _NEVER_BACK + (1 - _NEVER_BACK) * share
