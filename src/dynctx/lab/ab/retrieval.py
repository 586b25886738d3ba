"""Measures the precision and recall of what was read, against the gold files, symbols and lines."""

from collections.abc import Iterable, Sequence, Set

from dynctx.lab.tasks.patches import Span
from dynctx.lab.tasks.task import Task

LEVELS = ("file", "symbol", "line")
MEASURES = tuple(f"{level}_{kind}" for level in LEVELS for kind in ("precision", "recall"))


def retrieval(
    task: Task, read: Sequence[Span], symbols_read: Iterable[str] = (), gold_symbols: Iterable[str] = ()
) -> dict[str, float]:
    """Return the precision and recall at each level for which the task has gold. Reading nothing scores 0 on both."""
    return {
        **_scores("file", {path for path, _, _ in read}, set(task.gold)),
        **_scores("symbol", set(symbols_read), set(gold_symbols)),
        **_scores("line", _lines(read), _lines(task.gold_spans)),
    }


def _lines(spans: Iterable[Span]) -> set[tuple[str, int]]:
    return {(path, line) for path, first, last in spans for line in range(first, last + 1)}


def _scores(level: str, read: Set[object], gold: Set[object]) -> dict[str, float]:
    if not gold:
        return {}
    right = len(read & gold)
    return {f"{level}_precision": right / max(1, len(read)), f"{level}_recall": right / len(gold)}
