"""What a search index needs of a server that holds vectors."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from dynctx.codebase.embedders.base import Embedder, Vectors
    from dynctx.codebase.search.view import View

PROBLEM = "team problem"
"""The fact in the catalogue that says why the last sync failed."""
SEARCHABLE = "team searchable"
"""The fact in the catalogue that names the embedder for which the server can answer for most files."""


class Remote(Protocol):
    builder: str
    """The module to run in the place of `dynctx.codebase.search.builder`."""
    given: bytes
    """What that reads first from its input."""

    def prepare(self) -> None:
        """Load what `fill` needs."""

    def can_answer(self, view: "View", embedder: "Embedder") -> bool: ...

    def fill(self, view: "View", embedder: "Embedder", queries: "Vectors", similarities: "Vectors") -> None:
        """Put in the similarities of the chunks that have no vector here yet."""
