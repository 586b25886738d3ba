"""Syncing a search index with the team's server. As a program, it takes the place of the plain index builder.

Every step can be repeated, and the server is asked what it lacks rather than told, so a sync that was cut off at any
point is finished by the next.
"""

import marshal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
from more_itertools import constrained_batches

from dynctx.codebase.embedders.base import Embedder, Vectors
from dynctx.codebase.search import builder
from dynctx.codebase.search.catalogue import Entry
from dynctx.codebase.search.documents import embedded_texts
from dynctx.codebase.search.remote import PROBLEM, SEARCHABLE
from dynctx.codebase.search.store import Store
from dynctx.codebase.search.vectors import VectorCache, cached_vectors
from dynctx.codebase.team.client import Client, Unreachable
from dynctx.codebase.team.link import Link
from dynctx.codebase.team.protocol import DEPTH, DIGITS, leaf_hash, leaf_of, seal, whole_tree
from dynctx.workspace.index_process import Progress

_TIMEOUT = 30
_CHUNKS_A_BATCH = 4000


@dataclass
class Report:
    """What one sync did: the vectors that it downloaded and made, and the bytes that it sent."""

    reused: int = 0
    embedded: int = 0
    bytes_sent: int = 0


def sync(store: Store, embedder: Embedder, link: Link, progress: Progress) -> Report:
    """Download the vectors that the team has, and make and upload the rest.

    The caller must hold the store's `embedding` lock.
    """
    try:
        return _sync(store, embedder, link, progress)
    except Unreachable as error:
        _record(store, PROBLEM, str(error))
        raise


def _sync(store: Store, embedder: Embedder, link: Link, progress: Progress) -> Report:
    dimensions = cached_vectors(embedder, ["dynctx"]).shape[1]
    with closing(Client(link, embedder.identity, dimensions, timeout=_TIMEOUT)) as client:
        client.greet()
        report = Report()
        entries = {entry.path: entry for entry in store.catalogue.entries() if entry.chunks}
        proofs = {path: client.keys.file_proof(path, entry.digest) for path, entry in entries.items()}
        match_trees(client, proofs)
        undescribed = client.undescribed()
        server_knows_most = 2 * len(undescribed) < len(entries)
        _record(store, SEARCHABLE, embedder.identity if server_knows_most else "")
        waiting = (entries[path] for _, path, *_ in store.catalogue.unembedded() if path in entries)
        with closing(VectorCache(embedder.identity)) as cache:
            for files in _with_texts(store, waiting):
                found = client.vectors(cache.missing(_distinct(files)))
                cache.put(found)
                report.reused += len(found)
        sharing = _UploadingEmbedder(embedder, client, report)
        store.embed(sharing, map, progress)
        for files in _with_texts(store, (entries[path] for path in undescribed & entries.keys())):
            if lacking := client.lacking(_distinct(files)):
                client.put_vectors(lacking, cached_vectors(sharing, lacking))
            client.describe([(proofs[path], texts) for path, texts in files.items()])
        _record(store, PROBLEM, "")
        report.bytes_sent = client.bytes_sent
        return report


def match_trees(client: Client, proofs: Mapping[str, bytes]) -> None:
    """Make the server's tree for this clone equal to ours, going down only where the two differ."""
    leaves: dict[str, list[tuple[bytes, bytes]]] = {}
    for path, proof in proofs.items():
        encrypted = client.keys.encrypt(path)
        leaves.setdefault(leaf_of(encrypted), []).append((encrypted, proof))
    nodes = whole_tree({name: leaf_hash(seal(proof) for _, proof in files) for name, files in leaves.items()})
    client.open(client.keys.simhash(list(proofs.values())))
    differing = client.differing({"": nodes.get("")})
    for _ in range(DEPTH):
        below = {name + digit: nodes.get(name + digit) for name in differing for digit in DIGITS}
        differing = client.differing(below) if below else []
    client.put_leaves({name: leaves[name] for name in differing})


class _UploadingEmbedder:
    """An embedder that uploads each vector as it is made, so that teammates gain from a long build before it ends."""

    def __init__(self, embedder: Embedder, client: Client, report: Report) -> None:
        self.identity = embedder.identity
        self.is_quick = embedder.is_quick
        self._embedder = embedder
        self._client = client
        self._report = report

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        vectors = self._embedder.embed(texts)
        self._report.embedded += len(texts)
        with closing(VectorCache(self.identity)) as cache:  # They may have cost money, and the upload can fail.
            cache.put(dict(zip(texts, map(bytes, vectors.astype(np.float16)), strict=True)))
        self._client.put_vectors(texts, vectors)
        return vectors


def _with_texts(store: Store, entries: Iterable[Entry]) -> Iterator[dict[str, list[str]]]:
    """Yield batches of files with their chunks' texts, leaving out any file that changed since it was indexed."""

    def texts(entry: Entry) -> list[str] | None:
        file = f"{store.root}/{entry.path}"
        chunks = store.catalogue.chunks(entry.id)
        return embedded_texts(file, store.largest, entry.digest, chunks)

    files = ((entry.path, own) for entry in entries if (own := texts(entry)))
    return map(dict, constrained_batches(files, _CHUNKS_A_BATCH, None, lambda file: len(file[1]), strict=False))


def _distinct(files: Mapping[str, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(text for texts in files.values() for text in texts))


def _record(store: Store, fact: str, value: str) -> None:
    store.catalogue.record({fact: value}, embed_again=False)


def _embed_with_the_team(link: Link, store: Store, embedder: Embedder, progress: Progress) -> None:
    """Sync with the team, or make the vectors locally if the server can't be reached."""
    try:
        sync(store, embedder, link, progress)
    except Unreachable:
        _record(store, SEARCHABLE, "")
        builder.embed_locally(store, embedder, progress)


if __name__ == "__main__":
    builder.main(partial(_embed_with_the_team, Link(*marshal.load(sys.stdin.buffer))))
