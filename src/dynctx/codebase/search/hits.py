"""What a search returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hit:
    """A chunk of a file. `path` is relative to the project, and the lines count from 1 and include `end`."""

    path: str
    start: int
    end: int
    score: float
    """Higher is better, within one search."""
    symbol: str
    """The definition or the heading that it lies in, if any."""
    lines: tuple[tuple[int, str], ...]
    """A few of its lines that bear on the query, with their numbers."""
