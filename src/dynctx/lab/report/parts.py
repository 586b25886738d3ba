"""Defines the parts that a report is made of. All their text is plain, with no markup."""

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
    """Holds a titled table, with a note to go below it."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Range]]
    note: str = ""
    left: int = 1
    """How many of the first columns are words."""
    prose: bool = False
    """Whether the last column is words too."""
    headline: bool = False
    """Whether the terminal shows it."""
    linked: bool = False
    """Whether the first cell of a row links to the details whose `group` it names."""


@dataclass(frozen=True)
class Bars:
    """Holds a stacked bar chart. `bars` maps each bar's label to the sizes of its parts."""

    title: str
    bars: Mapping[str, Mapping[str, float]]
    note: str = ""


@dataclass(frozen=True)
class Plot:
    """Holds a line chart of tokens, with some points marked."""

    unit: str
    places: Sequence[float]
    """Where on the horizontal axis each value of a line lies."""
    lines: Mapping[str, Sequence[int]]
    marks: Sequence[tuple[float, int, str]]
    """Each has its place, its value and what to say of it."""


@dataclass(frozen=True)
class Detail:
    """Holds one run's entry in a report. Its transcript is made only when the page is written."""

    group: str
    title: str
    facts: Sequence[str]
    transcript: Callable[[], str]
    source: str
    """The file that has the whole transcript, to name if the page cuts it."""
    plot: Plot | None = None


@dataclass(frozen=True)
class Report:
    """Holds all that a report shows, whatever form it is shown in."""

    title: str
    about: str
    warnings: Sequence[str]
    parts: Sequence[Table | Bars]
    details: Sequence[Detail]
    conclusion: Sequence[str] = ()
    """The sentences that it opens with."""
