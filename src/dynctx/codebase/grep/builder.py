"""The program that builds or updates the index file, and prints `done total` as it goes."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from dynctx.codebase.grep.blocks import cut
from dynctx.codebase.grep.index_file import FILE, Base, BaseWriter, Damaged
from dynctx.codebase.grep.signatures import COLUMNS, NO_FILE, SLOT_FIELDS, Rows, Slots, tile
from dynctx.config.paths import private_folder
from dynctx.workspace.stamps import same
from dynctx.workspace.tree import Tree
from dynctx.workspace.workers import batches, in_parallel

_BATCH_BYTES = 32_000_000
_LEAST_FILL = 0.75
"""When a smaller share of the tiles' columns is in use, the emptiest tiles are rebuilt."""
_MOST_TILES_NEVER_REPACKED = 4

_Tile = tuple[Rows, Slots]


def build(root: Path, target: Path, progress: Callable[[int, int], None]) -> None:
    """Write the index of `root` to `target`, reusing the old index's tiles for the files that have not changed."""
    with FileLock(private_folder(target.parent) / "grep.lock", mode=0o600):
        tree = Tree(root, watch=False)
        old = None
        with suppress(OSError, Damaged):
            old = Base(target)
            tree.seed(old.snapshot)
        tree.settle()
        stamps = dict(sorted(tree.state.files.items()))
        numbers = {path: number for number, path in enumerate(stamps)}
        files = np.zeros(len(stamps), FILE)
        with closing(BaseWriter(target)) as writer:
            if old:
                new_numbers = [
                    numbers[path] if same(known, stamps.get(path)) else NO_FILE for path, known in old.stamps.items()
                ]
                moved = np.array([*new_numbers, NO_FILE])  # The last item is what an empty slot's NO_FILE indexes.
                writer.add(_kept_tiles(old, moved))
                for place in np.flatnonzero(moved != NO_FILE):
                    del numbers[old.paths[place]]
                files[moved[moved != NO_FILE]] = old.files[moved[:-1] != NO_FILE]
            done = 0
            progress(done, len(numbers))
            jobs = ([(path, numbers[path]) for path in batch] for batch in batches(root, numbers, _BATCH_BYTES))
            for tiles, described in in_parallel(partial(_sign, root), jobs):
                writer.add(tiles)
                for number, description in described.items():
                    files[number] = description
                done += len(described)
                progress(done, len(numbers))
            writer.finish(files, vars(tree.state) | {"files": stamps})


def _kept_tiles(old: Base, moved: NDArray[np.int64]) -> Iterator[_Tile]:
    """Yield the old tiles that are still in use, with their files renumbered.

    `moved` has each old file's new number. If the index has become too empty, the files of the emptiest tiles are set
    to NO_FILE in `moved`, so that the caller signs them again.
    """
    tiles = old.tiles
    owners = tiles.slots[:, 0].reshape(-1, COLUMNS)
    fill = (moved[owners] != NO_FILE).mean(axis=1)
    if len(fill) > _MOST_TILES_NEVER_REPACKED and fill.mean() < _LEAST_FILL:
        moved[owners[fill < _LEAST_FILL]] = NO_FILE
    slots_by_tile = tiles.slots.reshape(-1, COLUMNS, SLOT_FIELDS).copy()
    for rows, slots in zip(tiles, slots_by_tile, strict=True):
        slots[:, 0] = moved[slots[:, 0]]
        if (slots[:, 0] != NO_FILE).any():
            yield rows, slots


def _sign(root: Path, files: list[tuple[str, int]]) -> tuple[list[_Tile], dict[int, tuple[int, int]]]:
    """Compute the signatures of some numbered files. Return their tiles, and each file's kind and size."""
    blocks = []
    described = {}
    for path, number in files:
        kind, size, file_blocks = cut(f"{root}/{path}")
        described[number] = kind, size
        blocks += [(number, block) for block in file_blocks]
    # Most features first, so that blocks of like density share a tile.
    blocks.sort(key=lambda item: -int(np.bitwise_count(item[1].features.view(np.uint64)).sum()))
    tiles = []
    for start in range(0, len(blocks), COLUMNS):
        columns = blocks[start : start + COLUMNS]
        slots = [(number, block.offset, block.length, block.line) for number, block in columns]
        slots += [(NO_FILE, 0, 0, 0)] * (COLUMNS - len(columns))
        tiles.append((tile([block.features for _, block in columns]), np.array(slots, np.int32)))
    return tiles, described


if __name__ == "__main__":
    gc.disable()  # Nothing here makes cycles.
    build(Path(sys.argv[1]), Path(sys.argv[2]), partial(print, flush=True))
