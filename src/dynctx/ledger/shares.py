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
        return self.tokens or self.estimate


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers in proportion to `weights` that sum to `total`."""
    weights = weights if any(weights) else [1] * len(weights)
    whole, running, given, parts = sum(weights), 0, 0, []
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
        """Tokens in the next request: the provider's last count, plus estimates for what is new."""
        new = self.pieces[self._measured :]
        return self._by_source.total() + sum(piece.size for piece in new)

    def sizes(self) -> Counter[str]:
        """`size`, by source."""
        sizes = self._by_source.copy()
        for piece in self.pieces[self._measured :]:
            sizes[piece.source] += piece.size
        return sizes

    def measure(self, input_tokens: int) -> None:
        if not input_tokens:
            return
        growth = input_tokens - self._by_source.total()
        if growth < 0 or (growth > 0) != (self._measured < len(self.pieces)):
            # The provider dropped or recounted something of its own accord.
            self.replace(self.pieces)
            growth = input_tokens
        new = self.pieces[self._measured :]
        for piece, tokens in zip(new, apportion(growth, [p.size for p in new]), strict=True):
            piece.tokens = tokens
            self._by_source[piece.source] += tokens
        self._measured = len(self.pieces)

    def charge(self, totals: Share, written: Sequence[Piece], prices: PriceList) -> Usage:
        """The bill for the request just made, in which the model wrote the pieces `written`."""
        self.measure(totals.input_tokens)
        inputs = self._by_source if totals.input_tokens else Counter[str]()
        after_read = self._last(totals.input_tokens - totals.cache_read_tokens)
        uncached = self._last(totals.input_tokens - totals.cache_read_tokens - totals.cache_write_tokens)
        written = written or [Piece("assistant", 1)]
        outputs: Counter[str] = Counter()
        for piece, n in zip(written, apportion(totals.output_tokens, [p.estimate for p in written]), strict=True):
            outputs[piece.source] += n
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

    def _last(self, tokens: int) -> Counter[str]:
        """Whose the last `tokens` of the request are."""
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
    return _priced(totals, {source: SourceShare(**totals.model_dump(exclude={"cost"}), cost=None)}, prices)


def _priced(totals: Share, shares: Mapping[str, SourceShare], prices: PriceList) -> Usage:
    cost = None
    if (costs := prices.cost(totals)) and (rates := prices.rates):
        cost = sum(costs)
        per_input = costs[0] / (rates.input_cost(totals) or 1)
        per_output = costs[1] / (totals.output_tokens or 1)
        shares = {
            source: share.model_copy(
                update={"cost": rates.input_cost(share) * per_input + share.output_tokens * per_output}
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
