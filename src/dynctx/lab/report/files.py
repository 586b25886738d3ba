"""Writes a report's files: one HTML page that needs nothing else and runs no script, a summary and a CSV."""

import csv
import io
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from dynctx.lab.report.parts import Bars, Detail, Plot, Range, Report
from dynctx.store.atomic import write_atomically
from dynctx.text import printable

_TRANSCRIPT_CHARS = 40_000_000
_NAMED_SOURCES = 11
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_report(out: Path, report: Report, summary: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> None:
    """Write report.html, summary.json and runs.csv to `out`."""
    out.mkdir(parents=True, exist_ok=True)
    files = {"report.html": _page(report), "summary.json": json.dumps(summary, indent=1), "runs.csv": _csv(rows)}
    for name, text in files.items():
        write_atomically(out / name, text.encode(errors="replace"))


def _csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return the rows as CSV, under a header made of the first row's keys."""
    text = io.StringIO()
    writer = csv.writer(text)
    if rows:
        writer.writerow(map(_escape_formula, rows[0].keys()))
    for row in rows:
        writer.writerow(map(_escape_formula, row.values()))
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def _page(report: Report) -> str:
    """Render the HTML page. The transcripts share a size limit equally, and one that is too long loses its middle."""
    room = _TRANSCRIPT_CHARS // max(1, len(report.details))
    groups: dict[str, list[Detail]] = {}
    for detail in report.details:
        groups.setdefault(detail.group, []).append(detail)

    def fitted(detail: Detail) -> str:
        text = detail.transcript()
        if len(text) <= room:
            return text
        gap = f"\n\n[{len(text) - room:,} characters are left out here. They are in {detail.source}]\n\n"
        return f"{text[: room // 2]}{gap}{text[-room // 2 :]}"

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dynctx.lab.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.tests |= {"bars": lambda part: isinstance(part, Bars), "range": lambda cell: isinstance(cell, Range)}
    templates.filters |= {
        "fitted": fitted,
        "stacked": _stacked,
        "scaled": _scaled,
        "x": lambda at: round(80 + 76 * max(-1, min(1, at)), 1),
    }
    anchors = {group: number for number, group in enumerate(groups)}
    return templates.get_template("page.html").render(report=report, groups=groups, anchors=anchors)


def _scaled(plot: Plot) -> dict[str, Any]:
    """Lay out a line chart in a box of 600 by 100, with zero at the bottom left."""
    right = max(plot.places) or 1
    top = max(max(values) for values in plot.lines.values()) or 1

    def point(place: float, value: int) -> tuple[float, float]:
        return round(600 * place / right, 1), round(100 - 100 * value / top, 1)

    lines = {
        name: " ".join("{},{}".format(*point(*pair)) for pair in zip(plot.places, values, strict=True))
        for name, values in plot.lines.items()
    }
    marks = [(*point(place, value), text) for place, value, text in plot.marks]
    return {"lines": lines, "marks": marks, "right": f"{right:,.0f} {plot.unit}", "top": f"{top:,} tokens"}


def _stacked(chart: Bars) -> dict[str, Any]:
    """Lay out a stacked bar chart, with the largest sources by name and the rest as one.

    Widths are in percent of the longest bar.
    """
    sizes = sum((Counter(parts) for parts in chart.bars.values()), Counter[str]())
    names = [name for name, _ in sizes.most_common(_NAMED_SOURCES)]
    longest = max((sum(parts.values()) for parts in chart.bars.values()), default=0) or 1
    bars = []
    for label, parts in chart.bars.items():
        values = [parts.get(name, 0) for name in names]
        values.append(sum(value for name, value in parts.items() if name not in names))
        bars.append((label, sum(values), [(value, round(100 * value / longest, 2)) for value in values]))
    return {"names": [*names, "the rest"], "bars": bars}
