"""What a request costs: from the user's own prices, or from the table that genai-prices ships."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import genai_prices

from dynctx.config.settings import Prices
from dynctx.events import Share

_MILLION = 1e6
_PROBE_TOKENS = 1000  # The size of the made-up requests from whose prices the rates are worked out.
_FLAT_RATE_TOKENS = 190_000
_TIERS = (32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000)


@dataclass(frozen=True)
class Rates:
    """A model's prices, in dollars per token."""

    input: float
    cache_read: float
    cache_write: float
    output: float

    def input_cost(self, share: Share) -> float:
        """Return what the input costs, with cache reads and writes at their own rates."""
        fresh = share.input_tokens - share.cache_read_tokens - share.cache_write_tokens
        return (
            fresh * self.input + share.cache_read_tokens * self.cache_read + share.cache_write_tokens * self.cache_write
        )


class PriceList:
    """Prices the requests to one model. The user's `own` prices win over the listed ones."""

    def __init__(
        self, provider: str | None, model: str, own: Prices | None = None, *, long_cache: bool = False
    ) -> None:
        """With `long_cache`, writes cost twice the input price, as those to Anthropic's one-hour cache do."""
        self._long_cache = long_cache
        self._provider = provider
        self._model = model
        self._own = own

    @cached_property
    def rates(self) -> Rates | None:
        """Return the base rates, or None if the model's prices are unknown. A long prompt may be dearer."""
        rates = self._listed_rates
        return replace(rates, cache_write=2 * rates.input) if rates and self._long_cache else rates

    @cached_property
    def tier(self) -> int | None:
        """Return the size of request above which all of it costs more, if there is one."""
        if self._own or not self.rates:
            return None
        base = self.rates.input
        is_dearer = (size for size in _TIERS if self._look_up(Share(input_tokens=size + 1))[0] > 1.01 * base * size)
        return next(is_dearer, None)

    @cached_property
    def _listed_rates(self) -> Rates | None:
        if own := self._own:
            read = own.input if own.cache_read is None else own.cache_read
            write = own.input if own.cache_write is None else own.cache_write
            return Rates(own.input / _MILLION, read / _MILLION, write / _MILLION, own.output / _MILLION)
        with suppress(LookupError):
            fresh, output = self._look_up(Share(input_tokens=_PROBE_TOKENS, output_tokens=_PROBE_TOKENS))
            read, _ = self._look_up(Share(input_tokens=_PROBE_TOKENS, cache_read_tokens=_PROBE_TOKENS))
            write, _ = self._look_up(Share(input_tokens=_PROBE_TOKENS, cache_write_tokens=_PROBE_TOKENS))
            return Rates(fresh / _PROBE_TOKENS, read / _PROBE_TOKENS, write / _PROBE_TOKENS, output / _PROBE_TOKENS)
        return None

    def flat(self) -> Prices | None:
        """Return the base rates in the form of the `prices` setting."""
        return Prices(**{kind: rate * _MILLION for kind, rate in vars(self.rates).items()}) if self.rates else None

    def cost(self, tokens: Share) -> tuple[float, float] | None:
        """Return the cost of one request's input and of its output, or None if the prices are unknown."""
        if not self.rates:
            return None
        if self._own or (tokens.input_tokens <= _FLAT_RATE_TOKENS and self._has_flat_rates):
            return self.rates.input_cost(tokens), tokens.output_tokens * self.rates.output
        assert self._listed_rates
        input_cost, output_cost = self._look_up(tokens)
        return input_cost * self.rates.input_cost(tokens) / (self._listed_rates.input_cost(tokens) or 1), output_cost

    @cached_property
    def _has_flat_rates(self) -> bool:
        """Return whether the base rates hold up to `_FLAT_RATE_TOKENS`. That saves a slow look-up on every step."""
        large = Share(input_tokens=_FLAT_RATE_TOKENS)
        return self.rates is not None and math.isclose(self._look_up(large)[0], self.rates.input_cost(large))

    def _look_up(self, tokens: Share) -> tuple[float, float]:
        """Return the input and output cost from genai-prices, which raises `LookupError` for an unknown model."""
        usage = genai_prices.Usage(
            input_tokens=tokens.input_tokens,
            output_tokens=tokens.output_tokens,
            cache_read_tokens=tokens.cache_read_tokens,
            cache_write_tokens=tokens.cache_write_tokens,
        )
        price = genai_prices.calc_price(usage, self._model, provider_id=self._provider)
        return float(price.input_price), float(price.output_price)


@cache
def price_list(model: str, *, long_cache: bool = False) -> PriceList:
    """Return the listed prices of a model that another agent names, with or without its provider before it."""
    return PriceList(None, model.rpartition(":")[2].rpartition("/")[2], long_cache=long_cache)
