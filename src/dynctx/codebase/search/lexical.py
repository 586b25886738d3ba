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
from dynctx.codebase.search.tokenize import terms

_HEAP = 60_000_000


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if isinstance(error, ValueError) or type(error).__name__ == "PanicException":  # tantivy exports neither kind.
            raise Damaged(error) from error
        raise


class _Table:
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
        return self._searcher.doc_freq(field, term)

    def best(self, field: str, weights: Mapping[str, float], limit: int, within: str) -> dict[int, float]:
        """`within` is a file, a folder with its slash, or empty."""
        plain = ((Query.term_query(self._schema, field, term, "freq"), weight) for term, weight in weights.items())
        return self._top(
            [query if weight == 1 else Query.boost_query(query, weight) for query, weight in plain], limit, within
        )

    def with_phrases(self, field: str, phrases: Iterable[Sequence[str]], limit: int, within: str) -> dict[int, float]:
        return self._top([Query.phrase_query(self._schema, field, list(each)) for each in phrases], limit, within)

    def add(self, number: int, file: int, places: list[int], **texts: str) -> None:
        document = tantivy.Document()
        for field, value in [("id", number), ("file", file), *(("within", place) for place in places)]:
            document.add_integer(field, value)
        for field, text in texts.items():
            document.add_text(field, text)
        self._writing().add_document(document)

    def remove(self, file: int) -> None:
        self._writing().delete_documents_by_term("file", file)

    def commit(self) -> None:
        if self._writer:
            self._writer.commit()

    def finish(self) -> None:
        """Whatever was not committed is dropped."""
        writer, self._writer = self._writer, None
        if writer:
            writer.wait_merging_threads()

    def _writing(self) -> tantivy.IndexWriter:
        self._writer = self._writer or self._index.writer(_HEAP, 1)
        return self._writer

    @_reading()
    def _top(self, queries: list[Query], limit: int, within: str) -> dict[int, float]:
        query = Query.boolean_query([(Occur.Should, each) for each in queries])
        if within:
            place = Query.const_score_query(Query.term_query(self._schema, "within", _place(within), "basic"), 0)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, place)])
        hits = self._searcher.search(query, limit, count=False).hits if queries else []
        numbers = self._searcher.fast_field_values("id", [address for _, address in hits])
        return {int(number or 0): score for number, (score, _) in zip(numbers, hits, strict=True)}


class Lexical:
    def __init__(self, folder: Path) -> None:
        self.chunks = _Table(folder / "chunks", {"body": "position", "symbol": "freq"})
        self.files = _Table(folder / "files", {"body": "freq", "names": "freq", "path": "freq"})
        self.tables = self.chunks, self.files

    def add(self, number: int, document: Document) -> None:
        path = document.path
        places = [_place(path), *(_place(path[: end + 1]) for end, character in enumerate(path) if character == "/")]
        for place, (body, symbol) in enumerate(zip(document.terms, document.symbols, strict=True), number):
            self.chunks.add(place, number, places, body=body, symbol=symbol)
        if document.terms:
            own = terms(os.path.splitext(path)[0])  # noqa: PTH122
            self.files.add(number, number, places, body=" ".join(document.terms), names=document.names, path=own)


def _place(path: str) -> int:
    return xxhash.xxh3_64_intdigest(os.fsencode(path)) >> 1
