"""A provider's prompt cache, for billing requests that no provider saw."""

from collections.abc import Collection, Hashable, Sequence

from dynctx.events import Share

SHORTEST_CACHED = 1024

_BLOCKS_LOOKED_BACK = 20


class CacheModel:
    """Simulates Anthropic's prompt cache.

    A request writes an entry at each of its breakpoints. It reads the longest entry that ends at one of them, or up to
    20 blocks before one. An entry lasts for `seconds` from when it was last written or read.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._last_used: dict[int, float] = {}
        self._last_entries: list[int] = []

    def bill(self, blocks: Sequence[tuple[Hashable, int]], breakpoints: Collection[int], now: float) -> Share:
        """Return a request's input tokens, with how many of them are read from the cache and written to it.

        `blocks` is the request in order, each with its content and its tokens. Each of `breakpoints` is a number of
        blocks, and the request's end is one too.
        """
        keys = [0]  # Each identifies the whole prefix of so many blocks.
        totals = [0]
        for content, tokens in blocks:
            keys.append(hash((keys[-1], content)))
            totals.append(totals[-1] + tokens)
        marks = [mark for mark in {*breakpoints, len(blocks)} if totals[mark] >= SHORTEST_CACHED]
        if not marks:
            return Share(input_tokens=totals[-1])
        in_reach = (count for mark in marks for count in range(max(1, mark - _BLOCKS_LOOKED_BACK), mark + 1))
        hit = max((count for count in in_reach if self._is_alive(keys[count], now)), default=0)
        self._last_entries = [keys[mark] for mark in marks]
        self._last_used |= dict.fromkeys([keys[hit], *self._last_entries], now)
        return Share(
            input_tokens=totals[-1], cache_read_tokens=totals[hit], cache_write_tokens=totals[-1] - totals[hit]
        )

    def refresh(self, now: float) -> None:
        """Keep the last request's entries alive, as sending it again would."""
        self._last_used |= dict.fromkeys(self._last_entries, now)

    def _is_alive(self, key: int, now: float) -> bool:
        return key in self._last_used and now - self._last_used[key] <= self.seconds
