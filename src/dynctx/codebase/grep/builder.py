"""Building and merging the base. It runs as a process of its own, and prints `done total` as it goes."""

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
from dynctx.codebase.grep.signatures import COLUMNS, NO_FILE, Rows, Slots, tile
from dynctx.config.paths import private_folder
from dynctx.workspace.stamps import same
from dynctx.workspace.tree import Tree
from dynctx.workspace.workers import batches, in_parallel

_BATCH_BYTES = 32_000_000
_LEAST_FILL = 0.75

_Tile = tuple[Rows, Slots]


def build(root: Path, target: Path, progress: Callable[[int, int], None]) -> None:
    with FileLock(private_folder(target.parent) / "grep.lock", mode=0o600):
        tree, old = Tree(root, watch=False), None
        with suppress(OSError, Damaged):
            old = Base(target)
            tree.seed(old.snapshot)
        tree.settle()
        stamps = dict(sorted(tree.state.files.items()))
        numbers = {path: number for number, path in enumerate(stamps)}
        files = np.zeros(len(stamps), FILE)
        with closing(BaseWriter(target)) as writer:
            if old:
                moved = np.array(
                    [numbers[path] if same(known, stamps.get(path)) else NO_FILE for path, known in old.stamps.items()]
                    + [NO_FILE]
                )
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
                progress(done := done + len(described), len(numbers))
            writer.finish(files, vars(tree.state) | {"files": stamps})


def _kept_tiles(old: Base, moved: NDArray[np.int64]) -> Iterator[_Tile]:
    """`moved` has each old file's new number. Once the base is too empty, the emptiest tiles' files leave it."""
    tiles = old.tiles
    owners = tiles.slots[:, 0].reshape(-1, COLUMNS)
    fill = (moved[owners] != NO_FILE).mean(axis=1)
    if len(fill) > 4 and fill.mean() < _LEAST_FILL:
        moved[owners[fill < _LEAST_FILL]] = NO_FILE
    for start, height, slots in zip(
        tiles.starts, tiles.heights, tiles.slots.reshape(-1, COLUMNS, 4).copy(), strict=True
    ):
        slots[:, 0] = moved[slots[:, 0]]
        if (slots[:, 0] != NO_FILE).any():
            yield tiles.rows[start : start + height], slots


def _sign(root: Path, files: list[tuple[str, int]]) -> tuple[list[_Tile], dict[int, tuple[int, int]]]:
    blocks, described = [], {}
    for path, number in files:
        kind, size, own = cut(f"{root}/{path}")
        described[number] = kind, size
        blocks += [(number, block) for block in own]
    blocks.sort(key=lambda item: -int(np.bitwise_count(item[1].features.view(np.uint64)).sum()))
    tiles = []
    for start in range(0, len(blocks), COLUMNS):
        columns = blocks[start : start + COLUMNS]
        slots = [(number, *block[:3]) for number, block in columns] + [(NO_FILE, 0, 0, 0)] * (COLUMNS - len(columns))
        tiles.append((tile([block.features for _, block in columns]), np.array(slots, np.int32)))
    return tiles, described


if __name__ == "__main__":
    gc.disable()  # Nothing here makes cycles.
    build(Path(sys.argv[1]), Path(sys.argv[2]), partial(print, flush=True))
