"""Which grams should a block's signature hold? Each scheme gets the same number of bytes.

    uv run benchmarks/grams.py LINUX

Queries are cut from the tree's own lines. The figure is the geometric mean of the kilobytes left to read.
"""

import argparse
import random
import re
import statistics
from functools import partial
from pathlib import Path

import numpy as np

from dynctx.workspace.ripgrep import Ripgrep

BITS = 17
ODD = 0x9E3779B97F4A7C15


def windows(text):
    return np.ndarray(len(text), "<u8", text + bytes(8), strides=(1,)).copy()


def hashed(words, length):
    return (words * np.uint64((ODD << 64 - 8 * length) % 2**64) >> np.uint64(64 - BITS)).view(np.int64)


def fixed(lengths, text):
    words = windows(text)
    return np.concatenate([hashed(words[: max(0, len(text) - length + 1)], length) for length in lengths])


def sparse(rarity, longest, text):
    """Grams whose first and last byte pairs are rarer than every pair between. All trigrams are such."""
    words = windows(text)
    weight = rarity[words[:-1].astype(np.uint16)]
    found = [hashed(words[:-2], 3)]
    inner = weight[1:]
    for length in range(4, min(longest, len(text)) + 1):
        count = len(text) - length + 1
        inner = np.maximum(inner[:count], weight[length - 3 :][:count])
        found.append(hashed(words[:count][np.minimum(weight[:count], weight[length - 2 :]) > inner], length))
    return np.concatenate(found)


def rarity_table(blocks):
    counts = sum(np.bincount(windows(block).astype(np.uint16), minlength=65536) for block in blocks[::10])
    return np.argsort(np.argsort(-counts, kind="stable")).astype(np.uint16)


def sample_queries(blocks, chance):
    shapes = {"3-5 letters": rb"\b[a-z]{3,5}\b", "6-9": rb"\b[a-z_]{6,9}\b", "names": rb"\b[a-z_]\w{9,30}\b"}
    shapes["phrases"] = rb"\b[a-z]+ [a-z]+[ (][a-z]+\b"
    some = chance.sample(blocks, 3000)
    found = {kind: [sorted(set(re.findall(shape, block))) for block in some] for kind, shape in shapes.items()}
    return {kind: [chance.choice(each) for each in lists if each][:100] for kind, lists in found.items()}


def kilobytes_left(scheme, blocks, queries, share):
    def distinct(block):
        bits = np.zeros(1 << BITS, bool)
        bits[scheme(block)] = True
        return np.flatnonzero(bits).astype(np.uint32)

    grams = [distinct(block) for block in blocks]
    lengths = np.array([len(block) for block in blocks])
    counts = np.array([len(each) for each in grams])
    sizes = (counts * (share * 8 * lengths.sum() / counts.sum())).astype(np.int64) + 1
    starts = np.cumsum(sizes) - sizes
    bits = np.zeros(sizes.sum(), bool)
    for start, size, each in zip(starts, sizes, grams, strict=True):
        bits[start + (each.astype(np.int64) * size >> BITS)] = True

    def left(query):
        return lengths[bits[starts + (scheme(query)[:, None] * sizes >> BITS)].all(axis=0)].sum() / 1000

    return [statistics.geometric_mean(map(left, each)) for each in queries.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--block", type=int, default=16384)
    parser.add_argument("--share", type=float, default=0.135, help="the signatures' size, as a share of the source")
    options = parser.parse_args()
    chance = random.Random(1)
    names = sorted(Ripgrep(options.tree, ".").files())[::8]
    texts = [(options.tree / name).read_bytes().lower() for name in names]
    blocks = [text[at : at + options.block] for text in texts for at in range(0, len(text) - 8, options.block)]
    queries = sample_queries(blocks, chance)
    rarity = rarity_table(blocks)
    schemes = {f"fixed {each}": partial(fixed, each) for each in ((3,), (3, 4), (3, 5), (3, 6), (3, 4, 6))}
    schemes |= {f"sparse, up to {longest}": partial(sparse, rarity, longest) for longest in (5, 8)}
    print(f"{len(blocks):,} blocks, {sum(map(len, blocks)) / 1e6:.0f} MB")
    print(" " * 18, *(f"{kind:>12}" for kind in queries))
    for name, scheme in schemes.items():
        print(f"{name:18}", *(f"{size:12,.0f}" for size in kilobytes_left(scheme, blocks, queries, options.share)))
    least = ([sum(len(b) for b in blocks if query in b) / 1000 for query in each] for each in queries.values())
    print(f"{'true matches':18}", *(f"{statistics.geometric_mean(sizes):12,.0f}" for sizes in least))


if __name__ == "__main__":
    main()
