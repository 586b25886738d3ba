"""The program that applies a list of changes to the search index, and prints `done total` as it goes."""

import marshal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dynctx.codebase.embedders.base import Embedder
from dynctx.codebase.search.store import Change, Store
from dynctx.errors import DynctxError
from dynctx.workspace.index_process import Progress
from dynctx.workspace.workers import apart, in_parallel


def embed_locally(store: Store, embedder: Embedder, progress: Progress) -> None:
    """Make the missing vectors on this machine. A quick embedder runs on all cores."""
    store.embed(embedder, in_parallel if embedder.is_quick else map, progress)


def _apply(open_store: Callable[[], Store], changes: list[Change], progress: Progress) -> None:
    store = open_store()
    with store.lock:
        known = {each.path: (each.id, each.digest) for each in store.catalogue.entries()}
        store.apply(changes, known, in_parallel, progress)


def main(embed: Callable[[Store, Embedder, Progress], None]) -> None:
    """Apply the changes read from standard input, then make the missing vectors with `embed` if that was asked for."""
    root, folder, largest = sys.argv[1:]
    changes, embedders = marshal.load(sys.stdin.buffer)
    open_store = partial(Store, Path(root), Path(folder), int(largest))
    progress = partial(print, flush=True)
    try:
        if changes:
            apart(partial(_apply, open_store, list(map(Change._make, changes)), progress))
        if embedders is not None:
            store = open_store()
            with store.embedding:
                if embedder := store.choose_embedder(embedders):
                    embed(store, embedder, progress)
    except DynctxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(embed_locally)
