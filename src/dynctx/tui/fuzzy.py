"""This module matches file names against a few typed letters."""

import heapq
import re
from collections.abc import Iterable


def fuzzy(typed: str, names: Iterable[str], most: int) -> list[str]:
    """Return the best `most` of the names that hold the typed letters in order.

    A match in the last part of a path comes first, and then one whose letters are close together.
    """
    typed = typed.lower()
    letters = [re.escape(letter) for letter in typed[:100]]
    pattern = re.compile("".join([*letters[:1], *(f"[^{letter}]*+{letter}" for letter in letters[1:])]))
    ranked = []
    for name in names:
        lower = name.lower()
        if match := pattern.search(lower):
            last_part = lower.rpartition("/")[2]
            span = 0 if typed in lower else len(match[0])
            rank = (not last_part.startswith(typed), typed not in last_part, typed not in lower, span, len(lower))
            ranked.append((rank, name))
    return [name for _, name in heapq.nsmallest(most, ranked)]
