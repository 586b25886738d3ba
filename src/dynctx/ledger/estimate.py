"""Token counts without a tokenizer's tables.

Characters per token run from 4.7 for Python to 2.0 for logs full of ids, so this counts the pieces that
a byte-pair tokenizer tends to make. The ledger uses it only to divide the provider's own figures.
"""

import re
from pathlib import Path

IMAGE_TOKENS = 1500

_PIECE = re.compile(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,4}|\d{1,3}| (?=\d)|\s{2,16}|\n|[!-/:-@\[-`{-~]{1,3}|[^ -~]")
_ENCODED = re.compile(r"[A-Za-z0-9+]{16,}")
_SAMPLE = 20_000


def estimate_tokens(text: str) -> int:
    """Estimate the tokens in `text`. A long text is sampled at its start, middle and end."""
    if len(text) <= 3 * _SAMPLE:
        return len(_PIECE.findall(text))
    middle = len(text) // 2
    sample = text[:_SAMPLE] + text[middle : middle + _SAMPLE] + text[-_SAMPLE:]
    return estimate_tokens(sample) * len(text) // len(sample)


def most_tokens(text: str) -> int:
    """Return a high estimate, for keeping to a budget. Encoded data and rare scripts take up to a token a byte."""
    encoded = sum(map(len, _ENCODED.findall(text)))
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return estimate_tokens(text) + encoded // 3 + extra_bytes


def estimate_file_tokens(path: Path, size: int) -> int:
    """Estimate the tokens in `size` bytes of text like that in `path`, from samples across the file."""
    length = path.stat().st_size
    sample = b""
    with path.open("rb") as file:
        for offset in range(0, length, max(_SAMPLE, length // 3)):
            file.seek(offset)
            sample += file.read(_SAMPLE)
    return estimate_tokens(sample.decode(errors="ignore")) * size // max(1, len(sample))
