"""What a report is made of. All of it is plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    """A change and its interval, drawn against zero on a scale from -1 to 1."""

    value: float
    interval: tuple[float, float] | None
    decided: bool


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Range]]
    note: str = ""
    left: int = 1
    """How many of the first columns are words."""
    prose: bool = False
    """Whether the last is too."""
    headline: bool = False
    """Whether the terminal shows it."""
    linked: bool = False
    """Whether the first cell of a row is the group of some details."""


@dataclass(frozen=True)
class Bars:
    title: str
    bars: Mapping[str, Mapping[str, float]]
    note: str = ""


@dataclass(frozen=True)
class Detail:
    group: str
    title: str
    facts: Sequence[str]
    transcript: Callable[[], str]
    source: str
    """Where all of it is."""


@dataclass(frozen=True)
class Report:
    title: str
    about: str
    warnings: Sequence[str]
    parts: Sequence[Table | Bars]
    details: Sequence[Detail]
