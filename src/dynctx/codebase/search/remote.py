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
    """A server that can answer for the chunks that have no local vector yet."""

    builder: str
    """The module to run in place of the plain index builder."""
    given: bytes
    """The bytes that this builder reads first from its standard input."""

    def prepare(self) -> None:
        """Load what `fill` needs."""

    def can_answer(self, view: "View", embedder: "Embedder") -> bool:
        """Return whether the server can stand in for this embedder's missing vectors now."""

    def fill(self, view: "View", embedder: "Embedder", queries: "Vectors", similarities: "Vectors") -> None:
        """Write into `similarities` the values for the chunks that have no local vector yet."""
