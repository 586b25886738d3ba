"""A project's indexes, the one tree of files that they all follow, and the questions that they answer."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Protocol, TypeVar, get_args

from dynctx.codebase.definitions import ProjectDefinitions
from dynctx.codebase.grep.manager import GrepIndex
from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.scope import Scope
from dynctx.codebase.search.corruption import again_if_cleared
from dynctx.codebase.search.hits import Hit
from dynctx.codebase.search.manager import SearchIndex
from dynctx.codebase.team.membership import Membership
from dynctx.config.paths import index_folder
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.policy.guards import Guards
from dynctx.workspace.index_process import Progress
from dynctx.workspace.tree import Tree

if TYPE_CHECKING:
    from dynctx.codebase.symbols.places import Place

SymbolQuestion = Literal[
    "def", "refs", "callers", "callees", "subclasses", "implementations", "blast", "outline", "conventions"
]

_LARGEST_SOURCE = 1_000_000
_LARGEST_CONTEXT = 20_000_000
"""The sizes in bytes of the largest files that are indexed, in a project and in a session's context folder."""
_LONGEST_NAME = 4000

_Item = TypeVar("_Item")


class Answer(NamedTuple, Generic[_Item]):
    """The results of a search or a symbol question."""

    items: list[_Item]
    notes: list[str]
    """What may be missing, and why."""


class Index(Protocol):
    """What every index can do."""

    def build(self, progress: Progress | None = None) -> None:
        """Bring the index up to date, and wait for that."""

    def status(self) -> dict[str, Any] | None:
        """Return figures about the index, or None if it has not been built."""

    def clear(self) -> None:
        """Delete the index from the disk."""

    def close(self) -> None:
        """Stop any build and release the index."""


class Indexes:
    """The indexes of one folder.

    In its methods, `wait` is how many seconds to wait for a build. None waits until the build is done.
    """

    def __init__(self, root: Path, settings: Settings, *, stored_in: Path | None = None) -> None:
        """Pass `stored_in` if `root` is one of our own folders. No ignore rule applies, and the index is kept there."""
        self.root = root
        self._is_own_folder = stored_in is not None
        self._guards = Guards(root, settings)
        self.tree = Tree(root, watch=settings.watch, no_ignore=self._is_own_folder)
        self.grep = GrepIndex(self.tree, settings.grep_index)
        largest = _LARGEST_CONTEXT if self._is_own_folder else _LARGEST_SOURCE
        self.team = Membership(root, settings, wanted=not (self._is_own_folder or settings.isolated))
        folder = stored_in or index_folder(root)
        reranker = "" if self._is_own_folder else settings.chosen_reranker
        self.ranked = SearchIndex(
            self.tree, folder, settings.embedder, self._concealer, largest, self.team.remote(), reranker
        )
        self._all: dict[str, Index] = {"grep": self.grep, "search": self.ranked}

    def named(self, name: str | None) -> dict[str, Index]:
        """Return the index called `name`, or all of them for None. The symbol graph is part of the search index."""
        name = name and name.lower().replace("symbols", "search")
        if name is not None and name not in self._all:
            raise DynctxError(f"There is no index {name!r}. The indexes are {', '.join(self._all)} and symbols.")
        return {key: index for key, index in self._all.items() if name in (None, key)}

    @again_if_cleared
    def search(
        self, query: str, count: int, path: Path | None, wait: float | None = None, progress: Progress | None = None
    ) -> Answer[Hit]:
        """Return the `count` best hits for `query` within `path`."""
        from dynctx.codebase.search import ranking, weights
        from dynctx.codebase.search.query import LONGEST

        if count < 1:
            raise DynctxError("Ask for at least one hit.")
        within = self._within(path)
        with self.ranked.current(wait, progress=progress) as current:
            view = current.view
            hits = ranking.search(current, query, weights.for_project(self.root), count, within, self._shown())
            # A search with no time to wait is only a suggestion after a grep, which is no reason to fetch a model.
            if wait != 0 and current.reranker and current.reranker.is_behind(view):
                current.reranker.start()
            if within and not hits:
                indexed = any(entry.chunks and name.startswith(within) for name, entry in view.by_path.items())
                if not indexed:
                    problem = view.problem(within) if within in view.by_path else ""
                    reason = problem or "is empty, ignored, hidden or not text"
                    current.notes.append(f"Nothing there is indexed: it {reason}. grep can search it.")
            if len(query) > LONGEST:
                current.notes.append(f"Only the query's first {LONGEST:,} characters were used.")
            return Answer(hits, current.notes)

    @again_if_cleared
    def symbols(
        self, kind: str, name: str, wait: float | None = None, progress: Progress | None = None
    ) -> Answer["Place"]:
        """Answer a `SymbolQuestion` about `name`. For `conventions`, the whole answer is in the notes."""
        from dynctx.codebase.symbols.conventions import conventions
        from dynctx.codebase.symbols.graph import Graph

        if kind.lower() not in (kinds := get_args(SymbolQuestion)):
            raise DynctxError(f"There is no kind {kind!r}. Give one of {', '.join(kinds)}, and then the name.")
        kind = kind.lower()
        if len(name) > _LONGEST_NAME:
            raise DynctxError(f"A name may have at most {_LONGEST_NAME:,} characters.")
        if kind != "conventions" and not name.strip():
            raise DynctxError(f"{kind} needs a {'path' if kind == 'outline' else 'name'}.")
        if kind != "outline":
            name = name.removeprefix(f"{self.root}/").encode(errors="replace").decode()
        if kind in ("outline", "conventions") or (kind == "blast" and os.path.isfile(self.root / name)):  # noqa: PTH113
            name = self._within(self.root / name)
        with self.ranked.current(wait, vectors=False, progress=progress) as current:
            if kind == "conventions":
                return Answer([], conventions(current.view, self._shown(), name) + current.notes)
            graph = Graph(current.view, self._mentions, self._shown())
            questions = {
                "def": graph.definitions,
                "refs": graph.refs,
                "callers": graph.callers,
                "callees": graph.callees,
                "subclasses": graph.subtypes,
                "implementations": graph.subtypes,
                "blast": graph.blast,
                "outline": graph.outline,
            }
            places = questions[kind](name)
            return Answer(places, graph.notes + current.notes)

    def definitions(self) -> ProjectDefinitions:
        """Return a way to find definitions by name that waits for no index."""
        return ProjectDefinitions(self.root, self.grep, self._shown())

    def paths(self) -> list[str]:
        """Return the project's files as they are now, relative to the root."""
        with self.tree.lock:
            self.tree.refresh()
            return list(self.tree.state.files)

    def close(self) -> None:
        for index in self._all.values():
            index.close()
        self.team.close()
        self.tree.close()

    def _within(self, path: Path | None) -> str:
        """Return `path` as the index writes it: relative, with a slash after a folder, and empty for the root."""
        place = (path or self.root).resolve()
        if not place.exists():
            raise DynctxError(f"{path} does not exist.")
        if not place.is_relative_to(self.root):
            raise DynctxError(f"{path} is outside the project, and so not indexed. grep can search it.")
        if place == self.root:
            return ""
        relative = str(place.relative_to(self.root))
        return f"{relative}/" if place.is_dir() else relative

    def _mentions(self, word: str) -> dict[str, dict[int, str]]:
        """Return the lines that hold `word` as a whole word, by file and by number."""
        search = self.grep.search(Pattern((word,), fixed=True, word=True), Scope(self.root, hidden=True))
        return {
            path.removeprefix("./"): dict(zip(numbers, texts, strict=True)) for path, numbers, texts in sorted(search)
        }

    def _concealer(self) -> Callable[[str], bool]:
        """Return a test for whether an absolute path is hidden from the agent."""
        return (lambda _: False) if self._is_own_folder else self._guards.concealer()

    def _shown(self) -> Callable[[str], bool]:
        """Return a test for whether a relative path may be shown to the agent."""
        conceals = self._concealer()
        return lambda path: not conceals(f"{self.root}/{path}")
