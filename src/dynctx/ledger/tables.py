"""Ledgers as tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.bar import Bar
from rich.table import Table
from rich.text import Text

from dynctx.events import Share, SourceShare, Usage
from dynctx.text import dollars, one_line, printable

_FIGURES = ("Input", "Cache\nread", "Cache\nwrite", "Output", "Cost")
_BAR_WIDTH = 12
_SOURCE_WIDTH = 24
_GROUP_WIDTH = 32


def table(*headings: str, left: Sequence[int] = (0,)) -> Table:
    """Return an empty table in our style. The columns numbered in `left` are aligned left, and the rest right."""
    new = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index, heading in enumerate(headings):
        new.add_column(heading, justify="left" if index in left else "right", no_wrap=True)
    return new


def short_path(path: Path) -> str:
    """Return `path` for display, relative to the current folder or to home where it can be."""
    for base, prefix in ((Path.cwd(), ""), (Path.home(), "~/")):
        if path.is_relative_to(base):
            return printable(f"{prefix}{path.relative_to(base)}")
    return printable(str(path))


def by_source(usage: Usage) -> Table:
    """Return a table with a row for each source, and the total."""
    rows = table("Source", "", *_FIGURES, "Kept\nout")
    most = max((share.input_tokens for share in usage.by_source.values()), default=0)
    for source, share in usage.by_source.items():
        kept_out = f"{share.kept_out_tokens:,}" if share.kept_out_tokens else ""
        rows.add_row(one_line(source, _SOURCE_WIDTH), _bar(share.input_tokens, most), *_figures(share), kept_out)
    rows.add_row("Total", "", *_figures(usage), style="bold")
    return rows


def by_request(requests: Sequence[Usage]) -> Table:
    """Return a table with a row for each request."""
    rows = table("Request", "", *_FIGURES)
    most = max((request.input_tokens for request in requests), default=0)
    for number, request in enumerate(requests, 1):
        rows.add_row(str(number), _bar(request.input_tokens, most), *_figures(request))
    return rows


def by_group(heading: str, groups: Mapping[str, Usage], total: Usage) -> Table:
    """Return a table with a row for each day, project or model, and the total."""
    rows = table(heading, "Requests", *_FIGURES)
    for name, usage in groups.items():
        label = printable(name if len(name) <= _GROUP_WIDTH else f"…{name[1 - _GROUP_WIDTH :]}")
        rows.add_row(Text(label), f"{usage.requests:,}", *_figures(usage))
    rows.add_row("Total", f"{total.requests:,}", *_figures(total), style="bold")
    return rows


def side_by_side(arms: Mapping[str, Usage]) -> Table:
    """Return a table of input tokens by source and then the totals, with a pair of columns for each arm."""
    headings = [heading for name in arms for heading in (name, "")]
    rows = table("Input tokens", *headings, left=range(0, len(headings) + 1, 2))
    shares = [share for usage in arms.values() for share in usage.by_source.values()]
    most = max((share.input_tokens for share in shares), default=0)
    for source in _sources_with_input(arms.values()):
        cells: list[str | Bar | Text] = []
        for usage in arms.values():
            tokens = usage.by_source.get(source, SourceShare()).input_tokens
            cells += [f"{tokens:,}" if tokens else "-", _bar(tokens, most)]
        rows.add_row(one_line(source, _SOURCE_WIDTH), *cells)
    columns = [
        [*_figures(usage), f"{sum(share.kept_out_tokens for share in usage.by_source.values()):,}"]
        for usage in arms.values()
    ]
    labels = ("Total input", "  read from cache", "  written to cache", "Output", "Cost", "Kept out, in files")
    rows.add_row()
    for label, *figures in zip(labels, *columns, strict=True):
        style = "bold" if label in ("Total input", "Cost") else None
        rows.add_row(label, *(cell for figure in figures for cell in (figure, "")), style=style)
    return rows


def _sources_with_input(usages: Iterable[Usage]) -> list[str]:
    """Return each source that has input tokens once, in the order in which they first appear."""
    sources = []
    for usage in usages:
        sources += [source for source, share in usage.by_source.items() if share.input_tokens]
    return list(dict.fromkeys(sources))


def _figures(share: Share) -> list[str]:
    counts = (share.input_tokens, share.cache_read_tokens, share.cache_write_tokens, share.output_tokens)
    return [*(f"{count:,}" for count in counts), dollars(share.cost)]


def _bar(value: int, most: int) -> Bar | Text:
    return Bar(most, 0, value, width=_BAR_WIDTH, color="cyan") if value else Text()
