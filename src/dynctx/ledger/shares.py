"""Dividing the provider's figures among the sources that caused them.

A request is the previous one plus what was appended, so the growth of the provider's input count is
exactly what the new pieces cost. Estimates only divide that growth among them. The cache holds a
prefix, so position tells which pieces were read from it, written to it, or neither.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dynctx.events import Share, SourceShare, Usage
from dynctx.ledger.prices import PriceList


@dataclass(eq=False)
class Piece:
    """A stretch of the request, and who is charged for it."""

    source: str
    estimate: int
    step: int = 0
    """The step that it belongs to, or -1 for the prompt."""
    key: str = ""
    tokens: int = 0
    """Its part of the provider's count, once it has been sent."""

    @property
    def size(self) -> int:
        """Return the measured tokens, or the estimate until the piece has been sent."""
        return self.tokens or self.estimate


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Split `total` into whole numbers that are in proportion to `weights` and sum to it exactly."""
    if not any(weights):
        weights = [1] * len(weights)
    whole = sum(weights)
    running = 0
    given = 0
    parts = []
    for weight in weights:
        running += weight
        parts.append(total * running // whole - given)
        given += parts[-1]
    return parts


class Window:
    """The pieces of the context, in the order in which they are sent."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._measured = 0
        self._by_source: Counter[str] = Counter()

    def replace(self, pieces: list[Piece]) -> None:
        """Start again after a compaction. Pieces that were measured keep their relative sizes."""
        self.pieces = pieces
        self._measured = 0
        self._by_source.clear()

    def size(self) -> int:
        """Return the tokens in the next request: the provider's last count, plus estimates for what is new."""
        new = self.pieces[self._measured :]
        return self._by_source.total() + sum(piece.size for piece in new)

    def sizes(self) -> Counter[str]:
        """Return the tokens in the next request, by source."""
        sizes = self._by_source.copy()
        for piece in self.pieces[self._measured :]:
            sizes[piece.source] += piece.size
        return sizes

    def measure(self, input_tokens: int) -> None:
        """Divide the growth of the provider's input count among the pieces that are new."""
        if not input_tokens:
            return
        growth = input_tokens - self._by_source.total()
        has_new_pieces = self._measured < len(self.pieces)
        if growth < 0 or (growth > 0) != has_new_pieces:
            # The provider dropped or recounted something of its own accord.
            self.replace(self.pieces)
            growth = input_tokens
        new = self.pieces[self._measured :]
        for piece, tokens in zip(new, apportion(growth, [p.size for p in new]), strict=True):
            piece.tokens = tokens
            self._by_source[piece.source] += tokens
        self._measured = len(self.pieces)

    def charge(self, totals: Share, written: Sequence[Piece], prices: PriceList) -> Usage:
        """Return the bill for the request just made, in which the model wrote the pieces `written`."""
        self.measure(totals.input_tokens)
        inputs = self._by_source if totals.input_tokens else Counter[str]()
        after_read = self._last_tokens_by_source(totals.input_tokens - totals.cache_read_tokens)
        uncached = self._last_tokens_by_source(
            totals.input_tokens - totals.cache_read_tokens - totals.cache_write_tokens
        )
        written = written or [Piece("assistant", 1)]
        outputs: Counter[str] = Counter()
        output_tokens = apportion(totals.output_tokens, [piece.estimate for piece in written])
        for piece, tokens in zip(written, output_tokens, strict=True):
            outputs[piece.source] += tokens
        shares = {
            source: SourceShare(
                input_tokens=inputs[source],
                output_tokens=outputs[source],
                cache_read_tokens=inputs[source] - after_read[source],
                cache_write_tokens=after_read[source] - uncached[source],
                cost=None,
            )
            for source in inputs + outputs
        }
        return _priced(totals, shares, prices)

    def _last_tokens_by_source(self, tokens: int) -> Counter[str]:
        """Return how many of the request's last `tokens` come from each source."""
        if tokens >= self._by_source.total():
            return self._by_source
        counts: Counter[str] = Counter()
        for piece in reversed(self.pieces):
            if tokens <= 0:
                break
            counts[piece.source] += min(tokens, piece.tokens)
            tokens -= piece.tokens
        return counts


def charge_to(source: str, totals: Share, prices: PriceList) -> Usage:
    """Return the bill for a request that one source bears in full."""
    return _priced(totals, {source: SourceShare(**totals.model_dump(exclude={"cost"}), cost=None)}, prices)


def _priced(totals: Share, shares: Mapping[str, SourceShare], prices: PriceList) -> Usage:
    """Return one request's usage, with its cost divided among the sources if the prices are known."""
    cost = None
    if (costs := prices.cost(totals)) and (rates := prices.rates):
        cost = sum(costs)
        input_cost, output_cost = costs
        # A long prompt may cost more than the base rates say, so each source's input is scaled to the real cost.
        input_scale = input_cost / (rates.input_cost(totals) or 1)
        per_output = output_cost / (totals.output_tokens or 1)
        shares = {
            source: share.model_copy(
                update={"cost": rates.input_cost(share) * input_scale + share.output_tokens * per_output}
            )
            for source, share in shares.items()
        }
    return Usage(
        **totals.model_dump(exclude={"cost"}),
        cost=cost,
        requests=1,
        unmeasured_requests=not totals.input_tokens,
        by_source=dict(shares),
    )
