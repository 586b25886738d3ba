"""This module draws the context panel. Without colour, shades tell the sources apart."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from dynctx.events import Usage
from dynctx.ledger.shares import apportion
from dynctx.text import counted, dollars, one_line
from dynctx.tui.stats import SessionStats

_COLOURS = ("blue", "cyan", "magenta", "green", "yellow", "red", "bright_blue", "bright_magenta", "bright_black")
_SHADES = "█▒#░▓=+o·"
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LABEL = 7


def short(tokens: int) -> str:
    """Return a count in three digits and a unit, as in "12.3k"."""
    for unit, size in (("M", 10**6), ("k", 1000)):
        if tokens >= size * 0.9995:
            return f"{tokens / size:.3g}{unit}"
    return str(tokens)


def gauge(stats: SessionStats, width: int) -> Text:
    """Return a bar that shows how full the context window is."""
    filled = min(width, math.ceil(width * stats.sizes.total() / max(1, stats.window)))
    return Text.assemble(("━" * filled, "yellow" if filled > 0.7 * width else "cyan"), ("─" * (width - filled), "dim"))


def panel(stats: SessionStats, width: int, height: int, colour: bool) -> Iterator[Text]:
    """Yield the panel's lines. Where there is little room, the blank rows go and the chart is lower."""
    roomy = height >= 34
    gap = [Text()] if height >= 18 else []
    yield from _window(stats, width, colour, roomy)
    yield from gap
    yield from _steps(stats.steps, width, 6 if roomy else 3, colour)
    yield from gap
    yield from _strategies(stats, width)
    yield from gap
    yield Text("Shares are estimates. ctrl+f opens $CTX.", "dim")


def _window(stats: SessionStats, width: int, colour: bool, roomy: bool) -> Iterator[Text]:
    """Yield the next request as a bar divided by source, and its legend."""
    used = stats.sizes.total()
    window = stats.window
    yield _heading("Window", f"{used:,} of {short(window)} · {used / max(1, window):.0%}", width)
    yield gauge(stats, width)
    if not used:
        yield Text("Nothing has been sent yet.", "dim")
        return
    shares = stats.shares()
    cells = zip(shares, apportion(width, [size for *_, size in shares]), strict=True)
    bar = Text().join(_swatch(slot, count, colour) for (slot, *_), count in cells)
    yield bar
    if roomy:
        yield bar
    columns = 1 if roomy else max(1, width // 25)
    column_width = (width + 2) // columns - 2
    entries = [
        Text.assemble(
            _swatch(slot, 1, colour, "■"),
            f" {one_line(source, column_width - 13):{column_width - 13}}{short(size):>6}",
            (f"{size / used:>5.0%}", "dim"),
        )
        for slot, source, size in shares
    ]
    for start in range(0, len(entries), columns):
        yield Text("  ").join(entries[start : start + columns])


def _steps(steps: Sequence[Usage], width: int, height: int, colour: bool) -> Iterator[Text]:
    """Yield a bar chart of each step's input tokens, and under it each step's cost and cache hit rate."""
    new = Text("■", "yellow") if colour else Text("█")
    cached = Text("■", "green") if colour else Text("▒")
    key = Text.assemble(cached, " cached ", new, " new") if steps else "none yet"
    yield _heading(counted(len(steps), "step"), key, width)
    if not steps:
        return
    room = width - _LABEL - 9
    steps = steps[-room:]
    step_width = max(1, min(4, room // len(steps)))
    bar_width = max(1, step_width - 1)
    gap = " " if step_width > 1 else ""

    def row(label: str, cells: list[Text], last: str) -> Text:
        bars = Text().join(Text.assemble(*[cell] * bar_width, gap) for cell in cells)
        return Text.assemble((f"{label:{_LABEL}}", "dim"), bars, " " * (room - bars.cell_len), f"{last:>9}")

    most = max(1, *(step.input_tokens for step in steps))
    for level in reversed(range(height)):
        cells = [_cell(step, most, level, height, colour) for step in steps]
        label = {height - 1: short(most), 0: "tokens"}.get(level, "")
        latest = short(steps[-1].input_tokens) if level == 0 else ""
        yield row(label, cells, latest)
    highest_cost = max(step.cost or 0 for step in steps) or 1
    yield row("cost", [_spark((step.cost or 0) / highest_cost, "magenta") for step in steps], dollars(steps[-1].cost))
    hits = [step.cache_read_tokens / max(1, step.input_tokens) for step in steps]
    yield row("hits", [_spark(hit, "cyan") for hit in hits], f"{hits[-1]:.0%}")


def _cell(step: Usage, most: int, level: int, height: int, colour: bool) -> Text:
    """Return the character at one level of a step's bar. Heights are counted in eighths of a row."""
    top = step.input_tokens * height * 8 / most - level * 8
    cached = step.cache_read_tokens * height * 8 / most - level * 8
    glyph = _EIGHTHS[max(0, min(8, round(top)))]
    is_cached = cached >= min(8, top) / 2
    return Text("▒" if is_cached and not colour and glyph == "█" else glyph, "green" if is_cached else "yellow")


def _strategies(stats: SessionStats, width: int) -> Iterator[Text]:
    """Yield a table of the tokens that each strategy kept out, and that the model read back."""
    yield _heading("Strategies", f"{'kept out':>10}{'read back':>11}", width)
    for name, _ in (stats.kept_out + stats.read_back).most_common():
        counts = f"{stats.kept_out[name]:>10,}{stats.read_back[name]:>11,}"
        yield Text(f"{one_line(name, width - 22):{width - len(counts)}}{counts}")


def _heading(title: str, detail: Text | str, width: int) -> Text:
    return Text.assemble((title, "bold"), " " * max(1, width - len(title) - len(detail)), detail)


def _swatch(index: int, cells: int, colour: bool, glyph: str = "█") -> Text:
    return Text((glyph if colour else _SHADES[index]) * cells, _COLOURS[index])


def _spark(share: float, style: str) -> Text:
    """Return a one-character bar for a share from 0 to 1. Any share above 0 is visible."""
    least = 1 if share > 0 else 0
    return Text(_EIGHTHS[max(least, round(share * 7))], style)
