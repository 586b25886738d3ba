"""A project's indexes, the one tree of files that they all follow, and the questions that they answer."""

import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Protocol, TypeVar, get_args

from dynctx.config import Settings
from dynctx.errors import DynctxError
from dynctx.grep.keeper import GrepIndex
from dynctx.grep.plan import Pattern
from dynctx.grep.scope import Scope
from dynctx.places import index_folder
from dynctx.policy.concealment import file_concealer
from dynctx.search.damage import again_if_cleared
from dynctx.search.hits import Hit
from dynctx.search.keeper import SearchIndex
from dynctx.search.remote import Remote
from dynctx.team.link import Link, link_of
from dynctx.workspace.jobs import Progress
from dynctx.workspace.tree import Tree

if TYPE_CHECKING:
    from dynctx.symbols.graph import Place
    from dynctx.team.sync import Report

SymbolQuestion = Literal["def", "refs", "callers", "callees", "blast", "outline", "conventions"]

_LARGEST_SOURCE, _LARGEST_CONTEXT = 1_000_000, 20_000_000

_TEAM_SECONDS = 60

_Item = TypeVar("_Item")


class Answer(NamedTuple, Generic[_Item]):
    items: list[_Item]
    notes: list[str]
    """What may be missing, and why."""


class Index(Protocol):
    def build(self, progress: Progress | None = None) -> None: ...

    def status(self) -> dict[str, Any] | None: ...

    def clear(self) -> None: ...

    def close(self) -> None: ...


class Indexes:
    """`wait` is how many seconds a question may wait for a build; None is until it is done."""

    def __init__(self, root: Path, settings: Settings, *, stored_in: Path | None = None) -> None:
        """With `stored_in`, `root` is a folder of ours, where no ignore rule applies."""
        self.root, self._settings, self._ours = root, settings, stored_in is not None
        self.tree = Tree(root, watch=settings.watch, no_ignore=self._ours)
        self.grep = GrepIndex(self.tree, settings.grep_index)
        largest = _LARGEST_CONTEXT if self._ours else _LARGEST_SOURCE
        self._link: Link | None = None
        self._team_problem: DynctxError | None = None
        self._closing, self._syncing = threading.Event(), list[threading.Thread]()
        self.ranked = SearchIndex(
            self.tree, stored_in or index_folder(root), settings.embedder, self._concealer, largest, self._team()
        )
        self._all: dict[str, Index] = {"grep": self.grep, "search": self.ranked}

    def named(self, name: str | None) -> dict[str, Index]:
        """With None, all. The symbol graph is part of the search index."""
        name = name and name.lower().replace("symbols", "search")
        if name is not None and name not in self._all:
            raise DynctxError(f"There is no index {name!r}. The indexes are {', '.join(self._all)} and symbols.")
        return {key: index for key, index in self._all.items() if name in (None, key)}

    @again_if_cleared
    def search(
        self, query: str, count: int, path: Path | None, wait: float | None = None, progress: Progress | None = None
    ) -> Answer[Hit]:
        from dynctx.search import ranking, weights

        if count < 1:
            raise DynctxError("Ask for at least one hit.")
        within = self._within(path)
        with self.ranked.current(wait, progress=progress) as current:
            view = current.view
            hits = ranking.search(current, query, weights.for_project(self.root), count, within, self._shown())
            if (
                not hits
                and within
                and not any(each.chunks and name.startswith(within) for name, each in view.by_path.items())
            ):
                reason = (within in view.by_path and view.problem(within)) or "is empty, ignored, hidden or not text"
                current.notes.append(f"Nothing there is indexed: it {reason}. grep can search it.")
            return Answer(hits, current.notes)

    @again_if_cleared
    def symbols(
        self, kind: str, name: str, wait: float | None = None, progress: Progress | None = None
    ) -> Answer["Place"]:
        """For `conventions` the answer is all notes."""
        from dynctx.symbols.conventions import conventions
        from dynctx.symbols.graph import Graph

        if (kind := kind.lower()) not in get_args(SymbolQuestion):
            raise DynctxError(f"There is no kind {kind!r}. The kinds are {', '.join(get_args(SymbolQuestion))}.")
        if kind != "conventions" and not name.strip():
            raise DynctxError(f"{kind} needs a {'path' if kind == 'outline' else 'name'}.")
        name = name.removeprefix(f"{self.root}/").encode(errors="replace").decode() if kind != "outline" else name
        if kind in ("outline", "conventions") or (kind == "blast" and os.path.isfile(self.root / name)):  # noqa: PTH113
            name = self._within(self.root / name)
        with self.ranked.current(wait, vectors=False, progress=progress) as current:
            if kind == "conventions":
                return Answer([], conventions(current.view, self._shown(), name) + current.notes)
            graph = Graph(current.view, self._mentions, self._shown())
            if kind in ("refs", "callers"):
                places = graph.references(name, calls_only=kind == "callers")
            else:
                places = {
                    "def": graph.definitions,
                    "callees": graph.callees,
                    "blast": graph.blast,
                    "outline": graph.outline,
                }[kind](name)
            return Answer(places, graph.notes + current.notes)

    def paths(self) -> list[str]:
        with self.tree.lock:
            self.tree.refresh()
            return list(self.tree.state.files)

    def sync_with_team(self, progress: Progress) -> "Report":
        from dynctx.search.store import Store
        from dynctx.team.sync import sync

        if not self._link:
            raise self._team_problem or DynctxError("Set DYNCTX_TEAM_URL, DYNCTX_TEAM_TOKEN and DYNCTX_TEAM_KEY.")
        with self.ranked.current(None, vectors=False, progress=progress) as current:
            store = Store(self.root, current.view.store.folder, current.view.store.largest)
        with closing(store.catalogue), store.embedding:
            if not (embedder := store.choose_embedder(self._settings.embedder)):
                raise DynctxError(f"There are no vectors to share: {store.catalogue.fact('problem')}.")
            return sync(store, embedder, self._link, progress)

    def warnings(self) -> list[str]:
        return [f"The team index is not used. {self._team_problem}"] * bool(self._team_problem)

    def keep_team_in_sync(self) -> None:
        """In the background, now and whenever files have changed."""

        def work() -> None:
            synced = None
            while True:
                with suppress(DynctxError, OSError):
                    with self.ranked.current(None, vectors=False) as current:
                        state, failed = current.view.merkle.entries(), current.view.store.catalogue.fact("team problem")
                    if state != synced or failed:
                        self.ranked.run_builder()
                        synced = state
                if self._closing.wait(_TEAM_SECONDS):
                    return

        if self._link:
            self._syncing.append(threading.Thread(target=work, name="team sync", daemon=True))
            self._syncing[-1].start()

    def _team(self) -> Remote | None:
        try:
            self._link = None if self._ours or self._settings.isolated else link_of(self.root, self._settings)
        except DynctxError as error:
            self._team_problem = error
        if not self._link:
            return None
        from dynctx.team.remote import TeamRemote

        return TeamRemote(self._link)

    def close(self) -> None:
        self._closing.set()
        for index in self._all.values():
            index.close()
        for thread in self._syncing:
            thread.join()
        self.tree.close()

    def _within(self, path: Path | None) -> str:
        place = (path or self.root).resolve()
        if not place.exists():
            raise DynctxError(f"{path} does not exist.")
        if not place.is_relative_to(self.root):
            raise DynctxError(f"{path} is outside the project, and so not indexed. grep can search it.")
        return "" if place == self.root else f"{place.relative_to(self.root)}{'/' * place.is_dir()}"

    def _mentions(self, word: str) -> list[str]:
        search = self.grep.search(Pattern((word,), fixed=True, word=True), Scope(self.root, hidden=True))
        return sorted({found.path.removeprefix("./") for found in search})

    def _concealer(self) -> Callable[[str], bool]:
        return (lambda _: False) if self._ours else file_concealer(self.root, self._settings.deny)

    def _shown(self) -> Callable[[str], bool]:
        conceals = self._concealer()
        return lambda path: not conceals(f"{self.root}/{path}")
