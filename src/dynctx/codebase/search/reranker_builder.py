"""The program that fetches the reranker and embeds the summaries that lack vectors. It prints `done total`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from more_itertools import chunked

from dynctx.codebase.embedders import open_embedder
from dynctx.codebase.embedders.base import Embedder
from dynctx.codebase.search.catalogue import Summarised
from dynctx.codebase.search.store import Store
from dynctx.codebase.search.summaries import summaries
from dynctx.codebase.search.vectors import cached_vectors
from dynctx.codebase.search.view import View
from dynctx.workspace.workers import in_parallel

_FILES_A_JOB = 12
_LOWEST_PRIORITY = 19

_model: Embedder | None = None
"""The reranker. Forked workers inherit it, which spares each job a copy."""


def _embed(files: Sequence[tuple[str, bytes, list[str]]]) -> list[Summarised]:
    assert _model
    vectors = iter(cached_vectors(_model, [text for *_, texts in files for text in texts]))
    return [Summarised(path, digest, b"".join(next(vectors).tobytes() for _ in texts)) for path, digest, texts in files]


def _update(store: Store, name: str) -> None:
    global _model
    _model = open_embedder(name)
    catalogue = store.catalogue
    catalogue.use_reranker(_model.identity)
    view = View(store)
    view.reload()
    waiting = view.unsummarised()
    files = (
        (each.path, each.digest, summaries(each.path, view.lines(each.path), view.chunks(each.id))) for each in waiting
    )
    done = 0
    for rows in in_parallel(_embed, chunked(files, _FILES_A_JOB)):
        catalogue.add_summaries(rows)
        done += len(rows)
        print(done, len(waiting), flush=True)


def main() -> None:
    root, folder, largest, name = sys.argv[1:]
    os.nice(_LOWEST_PRIORITY)
    store = Store(Path(root), Path(folder), int(largest))
    with FileLock(Path(folder).with_suffix(".reranking"), mode=0o600):
        try:
            _update(store, name)
        except Exception as error:  # Nobody may be waiting for this process, so `dynctx index --status` tells of it.
            store.catalogue.record({"reranker problem": f"{name}: {error}"}, embed_again=False)
            sys.exit(str(error))


if __name__ == "__main__":
    main()
