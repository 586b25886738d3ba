"""The team's server as a search index sees it: a builder that syncs, and similarities while vectors are missing."""

import marshal
import time
from contextlib import closing
from typing import TYPE_CHECKING

from dynctx.codebase.search.remote import SEARCHABLE
from dynctx.codebase.team.link import Link

if TYPE_CHECKING:
    from dynctx.codebase.embedders.base import Embedder, Vectors
    from dynctx.codebase.search.view import View

_TIMEOUT = 2.0
_REST_SECONDS = 60


class TeamRemote:
    """The `Remote` for a team's server. After a failure it is not asked again for a while."""

    builder = "dynctx.codebase.team.sync"

    def __init__(self, link: Link) -> None:
        self._link = link
        self._resting_until = 0.0
        self.given = marshal.dumps(tuple(link))

    def prepare(self) -> None:
        from dynctx.config.network import trusted

        trusted()

    def can_answer(self, view: "View", embedder: "Embedder") -> bool:
        return time.monotonic() >= self._resting_until and view.store.catalogue.fact(SEARCHABLE) == embedder.identity

    def fill(self, view: "View", embedder: "Embedder", queries: "Vectors", similarities: "Vectors") -> None:
        """Fill in the server's similarities. A chunk that it does not name gets the lowest score that it gave."""
        from dynctx.codebase.team.client import Client, Unreachable

        waiting = {path: (first, count) for first, path, _, count in view.store.catalogue.unembedded()}
        client = Client(self._link, embedder.identity, queries.shape[1], timeout=_TIMEOUT, patient=False)
        try:
            with closing(client):
                answers = [client.search(query) for query in queries]
        except Unreachable:
            self._resting_until = time.monotonic() + _REST_SECONDS
            raise
        for row, hits in zip(similarities, answers, strict=True):
            least = min((score for *_, score in hits), default=0)
            for first, count in waiting.values():
                row[first : first + count] = least
            for path, place, score in hits:
                first, count = waiting.get(path, (0, 0))
                if 0 <= place < count:
                    row[first + place : first + place + 1] = score
