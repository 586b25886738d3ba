"""A request as a list of exchanges, each known by a hash of all that leads up to its end.

The hashes leave out cache marks and reasoning, which clients move and drop. So they tell which earlier requests a new
one continues, whatever subagents, side requests and rewinds came between.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import xxhash
from pydantic_core import to_json

from dynctx.gateway.formats.base import Format, Json


@dataclass(frozen=True)
class Outline:
    """One request. Its first exchange has what came before the model's first message."""

    format: Format
    body: Json
    exchanges: list[list[Json]]
    hashes: list[str]

    @classmethod
    def of(cls, format: Format, body: Json, latest: Callable[[str], "Outline | None"]) -> "Outline":
        """`latest` gives the last request that had a first hash. What is unchanged since is not hashed again."""
        exchanges: list[list[Json]] = [[]]
        for is_models, messages in groupby(format.messages(body), format.is_models):
            if is_models:
                exchanges.append([])
            exchanges[-1] += messages

        def hashed(before: str, exchange: list[Json]) -> str:
            return xxhash.xxh3_128_hexdigest(to_json([before, *map(format.identity, exchange)]))

        hashes = [hashed(type(format).__name__, exchanges[0])]
        earlier = latest(hashes[0])
        for step, exchange in enumerate(exchanges[1:], 1):
            if earlier and earlier.exchanges[step : step + 1] == [exchange] and earlier.hashes[step - 1] == hashes[-1]:
                hashes.append(earlier.hashes[step])
            else:
                hashes.append(hashed(hashes[-1], exchange))
        return cls(format, body, exchanges, hashes)

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def may_be_folded(self) -> bool:
        """Whether the model has tools to follow a pointer with, and is not asked to continue words of its own."""
        last = self.exchanges[-1]
        return bool(self.body.get("tools") and last) and not self.format.is_models(last[-1])
