"""A request as a list of exchanges, each known by a hash of all that leads up to its end.

The hashes leave out cache marks and reasoning, which clients move and drop. So they tell which earlier requests a new
one continues, whatever subagents, side requests and rewinds came between.
"""

from dataclasses import dataclass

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
    def of(cls, format: Format, body: Json) -> "Outline":
        exchanges: list[list[Json]] = [[]]
        hashes = []
        chain = xxhash.xxh3_128(type(format).__name__.encode())
        was_models = False
        for message in format.messages(body):
            is_models = format.is_models(message)
            if is_models and not was_models:
                hashes.append(chain.hexdigest())
                exchanges.append([])
            was_models = is_models
            exchanges[-1].append(message)
            chain.update(to_json(format.identity(message)))
        return cls(format, body, exchanges, [*hashes, chain.hexdigest()])

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def awaits_the_model(self) -> bool:
        """Whether it ends as a conversation's request does, and not with words for the model to go on from."""
        return bool(self.exchanges[-1]) and not self.format.is_models(self.exchanges[-1][-1])
