"""A provider's prompt cache, for billing requests that no provider saw."""

from collections.abc import Hashable, Iterable

from dynctx.events import Share

_SHORTEST_CACHED = 1024


class CacheModel:
    """Simulates a prompt cache.

    Each request reads the longest prefix at which an earlier one left a breakpoint, and writes the rest.
    """

    def __init__(self) -> None:
        self._prefixes: set[int] = set()

    def expire(self) -> None:
        self._prefixes.clear()

    def bill(self, blocks: Iterable[tuple[Hashable, int]], shared: int = 1) -> Share:
        """Return a request's input tokens, with how many of them are read from the cache and written to it.

        `blocks` is the request in order, each with its content and its tokens. There are breakpoints at its end and
        after its first `shared` blocks, which are the prompt.
        """
        key = 0
        total = 0
        read = 0
        breakpoints = []
        for count, (content, tokens) in enumerate(blocks, 1):
            key = hash((key, content))  # It identifies the whole prefix up to here.
            total += tokens
            if key in self._prefixes:
                read = total
            if count == shared and total >= _SHORTEST_CACHED:
                breakpoints.append(key)
        if total < _SHORTEST_CACHED:
            return Share(input_tokens=total)
        self._prefixes.update([*breakpoints, key])
        return Share(input_tokens=total, cache_read_tokens=read, cache_write_tokens=total - read)
