"""Chunks' vectors: a cache by content for all projects, and each project's matrix, with a row for each chunk number."""

import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import xxhash
from filelock import FileLock

from dynctx.codebase.embedders.base import Embedder, Vectors
from dynctx.config.paths import home, private_folder


class VectorCache:
    """One embedder's vectors, keyed by a chunk's text and stored as 16-bit floats."""

    def __init__(self, identity: str) -> None:
        folder = private_folder(home() / "cache" / "vectors")
        with FileLock(folder / "lock", mode=0o600):  # SQLite does not wait for another process's switch to WAL.
            self._db = sqlite3.connect(folder / f"{identity}.db", timeout=120)
            self._db.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, vector BLOB)"
            )

    def close(self) -> None:
        self._db.close()

    def get(self, texts: Iterable[str]) -> dict[str, bytes]:
        """Return the cached vector of each text that has one."""
        keys = {_key(text): text for text in texts}
        query = "SELECT key, vector FROM vectors WHERE key IN (SELECT value FROM json_each(?))"
        return {keys[key]: vector for key, vector in self._db.execute(query, [str(list(keys))])}

    def missing(self, texts: Sequence[str]) -> list[str]:
        known = self.get(texts)
        return [text for text in texts if text not in known]

    def put(self, vectors: Mapping[str, bytes]) -> None:
        with self._db:
            rows = sorted((_key(text), vector) for text, vector in vectors.items())
            self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)


def _key(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1


def cached_vectors(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """Return the vectors of `texts`, embedding only those that are not cached.

    All are rounded as the cache holds them, so that the cache's state changes no rank.
    """
    with closing(VectorCache(embedder.identity)) as cache:
        known = cache.get(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in known]:
            vectors_made = embedder.embed(missing).astype(np.float16)
            new = dict(zip(missing, map(bytes, vectors_made), strict=True))
            cache.put(new)
            known |= new
    vectors = np.frombuffer(b"".join(known[text] for text in texts), np.float16).reshape(len(texts), -1)
    return vectors.astype(np.float32)


class Matrix:
    """A file with one vector for each chunk number. A row that was never written is zeros.

    The file only grows, or is unlinked, so a memory map of it stays valid.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self._rows: Vectors | None = None
        self._mapped = (0, 0)

    def write(self, runs: dict[int, Vectors]) -> int:
        """Write runs of rows, each keyed by its first row's number. Return the file's size."""
        with open(self.file, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600)) as stream:
            for first, vectors in runs.items():
                stream.seek(first * vectors[0].nbytes)
                stream.write(vectors.tobytes())
            return stream.seek(0, os.SEEK_END)

    def similarities(self, queries: Vectors, runs: Iterable[tuple[int, int]], count: int) -> Vectors:
        """Return a row for each query, with a column for each of `count` chunk numbers. Outside `runs` it is zero."""
        found = np.zeros((len(queries), count), np.float32)
        status = self.file.stat() if self.file.exists() else None
        if status and (height := status.st_size // queries[0].nbytes):
            if self._rows is None or self._mapped != (status.st_ino, status.st_size):
                self._rows = np.asarray(np.memmap(self.file, np.float32, "r", shape=(height, queries.shape[1])))
                self._mapped = status.st_ino, status.st_size
            for start, end in runs:
                for row, query in zip(found, queries, strict=True):
                    np.matmul(self._rows[start:end], query, out=row[start : min(end, height)])
        return found
