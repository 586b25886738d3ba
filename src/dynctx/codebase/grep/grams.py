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
_HEAD_FACTOR = 0x9E3779B1
_TAIL_FACTOR = 0x85EBCA6B
_SHORT_FACTOR = 0x9E3779 << 8
_WORD_FACTORS = (0xC2B2AE3D, 0x27D4EB4F, 0x165667B1)
_WORD_COLUMN = np.array(_WORD_FACTORS, np.uint32)[:, None]
# A short string has few features, so each sets a second bit: the same one in another word of the bitmap.
# A word here is 64 bits. `_TARGETS` is a fixed shuffle of the words, and `_SOURCES` is its inverse.
_TARGETS = sorted(range(1 << (BITS - 6)), key=lambda word: pow(word + 2, 7, 1_000_003))
_SOURCES = np.argsort(_TARGETS)

_WORD_BYTES = (string.ascii_lowercase + string.digits + "_").encode()
_IS_WORD = bytes(byte in _WORD_BYTES for byte in range(256))
_WORD_MASKS = np.array([0xFFFF, 0xFFFFFF, 0xFFFFFFFF], np.uint32)
_LOWER = bytes(range(256)).lower()
_SHORT_WORD = re.compile(rb"(?<=\W)\w{2,4}(?=\W)")
# The two letters beyond ASCII that equal an ASCII one when case is ignored.
_LOOKALIKES = {"\N{LATIN SMALL LETTER LONG S}".encode(): b"s", "\N{KELVIN SIGN}".encode(): b"k"}
_SLICE = 1 << 16
"""A block is hashed in slices of this many bytes."""
_SLICE_OVERLAP = 8
_ENOUGH_LONG_GRAMS = 24
"""A string with more 5-grams than this needs no other features."""
_MOST_LONG_GRAMS = 200


def lowered(data: bytes) -> bytes:
    """Return `data.lower()`, several times faster."""
    return cast(bytes, stringzilla.translate(data, _LOWER))


def has_lookalikes(data: bytes) -> bool:
    """Return whether `data` has a letter beyond ASCII that equals an ASCII one when case is ignored."""
    return not data.isascii() and any(letter in data for letter in _LOOKALIKES)


def of_block(block: bytes) -> Bitmap:
    """Return the bitmap of all the features of a block."""
    seen = np.zeros((2, 1 << BITS), bool)  # One row for the 5-grams, and one for the 3-grams and short words.
    text = _folded(block).replace(b" " * 20, b" " * 5)  # The same features from fewer bytes.
    for start in range(0, len(text), _SLICE):
        piece = text[start : start + _SLICE + _SLICE_OVERLAP]
        # The four bytes at each offset, as one number.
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
    """Return hashes that are set in the bitmap of any block that holds the string."""
    text = _folded(needed.encode())
    pieces = text.split(BOUNDARY.encode())
    words = [_number(word) * factor for word in _SHORT_WORD.findall(text) for factor in _WORD_FACTORS]
    long = []
    short = []
    for piece in pieces:
        fours = [_number(piece[at : at + 4]) for at in range(len(piece) - 2)]
        long += [(head * _HEAD_FACTOR + tail * _TAIL_FACTOR & _MASK) >> _SHIFT for head, tail in pairwise(fours[:-1])]
        short += [four * _SHORT_FACTOR for four in fours]
    if len(long) > _ENOUGH_LONG_GRAMS:
        return long[:: len(long) // _MOST_LONG_GRAMS + 1]
    short = [(product & _MASK) >> _SHIFT for product in short + words]
    second_bits = [(_TARGETS[bit >> 6] << 6) | (bit & 63) for bit in short]
    return long + short + second_bits


def _number(gram: bytes) -> int:
    return int.from_bytes(gram, "little")


def _mark(seen: NDArray[np.bool], products: NDArray[np.uint32]) -> None:
    """Set the hash of each product in `seen`. This overwrites `products`."""
    products >>= np.uint32(_SHIFT)
    seen[products.astype(np.intp).ravel()] = True


def _folded(data: bytes) -> bytes:
    """Return `data` in lower case, with lookalike letters replaced by their ASCII ones."""
    if has_lookalikes(data):
        for letter, plain in _LOOKALIKES.items():
            data = data.replace(letter, plain)
    return lowered(data)


def _short_words(text: bytes, fours: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return each word of two to four bytes, as a little-endian number."""
    inside = np.frombuffer(stringzilla.translate(b"\0" + text + bytes(4), _IS_WORD), bool)
    before, first, second, third, fourth, fifth = (inside[place : place + len(text)] for place in range(6))
    fourth = third & fourth
    starts = ((first & second) > (before | fourth & fifth)).nonzero()[0]
    extra_bytes = third.take(starts).view(np.uint8) + fourth.take(starts)
    found: NDArray[np.uint32] = fours.take(starts) & _WORD_MASKS.take(extra_bytes)
    return found
