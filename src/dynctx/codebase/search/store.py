"""A project's search index on the disk, and bringing it up to date."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from more_itertools import constrained_batches

from dynctx.codebase.embedders import first_available
from dynctx.codebase.embedders.base import Embedder, Vectors
from dynctx.codebase.search.catalogue import Catalogue
from dynctx.codebase.search.chunks import Chunk
from dynctx.codebase.search.documents import Document, analysed, embedded_texts
from dynctx.codebase.search.lexical import Lexical
from dynctx.codebase.search.vectors import Matrix, cached_vectors
from dynctx.config.paths import private_folder
from dynctx.workspace.index_process import Progress
from dynctx.workspace.workers import batches, in_parallel

_BATCH_BYTES = 1_000_000
_SECONDS_BETWEEN_COMMITS = 8
_CHUNKS_A_QUICK_BATCH = 3000
_CHUNKS_A_SLOW_BATCH = 64

Spread = Callable[[Callable[[Any], Any], Iterator[Any]], Iterable[Any]]
"""How work is spread over jobs: `map`, or `in_parallel`."""


class Change(NamedTuple):
    """A file's new state. If `digest` is None, the file has gone."""

    path: str
    stamp: int
    digest: bytes | None


class _Unembedded(NamedTuple):
    id: int
    path: str
    digest: bytes
    chunks: list[Chunk]


class Store:
    """The catalogue, BM25 indexes and vectors in one folder.

    Hold `lock` to change its files, and `embedding` to change its vectors.
    """

    def __init__(self, root: Path, folder: Path, largest: int) -> None:
        self.root = root
        self.folder = private_folder(folder)
        self.largest = largest
        self.lock = FileLock(folder.with_suffix(".lock"), mode=0o600)
        self.embedding = FileLock(folder.with_suffix(".embedding"), mode=0o600)
        with FileLock(folder.with_suffix(".opening"), mode=0o600):
            self.catalogue = Catalogue(folder / "catalogue.db")
            self.lexical = Lexical(folder)
        self._matrices: dict[str, Matrix] = {}

    def matrix(self, embedder: Embedder) -> Matrix:
        """Return the matrix of this embedder's vectors."""
        return self._matrices.setdefault(embedder.identity, Matrix(self.folder / f"{embedder.identity}.vectors"))

    def apply(
        self, changes: Sequence[Change], known: dict[str, tuple[int, bytes]], spread: Spread, progress: Progress
    ) -> None:
        """Index the changed files, and remove those that have gone.

        `known` has each indexed file's number and digest. The work is committed as it goes, so an interruption loses
        only the last few seconds.
        """
        stamps = {path: stamp for path, stamp, digest in changes if digest and known.get(path, (0, b""))[1] != digest}
        retired = [known[path][0] for path, _, digest in changes if not digest and path in known]
        added: list[tuple[int, int, Document]] = []
        next_number = int(self.catalogue.fact("next") or 0)
        done = 0
        due = time.monotonic() + _SECONDS_BETWEEN_COMMITS
        try:
            progress(done, len(stamps))
            work = partial(_analyse, str(self.root), self.largest)
            for documents in spread(work, batches(self.root, sorted(stamps), _BATCH_BYTES)):
                for document in documents:
                    self.lexical.add(next_number, document)
                    added.append((next_number, stamps[document.path], document._replace(terms=[], symbols=[])))
                    if document.path in known:
                        retired.append(known[document.path][0])
                    next_number += max(1, len(document.chunks))
                if time.monotonic() > due:
                    self._commit(retired, added, next_number)
                    retired = []
                    added = []
                    due = time.monotonic() + _SECONDS_BETWEEN_COMMITS
                done += len(documents)
                progress(done, len(stamps))
            self._commit(retired, added, next_number)
        finally:
            for table in self.lexical.tables:
                table.finish()

    def choose_embedder(self, names: Sequence[str]) -> Embedder | None:
        """Open and record the first of `names` that is available, and delete any other embedder's vectors.

        The one in use is kept while it is listed, so that a hub's outage does not throw its vectors away.
        """
        used = self.catalogue.fact("embedder")
        same_list = self.catalogue.fact("embedders") == repr(list(names))
        chosen, reasons = first_available([used, *names] if used and same_list else names)
        name, identity = (chosen[0], chosen[1].identity) if chosen else ("", "")
        facts = {"embedder": name, "identity": identity, "embedders": repr(list(names)), "problem": "; ".join(reasons)}
        self.catalogue.record(
            facts | {"tried": str(time.time())}, embed_again=identity != self.catalogue.fact("identity")
        )
        for file in self.folder.glob("*.vectors"):
            if file.stem != identity:
                file.unlink()
        return chosen[1] if chosen else None

    def embed(self, embedder: Embedder, spread: Spread, progress: Progress) -> None:
        """Make the vectors of every file that lacks them."""
        global _embedder
        _embedder = embedder
        waiting = self.catalogue.unembedded()
        done = 0
        work = partial(_embed, str(self.root), self.largest, None if spread is in_parallel else embedder)
        files = (
            _Unembedded(number, path, digest, self.catalogue.chunks(number)) for number, path, digest, _ in waiting
        )
        size = _CHUNKS_A_QUICK_BATCH if embedder.is_quick else _CHUNKS_A_SLOW_BATCH
        for batch in spread(work, constrained_batches(files, size, None, lambda each: len(each.chunks), strict=False)):
            if made := {number: vectors for number, vectors in batch if vectors is not None}:
                self.catalogue.mark_embedded(made, self.matrix(embedder).write(made))
            done += len(batch)
            progress(done, len(waiting))

    def _commit(self, retired: list[int], added: list[tuple[int, int, Document]], next_number: int) -> None:
        """Write to all the stores. The catalogue loses files first and gains them last, so that a crash is safe."""
        if retired or added:
            self.catalogue.retire(retired, next_number)
            for table in self.lexical.tables:
                for number in retired:
                    table.remove(number)
                table.commit()
            self.catalogue.add(added)


_embedder: Embedder | None = None
"""The embedder in use. Forked workers inherit it, which spares each job a copy of the model."""


def _analyse(root: str, largest: int, paths: Sequence[str]) -> list[Document]:
    return [analysed(root, largest, path) for path in paths]


def _embed(
    root: str, largest: int, embedder: Embedder | None, files: Sequence[_Unembedded]
) -> list[tuple[int, Vectors | None]]:
    """Return each file's number and vectors. A file that has changed since it was indexed gets None."""
    embedder = embedder or _embedder
    assert embedder
    texts: list[str] = []
    places: dict[int, slice] = {}
    for number, path, digest, chunks in files:
        if (own := embedded_texts(f"{root}/{path}", largest, digest, chunks)) is not None:
            places[number] = slice(len(texts), len(texts) + len(own))
            texts += own
    vectors = cached_vectors(embedder, texts) if texts else None
    return [
        (each.id, vectors[places[each.id]] if vectors is not None and each.id in places else None) for each in files
    ]
