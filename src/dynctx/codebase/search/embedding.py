"""Which embedder a search index uses, and having it open in this process without downloading anything."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from dynctx.errors import DynctxError

if TYPE_CHECKING:
    from dynctx.codebase.embedders.base import Embedder
    from dynctx.codebase.search.catalogue import Catalogue

RETRY_SECONDS = 300
"""How long to leave it after a build has failed, or found no embedder."""


class Embedding:
    """The embedders that are wanted, in order. The builder chooses one, and records that in the catalogue."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.is_wanted = bool(names) and names[0].lower() != "none"
        self.embedder: Embedder | None = None
        """The one that made the index's vectors, once `follow` has opened it."""

    @cached_property
    def first_choice(self) -> "Embedder | None":
        """The first of the wanted embedders, if it is on this machine already."""
        return _opened(self.names[0])

    def follow(self, catalogue: "Catalogue") -> None:
        """Open the embedder that the builder has chosen, or drop one that is no longer its choice."""
        name = catalogue.fact("embedder") if self._is_chosen(catalogue) else None
        if name and not self.embedder:
            self.embedder = (name == self.names[0] and self.first_choice) or _opened(name)
        if self.embedder and not (name and self.embedder.identity == catalogue.fact("identity")):
            self.embedder = None
            vars(self).pop("first_choice", None)  # This resets a cached property.

    def was_sought_in_vain(self, catalogue: "Catalogue") -> bool:
        """Return whether a build looked for these embedders a short time ago, and found none."""
        found_none = self._is_chosen(catalogue) and not catalogue.fact("embedder")
        return found_none and time.time() <= float(catalogue.fact("tried") or 0) + RETRY_SECONDS

    def _is_chosen(self, catalogue: "Catalogue") -> bool:
        return catalogue.fact("embedders") == repr(self.names)


def _opened(name: str) -> "Embedder | None":
    from dynctx.codebase.embedders import open_embedder

    with suppress(DynctxError):
        return open_embedder(name, fetch=False)
    return None
