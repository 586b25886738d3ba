"""Printing tables and reports in a terminal."""

from rich.console import Console
from rich.table import Table as RichTable

from dynctx.lab.report.parts import Report, Table
from dynctx.ledger import tables
from dynctx.text import printable


def show_table(table: RichTable) -> None:
    """Print a table, never narrower than its content: a figure must not be cut short."""
    console = Console(markup=False, highlight=False, emoji=False)
    needed = console.measure(table, options=console.options.update_width(1000)).maximum
    console.width = max(console.width, needed)
    console.print(table)


def show_report(report: Report) -> None:
    """Print a report's conclusion, its headline tables and its warnings."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"\n{printable(' '.join(report.conclusion))}", style="bold")
    console.print(printable(report.about))
    for part in report.parts:
        if not (isinstance(part, Table) and part.headline):
            continue
        console.print(f"\n{printable(part.title)}", style="bold")
        headings = [heading for heading in part.headings if heading]
        left_aligned = list(range(part.left))
        if part.prose:
            left_aligned.append(len(headings) - 1)
        table = tables.table(*headings, left=left_aligned)
        table.columns[-1].no_wrap = not part.prose
        for row in part.rows:
            table.add_row(*(printable(cell) for cell in row if isinstance(cell, str)))
        if part.prose and console.width >= 80:
            console.print(table)
        else:
            show_table(table)
        if part.note:
            console.print(part.note, style="dim")
    console.print()
    for warning in report.warnings:
        console.print(printable(warning), style="yellow")
