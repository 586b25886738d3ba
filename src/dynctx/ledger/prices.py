"""What a request costs: from the user's own prices, or from the table that genai-prices ships."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import genai_prices

from dynctx.config.settings import Prices
from dynctx.events import Share

_PROBE = 1000
_PLAIN = 190_000


@dataclass(frozen=True)
class Rates:
    """Dollars per token."""

    input: float
    cache_read: float
    cache_write: float
    output: float

    def input_cost(self, share: Share) -> float:
        fresh = share.input_tokens - share.cache_read_tokens - share.cache_write_tokens
        return (
            fresh * self.input + share.cache_read_tokens * self.cache_read + share.cache_write_tokens * self.cache_write
        )


class PriceList:
    def __init__(self, provider: str | None, model: str, own: Prices | None = None) -> None:
        self._provider = provider
        self._model = model
        self._own = own

    @cached_property
    def rates(self) -> Rates | None:
        """The base rates, or None if the model's prices are unknown. A long prompt may be dearer."""
        if own := self._own:
            read, write = (own.input if rate is None else rate for rate in (own.cache_read, own.cache_write))
            return Rates(own.input / 1e6, read / 1e6, write / 1e6, own.output / 1e6)
        with suppress(LookupError):
            fresh, output = self._listed(Share(input_tokens=_PROBE, output_tokens=_PROBE))
            read, _ = self._listed(Share(input_tokens=_PROBE, cache_read_tokens=_PROBE))
            write, _ = self._listed(Share(input_tokens=_PROBE, cache_write_tokens=_PROBE))
            return Rates(fresh / _PROBE, read / _PROBE, write / _PROBE, output / _PROBE)
        return None

    def flat(self) -> Prices | None:
        """The base rates, as the setting would give them."""
        return Prices(**{kind: rate * 1e6 for kind, rate in vars(self.rates).items()}) if self.rates else None

    def cost(self, tokens: Share) -> tuple[float, float] | None:
        """Of one request's input and of its output."""
        if not self.rates:
            return None
        if self._own or (tokens.input_tokens <= _PLAIN and self._is_plain):
            return self.rates.input_cost(tokens), tokens.output_tokens * self.rates.output
        return self._listed(tokens)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the base rates hold up to `_PLAIN` tokens, which saves a slow look-up on every step."""
        large = Share(input_tokens=_PLAIN)
        return self.rates is not None and math.isclose(self._listed(large)[0], self.rates.input_cost(large))

    def _listed(self, tokens: Share) -> tuple[float, float]:
        usage = genai_prices.Usage(
            input_tokens=tokens.input_tokens,
            output_tokens=tokens.output_tokens,
            cache_read_tokens=tokens.cache_read_tokens,
            cache_write_tokens=tokens.cache_write_tokens,
        )
        price = genai_prices.calc_price(usage, self._model, provider_id=self._provider)
        return float(price.input_price), float(price.output_price)
