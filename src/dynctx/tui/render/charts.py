"""The context panel's drawings. Without colour, shades tell the sources apart."""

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
    for unit, size in (("M", 10**6), ("k", 1000)):
        if tokens >= size * 0.9995:
            return f"{tokens / size:.3g}{unit}"
    return str(tokens)


def gauge(figures: SessionStats, width: int) -> Text:
    """How full the window is."""
    filled = min(width, -(-width * figures.sizes.total() // max(1, figures.window)))
    return Text.assemble(("━" * filled, "yellow" if filled > 0.7 * width else "cyan"), ("─" * (width - filled), "dim"))


def panel(figures: SessionStats, width: int, height: int, colour: bool) -> Iterator[Text]:
    """It leaves out the blank rows, and draws a lower chart, where there is little room."""
    roomy = height >= 34
    gap = [Text()] * (height >= 18)
    yield from _window(figures, width, colour, roomy)
    yield from gap
    yield from _steps(figures.steps, width, 6 if roomy else 3, colour)
    yield from gap
    yield from _strategies(figures, width)
    yield from gap
    yield Text("Shares are estimates. ctrl+f opens $CTX.", "dim")


def _window(figures: SessionStats, width: int, colour: bool, roomy: bool) -> Iterator[Text]:
    used, window = figures.sizes.total(), figures.window
    yield _heading("Window", f"{used:,} of {short(window)} · {used / max(1, window):.0%}", width)
    yield gauge(figures, width)
    if not used:
        yield Text("Nothing has been sent yet.", "dim")
        return
    shares = figures.shares()
    cells = zip(shares, apportion(width, [size for *_, size in shares]), strict=True)
    yield from [Text().join(_swatch(place, count, colour) for (place, *_), count in cells)] * (1 + roomy)
    columns = 1 if roomy else max(1, width // 25)
    each = (width + 2) // columns - 2
    entries = [
        Text.assemble(
            _swatch(place, 1, colour, "■"),
            f" {one_line(source, each - 13):{each - 13}}{short(size):>6}",
            (f"{size / used:>5.0%}", "dim"),
        )
        for place, source, size in shares
    ]
    for start in range(0, len(entries), columns):
        yield Text("  ").join(entries[start : start + columns])


def _steps(steps: Sequence[Usage], width: int, height: int, colour: bool) -> Iterator[Text]:
    new, cached = (Text("■", "yellow"), Text("■", "green")) if colour else (Text("█"), Text("▒"))
    key = Text.assemble(cached, " cached ", new, " new") if steps else "none yet"
    yield _heading(counted(len(steps), "step"), key, width)
    if not steps:
        return
    room = width - _LABEL - 9
    steps = steps[-room:]
    each = max(1, min(4, room // len(steps)))

    def row(label: str, cells: list[Text], last: str) -> Text:
        bars = Text().join(Text.assemble(*[cell] * max(1, each - 1), " " * (each > 1)) for cell in cells)
        return Text.assemble((f"{label:{_LABEL}}", "dim"), bars, " " * (room - bars.cell_len), f"{last:>9}")

    most = max(1, *(step.input_tokens for step in steps))
    for level in reversed(range(height)):
        cells = [_cell(step, most, level, height, colour) for step in steps]
        yield row(
            {height - 1: short(most), 0: "tokens"}.get(level, ""), cells, short(steps[-1].input_tokens) * (not level)
        )
    dearest = max(step.cost or 0 for step in steps) or 1
    yield row("cost", [_spark((step.cost or 0) / dearest, "magenta") for step in steps], dollars(steps[-1].cost))
    hits = [step.cache_read_tokens / max(1, step.input_tokens) for step in steps]
    yield row("hits", [_spark(hit, "cyan") for hit in hits], f"{hits[-1]:.0%}")


def _cell(step: Usage, most: int, level: int, height: int, colour: bool) -> Text:
    top, cached = (tokens * height * 8 / most - level * 8 for tokens in (step.input_tokens, step.cache_read_tokens))
    glyph = _EIGHTHS[max(0, min(8, round(top)))]
    is_cached = cached >= min(8, top) / 2
    return Text("▒" if is_cached and not colour and glyph == "█" else glyph, "green" if is_cached else "yellow")


def _strategies(figures: SessionStats, width: int) -> Iterator[Text]:
    yield _heading("Strategies", f"{'kept out':>10}{'read back':>11}", width)
    for name, _ in (figures.kept_out + figures.read_back).most_common():
        counts = f"{figures.kept_out[name]:>10,}{figures.read_back[name]:>11,}"
        yield Text(f"{one_line(name, width - 22):{width - len(counts)}}{counts}")


def _heading(title: str, detail: Text | str, width: int) -> Text:
    return Text.assemble((title, "bold"), " " * max(1, width - len(title) - len(detail)), detail)


def _swatch(index: int, cells: int, colour: bool, glyph: str = "█") -> Text:
    return Text((glyph if colour else _SHADES[index]) * cells, _COLOURS[index])


def _spark(share: float, style: str) -> Text:
    return Text(_EIGHTHS[max(share > 0, round(share * 7))], style)
