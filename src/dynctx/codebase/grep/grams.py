"""The features of a text, as 16-bit hashes: its 3-grams, its 5-grams and its short words, with ASCII case folded.

`of_block` and `of_string` must agree: a string's features are among those of any block that holds it.
"""

import re
import string
from itertools import pairwise
from typing import cast

import numpy as np
import stringzilla
from numpy.typing import NDArray

from dynctx.codebase.grep.plan import BOUNDARY

BITS = 16
Bitmap = NDArray[np.uint8]
"""A bit for each hash."""

_MASK = 2**32 - 1
_SHIFT = 32 - BITS
# Hashes are made from four-byte windows: a 5-gram's from two, and a 3-gram's factor shifts the fourth byte out.
_HEAD_FACTOR, _TAIL_FACTOR, _SHORT_FACTOR = 0x9E3779B1, 0x85EBCA6B, 0x9E3779 << 8
_WORD_FACTORS = (0xC2B2AE3D, 0x27D4EB4F, 0x165667B1)
_WORD_COLUMN = np.array(_WORD_FACTORS, np.uint32)[:, None]
# A short string has few features, so each sets a second bit: the same one in another word of the bitmap.
_TARGETS = sorted(range(1 << BITS - 6), key=lambda word: pow(word + 2, 7, 1_000_003))
_SOURCES = np.argsort(_TARGETS)

_WORD_BYTES = (string.ascii_lowercase + string.digits + "_").encode()
_IS_WORD = bytes(byte in _WORD_BYTES for byte in range(256))
_WORD_MASKS = np.array([0xFFFF, 0xFFFFFF], np.uint32)
_LOWER = bytes(range(256)).lower()
_SHORT_WORD = re.compile(rb"(?<=\W)\w{2,3}(?=\W)")
# The two letters beyond ASCII that equal an ASCII one when case is ignored.
_LOOKALIKES = {"\N{LATIN SMALL LETTER LONG S}".encode(): b"s", "\N{KELVIN SIGN}".encode(): b"k"}
_SLICE = 1 << 16
_ENOUGH, _MOST = 24, 200


def lowered(data: bytes) -> bytes:
    """`data.lower()`, several times faster."""
    return cast(bytes, stringzilla.translate(data, _LOWER))


def has_lookalikes(data: bytes) -> bool:
    return not data.isascii() and any(letter in data for letter in _LOOKALIKES)


def of_block(block: bytes) -> Bitmap:
    seen = np.zeros((2, 1 << BITS), bool)
    text = _folded(block).replace(b" " * 20, b" " * 5)  # The same features from fewer bytes.
    for start in range(0, len(text), _SLICE):
        piece = text[start : start + _SLICE + 8]
        fours = np.ndarray(len(piece) + 1, "<u4", piece + bytes(4), strides=(1,)).copy()
        long = fours[:-1] * np.uint32(_HEAD_FACTOR)
        long += fours[1:] * np.uint32(_TAIL_FACTOR)
        _mark(seen[0], long)
        _mark(seen[1], _WORD_COLUMN * _short_words(piece, fours))
        _mark(seen[1], np.multiply(fours, np.uint32(_SHORT_FACTOR), out=fours))
    longs, shorts = np.packbits(seen, axis=1, bitorder="little").view(np.uint64)
    bitmap: Bitmap = (longs | shorts | shorts[_SOURCES]).view(np.uint8)
    return bitmap


def of_string(needed: str) -> list[int]:
    text = _folded(needed.encode())
    pieces = text.split(BOUNDARY.encode())
    words = [_number(word) * factor for word in _SHORT_WORD.findall(text) for factor in _WORD_FACTORS]
    long, short = [], []
    for piece in pieces:
        fours = [_number(piece[at : at + 4]) for at in range(len(piece) - 2)]
        long += [(head * _HEAD_FACTOR + tail * _TAIL_FACTOR & _MASK) >> _SHIFT for head, tail in pairwise(fours[:-1])]
        short += [four * _SHORT_FACTOR for four in fours]
    if len(long) > _ENOUGH:
        return long[:: len(long) // _MOST + 1]
    short = [(product & _MASK) >> _SHIFT for product in short + words]
    return long + short + [_TARGETS[each >> 6] << 6 | each & 63 for each in short]


def _number(gram: bytes) -> int:
    return int.from_bytes(gram, "little")


def _mark(seen: NDArray[np.bool], products: NDArray[np.uint32]) -> None:
    products >>= np.uint32(_SHIFT)
    seen[products.astype(np.intp).ravel()] = True


def _folded(data: bytes) -> bytes:
    if has_lookalikes(data):
        for letter, plain in _LOOKALIKES.items():
            data = data.replace(letter, plain)
    return lowered(data)


def _short_words(text: bytes, fours: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Each word of two or three bytes, as a little-endian number."""
    inside = np.frombuffer(stringzilla.translate(b"\0" + text + bytes(3), _IS_WORD), bool)
    third = inside[3:-1]
    starts = ((inside[1:-3] & inside[2:-2]) > (inside[:-4] | third & inside[4:])).nonzero()[0]
    found: NDArray[np.uint32] = fours.take(starts) & _WORD_MASKS.take(third.take(starts))
    return found
