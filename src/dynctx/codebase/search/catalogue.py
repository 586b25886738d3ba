"""The index's record of files, in SQLite: it alone says what is indexed.

Each version of a file gets a new run of chunk numbers, and the first of them is the file's number.
"""

import marshal
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from dynctx.codebase.search.chunks import Chunk
from dynctx.codebase.search.documents import Document
from dynctx.codebase.symbols.imports import Import
from dynctx.codebase.symbols.modules import module_name
from dynctx.codebase.symbols.outline import Definition, Outline

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY, path BLOB, stamp, digest, chunks, definitions, problem, imported, embedded
);
CREATE INDEX IF NOT EXISTS unembedded ON files (id) WHERE NOT embedded;
CREATE TABLE IF NOT EXISTS details (id INTEGER PRIMARY KEY, chunks, outline);
CREATE TABLE IF NOT EXISTS names (name TEXT, file INTEGER, PRIMARY KEY (name, file)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS summaries (path BLOB PRIMARY KEY, digest, vectors);
"""
_MOST_NAMES_IN_A_RANGE = 5000


class Entry(NamedTuple):
    """An indexed file. Its chunks have the numbers from `id` on, and `chunks` is how many there are."""

    id: int
    path: str
    stamp: int
    digest: bytes
    chunks: int
    definitions: int
    problem: str
    imported: str
    """The last parts of the modules that it imports, separated by spaces."""


class Summarised(NamedTuple):
    """The reranker's vectors for a file's summaries, end to end, and the digest that the file then had."""

    path: str
    digest: bytes
    vectors: bytes


class Catalogue:
    """The database of indexed files. The caller keeps threads apart.

    Files are written under the index's lock, and vectors and summaries under their builders' own.
    """

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=60, check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def version(self) -> tuple[int, int]:
        """Return a value that differs after any write, by this process or another."""
        return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.total_changes

    def fact(self, key: str) -> str | None:
        """Return a value from the index's key-value table, or None."""
        return next((value for (value,) in self._db.execute("SELECT value FROM facts WHERE key = ?", [key])), None)

    def ids(self) -> set[int]:
        return {number for (number,) in self._db.execute("SELECT id FROM files")}

    def entries(self, since: int = 0) -> list[Entry]:
        """Return the files numbered `since` or higher, in order."""
        columns = ", ".join(Entry._fields)
        rows = self._db.execute(f"SELECT {columns} FROM files WHERE id >= ? ORDER BY id", [since])
        return [Entry(number, os.fsdecode(path), *rest) for number, path, *rest in rows]

    def unembedded(self) -> list[tuple[int, str, bytes, int]]:
        """Return the number, path, digest and chunk count of each file that has no vectors yet."""
        rows = self._db.execute("SELECT id, path, digest, chunks FROM files WHERE NOT embedded")
        return [(number, os.fsdecode(path), digest, count) for number, path, digest, count in rows]

    def chunks(self, number: int) -> list[Chunk]:
        row = self._db.execute("SELECT chunks FROM details WHERE id = ?", [number]).fetchone()
        return list(map(Chunk._make, marshal.loads(row[0]))) if row else []

    def outline(self, number: int) -> Outline:
        row = self._db.execute("SELECT outline FROM details WHERE id = ?", [number]).fetchone()
        definitions, imports, *rest = marshal.loads(row[0]) if row else ([], [])
        return Outline(list(map(Definition._make, definitions)), list(map(Import._make, imports)), *rest)

    def definers(self, name: str, most: int = -1) -> list[int]:
        """Return the files that define `name` or `Class.name`."""
        return [file for (file,) in self._db.execute("SELECT file FROM names WHERE name = ? LIMIT ?", [name, most])]

    def names_between(self, low: str, high: str) -> list[str]:
        """Return defined names in an alphabetical range, up to a limit."""
        query = "SELECT DISTINCT name FROM names WHERE name BETWEEN ? AND ? LIMIT ?"
        rows = self._db.execute(query, [low, high, _MOST_NAMES_IN_A_RANGE])
        return [name for (name,) in rows]

    def retire(self, numbers: Sequence[int], next_free: int) -> None:
        """Remove some files, and record the next free chunk number.

        Call this before the other stores change, so that a crash leaves these files unindexed and not half indexed.
        """
        with self._db:
            for number in numbers:
                self._db.executemany(
                    "DELETE FROM names WHERE name = ? AND file = ?", _names(number, self.outline(number))
                )
                self._db.execute("DELETE FROM details WHERE id = ?", [number])
                self._db.execute("DELETE FROM files WHERE id = ?", [number])
            self._db.execute("REPLACE INTO facts VALUES ('next', ?)", [str(next_free)])

    def add(self, documents: Iterable[tuple[int, int, Document]]) -> None:
        """Add documents, each given with its number and its stamp."""
        with self._db:
            for number, stamp, (path, digest, outline, chunks, *_) in documents:
                imported = " ".join(
                    {module_name(part) for each in outline.imports for part in (each.module, each.name)}
                )
                counts = len(chunks), len(outline.definitions)
                embedded = not chunks  # A file with no chunks needs no vectors.
                row = number, os.fsencode(path), stamp, digest, *counts, outline.problem, imported, embedded
                self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
                # marshal takes plain tuples only.
                plain = list(map(tuple, outline.definitions)), list(map(tuple, outline.imports)), *outline[2:]
                self._db.execute(
                    "INSERT INTO details VALUES (?, ?, ?)",
                    [number, marshal.dumps(list(map(tuple, chunks))), marshal.dumps(plain)],
                )
                self._db.executemany("INSERT INTO names VALUES (?, ?)", _names(number, outline))

    def restamp(self, stamps: Iterable[tuple[int, int]]) -> None:
        """Update the stamps of files whose content is unchanged. Each pair is a stamp and a file's number."""
        with self._db:
            self._db.executemany("UPDATE files SET stamp = ? WHERE id = ?", stamps)

    def mark_embedded(self, numbers: Iterable[int], matrix_bytes: int) -> None:
        """Record that these files have vectors, and how large the matrix file now is."""
        with self._db:
            self._db.execute("REPLACE INTO facts VALUES ('matrix bytes', ?)", [str(matrix_bytes)])
            self._db.executemany("UPDATE files SET embedded = 1 WHERE id = ?", ([number] for number in numbers))

    def summaries(self) -> dict[str, Summarised]:
        rows = self._db.execute("SELECT path, digest, vectors FROM summaries WHERE path IN (SELECT path FROM files)")
        return {os.fsdecode(path): Summarised(os.fsdecode(path), *rest) for path, *rest in rows}

    def add_summaries(self, rows: Iterable[Summarised]) -> None:
        with self._db:
            self._db.executemany(
                "REPLACE INTO summaries VALUES (?, ?, ?)", ((os.fsencode(path), *rest) for path, *rest in rows)
            )

    def use_reranker(self, identity: str) -> None:
        """Record which reranker is in use. Drop the vectors of any other, and those of files that have gone."""
        unwanted = "path NOT IN (SELECT path FROM files)" if identity == self.fact("reranker") else "true"
        with self._db:
            self._db.execute(f"DELETE FROM summaries WHERE {unwanted}")
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", [("reranker", identity), ("reranker problem", "")])

    def record(self, facts: dict[str, str], *, embed_again: bool) -> None:
        """Store `facts`. With `embed_again`, also mark every file as lacking vectors."""
        with self._db:
            if embed_again:
                self._db.execute("UPDATE files SET embedded = NOT chunks")
                self._db.execute("DELETE FROM facts WHERE key = 'matrix bytes'")
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())


def _names(number: int, outline: Outline) -> set[tuple[str, int]]:
    """Return a file's rows of the `names` table. Markdown sections have none."""
    real = (each for each in outline.definitions if each.kind != "section")
    return {(name, number) for each in real for name in (each.name, each.qualified)}
