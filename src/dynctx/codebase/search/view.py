"""What the index holds, in memory, as of the last `reload`."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from dynctx.codebase.search.catalogue import Entry, Summarised
from dynctx.codebase.search.documents import content
from dynctx.codebase.search.file_priors import Traits, traits_of
from dynctx.codebase.search.store import Store
from dynctx.codebase.symbols.languages import language_of
from dynctx.codebase.symbols.modules import Modules, is_manifest
from dynctx.codebase.symbols.outline import Outline
from dynctx.codebase.symbols.uses import Parsed
from dynctx.codebase.symbols.values import Symbol
from dynctx.workspace.merkle import Merkle

_PARSED_FILES = 200
_CACHED_CHUNK_LISTS = 500
_CACHED_OUTLINES = 2000
_CACHED_NAMES = 20_000


class View:
    """The catalogue in memory, with caches of the files' chunks, outlines, lines and syntax trees."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.by_id: dict[int, Entry] = {}
        self.by_path: dict[str, Entry] = {}
        self.traits: dict[int, Traits] = {}
        self.merkle = Merkle()
        self.firsts: NDArray[np.int64] = np.zeros(0, np.int64)
        """Each file's first chunk number, in ascending order."""
        self.ends = self.firsts
        """The number after each file's last chunk, in the same order."""
        self._version: object = None
        self.chunks = lru_cache(_CACHED_CHUNK_LISTS)(store.catalogue.chunks)
        self._outline = lru_cache(_CACHED_OUTLINES)(store.catalogue.outline)
        self._lines = lru_cache(_PARSED_FILES)(self._read)
        self._parsed = lru_cache(_PARSED_FILES)(self._parse)
        self._named = lru_cache(_CACHED_NAMES)(self._find)

    def reload(self) -> None:
        """Take in whatever has changed in the catalogue since the last call."""
        catalogue = self.store.catalogue
        if (version := catalogue.version()) == self._version:
            return
        self._version = version
        vars(self).pop("summaries", None)  # This resets a cached property.
        live = catalogue.ids()
        gone = [self.by_id.pop(number) for number in self.by_id.keys() - live]
        fresh = live - self.by_id.keys()
        new = catalogue.entries(min(fresh)) if fresh else []
        new = [entry for entry in new if entry.id in fresh]
        for entry in gone:
            del self.by_path[entry.path], self.traits[entry.id]
            self.merkle.put(entry.path, None)
        for entry in new:
            self.by_id[entry.id] = self.by_path[entry.path] = entry
            self.traits[entry.id] = traits_of(entry.path)
            self.merkle.put(entry.path, entry.digest)
        new_paths = {entry.path for entry in new}
        if {entry.path for entry in gone} != new_paths or any(map(is_manifest, new_paths)):
            for name in ("modules", "by_name"):
                vars(self).pop(name, None)
        if gone or new:
            self._named.cache_clear()
            for name in ("main_runs", "main_files"):
                vars(self).pop(name, None)
            self.firsts = np.array(sorted(self.by_id), np.int64)
            self.ends = self.firsts + np.array([self.by_id[each].chunks for each in self.firsts.tolist()], np.int64)
            for table in self.store.lexical.tables:
                table.reload()

    def runs(self, wanted: Callable[[Entry], bool]) -> list[tuple[int, int]]:
        """Return the chunk numbers of the wanted files, as few ranges as possible."""
        found: list[tuple[int, int]] = []
        for entry in filter(wanted, map(self.by_id.__getitem__, self.firsts.tolist())):
            start = found.pop()[0] if found and found[-1][1] == entry.id else entry.id
            found.append((start, entry.id + max(1, entry.chunks)))
        return found

    @cached_property
    def main_runs(self) -> list[tuple[int, int]]:
        """The ranges of chunk numbers of the product's own code."""
        return self.runs(lambda entry: self.traits[entry.id].main)

    @cached_property
    def main_files(self) -> list[Entry]:
        """The files of the product's own code that have any text."""
        return [entry for entry in self.by_id.values() if entry.chunks and self.traits[entry.id].main]

    @cached_property
    def summaries(self) -> dict[str, Summarised]:
        return self.store.catalogue.summaries()

    def unsummarised(self) -> list[Entry]:
        """Return the source files whose present text the reranker has not read."""
        known = self.summaries
        return [each for each in self.main_files if each.path not in known or known[each.path].digest != each.digest]

    def owners(self, chunks: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the number of each chunk's file, or -1 if the chunk is no longer in use."""
        places = np.searchsorted(self.firsts, chunks, side="right") - 1
        return np.where((places >= 0) & (chunks < self.ends[places]), self.firsts[places], -1)

    @cached_property
    def modules(self) -> Modules:
        return Modules(self.by_path, lambda path: "\n".join(self.lines(path)))

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """The paths for each file name, with and without its suffix."""
        found = defaultdict(list)
        for path in self.by_path:
            name = path.rpartition("/")[2]
            for key in {name, name.rpartition(".")[0]}:
                found[key].append(path)
        return dict(found)

    def paths(self) -> list[str]:
        return sorted(self.by_path)

    def problem(self, path: str) -> str:
        """Return why a file could not be read or parsed in full, or an empty string."""
        return entry.problem if (entry := self.by_path.get(path)) else "is not indexed"

    def lines(self, path: str) -> list[str]:
        return self._lines(path, entry.id) if (entry := self.by_path.get(path)) else []

    def outline(self, path: str) -> Outline:
        return self._outline(entry.id) if (entry := self.by_path.get(path)) else Outline([], [])

    def parsed(self, path: str) -> Parsed | None:
        return self._parsed(path, entry.id) if (entry := self.by_path.get(path)) else None

    def named(self, name: str) -> list[Symbol]:
        """Return the definitions of a name, or of `Class.name`."""
        return self._named(name)

    def names_near(self, name: str) -> list[str]:
        """Return defined names that start with the same two characters, the first in either case."""
        starts = {name[:2], name[:1].swapcase() + name[1:2]}
        return [found for start in starts for found in self.store.catalogue.names_between(start, start + "~")]

    def _find(self, name: str) -> list[Symbol]:
        paths = sorted({self.by_id[file].path for file in self.store.catalogue.definers(name) if file in self.by_id})
        return [
            Symbol(path, each)
            for path in paths
            for each in self.outline(path).definitions
            if name in (each.name, each.qualified)
        ]

    def _read(self, path: str, _version: int) -> list[str]:
        """Read a file's lines. `_version` is unused, and only keys the cache."""
        return content(f"{self.store.root}/{path}", self.store.largest).text.split("\n")

    def _parse(self, path: str, _version: int) -> Parsed | None:
        language = language_of(path)
        return Parsed(language, text.encode()) if language and (text := "\n".join(self.lines(path))) else None
