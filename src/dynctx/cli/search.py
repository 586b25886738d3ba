"""`dynctx search` and `dynctx symbols` query the project's indexes."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from dynctx.cli.completion import symbol_kinds
from dynctx.cli.index import opened_indexes, progress_bar
from dynctx.text import printable


@click.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--path", type=click.Path(path_type=Path), help="Only this folder or file.")
@click.option("-k", "--limit", "count", default=10, show_default=True, type=click.IntRange(1), help="How many hits.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def search(query: tuple[str, ...], path: Path | None, count: int, as_json: bool) -> None:
    """Find code by meaning. QUERY is a question, a name or a whole issue; - reads it from standard input.

    \b
    dynctx search "where are passwords reset"
    pytest 2>&1 | dynctx search - --path src
    """
    from dynctx.codebase.format import hit_rows

    text = sys.stdin.buffer.read(1_000_000).decode("utf-8-sig", "replace") if query == ("-",) else " ".join(query)
    with opened_indexes() as indexes, progress_bar("search") as progress:
        hits, notes = indexes.search(text, count, path, progress=progress)
        indexes.ranked.leave_running()
    if not hits:
        notes = [*notes, "No hits."]
    _show(hits, hit_rows(hits), notes, as_json=as_json)


@click.command()
@click.argument("kind", shell_complete=symbol_kinds)
@click.argument("name", default="")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def symbols(kind: str, name: str, as_json: bool) -> None:
    """Ask the code graph.

    KIND is def, refs, callers, callees, subclasses, implementations or blast, with a name, Class.name or path:name;
    outline, with a file; or conventions, with a folder or nothing. What may be missing from an answer is said on
    standard error.

    \b
    dynctx symbols callers Session.send
    dynctx symbols blast src/auth.py:check --json
    """
    import json

    from dynctx.codebase.format import place_rows

    with opened_indexes() as indexes, progress_bar("symbols") as progress:
        places, notes = indexes.symbols(kind, name, progress=progress)
    if kind.lower() == "conventions":
        click.echo(json.dumps(notes, indent=2) if as_json else printable("\n".join(notes)))
    else:
        _show(places, place_rows(kind.lower(), places), notes, as_json=as_json)


def _show(items: Sequence[Any], rows: Iterable[str], notes: list[str], *, as_json: bool) -> None:
    """Print the results on stdout, as JSON or as `rows`, and the notes on stderr."""
    import json

    if as_json:
        click.echo(json.dumps([vars(item) for item in items], indent=2))
    elif items:
        click.echo(printable("\n".join(rows).encode(errors="replace").decode()))
    for note in notes:
        click.secho(printable(note), fg="yellow", err=True)
