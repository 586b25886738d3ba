"""BM25, by tantivy. Chunks and whole files have an index each, since each has its own lengths and frequencies."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import tantivy
import xxhash
from tantivy import Occur, Query

from dynctx.codebase.search.corruption import Damaged
from dynctx.codebase.search.documents import Document
from dynctx.codebase.search.file_priors import traits_of
from dynctx.codebase.search.tokenize import terms

MAIN_CODE = "/"
"""Stands for all of the product's own code, where a path is expected."""
_WRITER_HEAP_BYTES = 60_000_000


@contextmanager
def _reading() -> Iterator[None]:
    """Turn tantivy's errors into `Damaged`."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, ValueError) or type(error).__name__ == "PanicException":  # tantivy exports neither kind.
            raise Damaged(error) from error
        raise


class Table:
    """One tantivy index. `fields` maps each text field to the detail that is indexed for it."""

    @_reading()
    def __init__(self, folder: Path, fields: Mapping[str, str]) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_integer_field("id", fast=True)
        builder.add_integer_field("file", indexed=True)
        builder.add_integer_field("within", indexed=True)
        for name, detail in fields.items():
            builder.add_text_field(name, tokenizer_name="whitespace", index_option=detail)
        self._schema = builder.build()
        folder.mkdir(exist_ok=True)
        self._index = tantivy.Index(self._schema, str(folder))
        self._index.config_reader("manual")
        self._searcher = self._index.searcher()
        self._writer: tantivy.IndexWriter | None = None

    @property
    def size(self) -> int:
        return self._searcher.num_docs

    @_reading()
    def reload(self) -> None:
        self._index.reload()
        self._searcher = self._index.searcher()

    @_reading()
    def frequency(self, field: str, term: str) -> int:
        """Return the number of documents that have `term` in `field`."""
        return self._searcher.doc_freq(field, term)

    def best(self, field: str, weights: Mapping[str, float], limit: int, within: str) -> dict[int, float]:
        """Return the best documents for some weighted terms, as scores by number.

        `within` limits the search to a file, or to a folder written with its slash, or to `MAIN_CODE`. If empty,
        it sets no limit.
        """
        return self._top(self._terms(field, weights), limit, within)

    def with_alternatives(self, groups: Iterable[Mapping[str, float]], limit: int, within: str) -> dict[int, float]:
        """Return the best documents for groups of weighted terms. Of each group, only the best match counts."""
        queries = [Query.disjunction_max_query(self._terms("body", group)) for group in groups]
        return self._top(queries, limit, within)

    def with_phrases(self, field: str, phrases: Iterable[Sequence[str]], limit: int, within: str) -> dict[int, float]:
        """Return the best documents that hold any of the phrases, as scores by number."""
        return self._top([Query.phrase_query(self._schema, field, list(each)) for each in phrases], limit, within)

    def add(self, number: int, file: int, places: list[int], **texts: str) -> None:
        """Add a document. `places` are the keys of its file and of each folder above that."""
        document = tantivy.Document()
        document.add_integer("id", number)
        document.add_integer("file", file)
        for place in places:
            document.add_integer("within", place)
        for field, text in texts.items():
            document.add_text(field, text)
        self._writing().add_document(document)

    def remove(self, file: int) -> None:
        self._writing().delete_documents_by_term("file", file)

    def commit(self) -> None:
        if self._writer:
            self._writer.commit()

    def finish(self) -> None:
        """Release the writer, dropping whatever was not committed."""
        writer = self._writer
        self._writer = None
        if writer:
            writer.wait_merging_threads()

    def _terms(self, field: str, weights: Mapping[str, float]) -> list[Query]:
        queries = []
        for term, weight in weights.items():
            query = Query.term_query(self._schema, field, term, "freq")
            queries.append(query if weight == 1 else Query.boost_query(query, weight))
        return queries

    def _writing(self) -> tantivy.IndexWriter:
        self._writer = self._writer or self._index.writer(_WRITER_HEAP_BYTES, 1)
        return self._writer

    @_reading()
    def _top(self, queries: list[Query], limit: int, within: str) -> dict[int, float]:
        query = Query.boolean_query([(Occur.Should, each) for each in queries])
        if within:
            place = Query.const_score_query(Query.term_query(self._schema, "within", _path_key(within), "basic"), 0)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, place)])
        hits = self._searcher.search(query, limit, count=False).hits if queries else []
        numbers = self._searcher.fast_field_values("id", [address for _, address in hits])
        return {int(number or 0): score for number, (score, _) in zip(numbers, hits, strict=True)}


class Lexical:
    """The two BM25 indexes: one of chunks, and one of whole files."""

    def __init__(self, folder: Path) -> None:
        self.chunks = Table(folder / "chunks", {"body": "position", "symbol": "freq"})
        self.files = Table(folder / "files", {"body": "freq", "path": "freq"})
        self.tables = self.chunks, self.files

    def add(self, number: int, document: Document) -> None:
        """Add a file and its chunks, which are numbered from `number` on."""
        path = document.path
        places = [
            _path_key(path),
            *(_path_key(path[: end + 1]) for end, character in enumerate(path) if character == "/"),
        ]
        if traits_of(path).main:
            places.append(_path_key(MAIN_CODE))
        stem = os.path.splitext(path)[0]  # noqa: PTH122
        near = terms(" ".join(stem.split("/")[-2:]))
        for chunk, (body, symbol) in enumerate(zip(document.terms, document.symbols, strict=True), number):
            # A chunk is also about what its definition, its file and its folder are called. Those count twice.
            self.chunks.add(chunk, number, places, body=" ".join([body, symbol, near, symbol, near]), symbol=symbol)
        if document.terms:
            self.files.add(number, number, places, body=" ".join(document.terms), path=terms(stem))


def _path_key(path: str) -> int:
    """Return the key of a file or a folder in the `within` field."""
    return xxhash.xxh3_64_intdigest(os.fsencode(path)) >> 1
