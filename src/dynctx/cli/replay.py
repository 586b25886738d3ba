"""`dynctx replay` shows what recorded sessions cost, and what they would under each strategy."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dynctx.errors import DynctxError
from dynctx.text import counted, printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dynctx.config.settings import Prices
    from dynctx.lab.replay.report import Replayed

_NOT_RUNS = (".meta.json", "sessions-index.json")
"""Claude Code keeps these beside its sessions."""


@click.command()
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "-m", metavar="NAME", help="Use this model's prices, not those of the one recorded.")
@click.option("--prices", metavar="IN,OUT,READ,WRITE", help="Or these, in dollars a million tokens.")
@click.option("--context-window", type=click.IntRange(4000), default=200_000, show_default=True, metavar="N")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write report.html, summary.json and runs.csv there.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each run's figures.")
def replay(
    paths: tuple[Path, ...], model: str | None, prices: str | None, context_window: int, out: Path | None, as_json: bool
) -> None:
    """Show what your sessions cost, and what dynctx would have saved. Needs no key.

    With no FILE it finds the sessions of Claude Code, codex, pi and dynctx. It also reads Claude Code's stream-json,
    mini-swe-agent trajectories and ATIF. A folder stands for the .json and .jsonl files in it. Exits with 1 if any
    file could not be read.

    \b
    dynctx replay
    dynctx replay ~/.claude/projects/my-project --out report
    """
    import json

    from dynctx.lab.replay import report
    from dynctx.lab.replay.batch import replay_files

    if out and out.exists() and any(out.iterdir()):
        raise DynctxError(f"{out} is not empty. Give another --out.")
    custom_prices = _prices(prices) if prices else None
    if model and not custom_prices:
        report.require_prices(model)
    files = _files(paths)
    progress = click.progressbar(
        length=len(files), label="Replaying", show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
    )
    outcomes = []
    with progress:
        for outcome in replay_files(files, model, custom_prices, context_window):
            outcomes.append(outcome)
            progress.update(1)
    for warning in (text for outcome in outcomes for text in outcome.warnings):
        _warn(warning)
    if empty := sum(not (outcome.runs or outcome.failed) for outcome in outcomes):
        _warn(
            f"Passed over {counted(empty, 'file')} with no request of its own, such as one that holds only a summary."
        )
    runs = [run for outcome in outcomes for run in outcome.runs]
    has_failed = any(outcome.failed for outcome in outcomes)
    if not runs and (has_failed or not files):
        raise DynctxError("There is no run to replay.")
    if out and runs:
        from dynctx.lab.replay.page import publish

        publish(runs, out)
        _warn(f"The report is {out / 'report.html'}")
    if as_json:
        click.echo(json.dumps(report.summary(runs), indent=2))
    elif runs:
        _show(runs)
    raise SystemExit(has_failed)


def _warn(text: str) -> None:
    click.echo(printable(text), err=True)


def _files(paths: "Sequence[Path]") -> list[Path]:
    """Return the files that the paths stand for, each once, or with no paths the user's sessions."""
    from dynctx.lab.replay.formats.reading import session_folders, users_sessions

    if not paths:
        if not (found := users_sessions()):
            folders = ", ".join(map(str, session_folders().values()))
            raise DynctxError(
                f"There are no sessions to replay yet: none of dynctx's, and none in {folders}. "
                "Name a FILE or a folder, if your agent keeps its .jsonl sessions elsewhere."
            )
        return found
    files: list[Path] = []
    for path in paths:
        inside = (
            file for file in sorted(path.rglob("*.json*")) if file.is_file() and not file.name.endswith(_NOT_RUNS)
        )
        files += inside if path.is_dir() else [path]
    return list({file.resolve(): file for file in files}.values())


def _prices(text: str) -> "Prices":
    from dynctx.config.settings import Prices

    try:
        return Prices.model_validate(dict(zip(Prices.model_fields, text.split(","), strict=True)))
    except ValueError as error:
        raise click.UsageError("--prices takes four numbers, such as 3,15,0.3,3.75.") from error


def _show(runs: "list[Replayed]") -> None:
    """Print the findings, the dearest sessions and results, a row for each arm, and how far all that can be trusted."""
    from rich.text import Text

    from dynctx.cli.output import show_table
    from dynctx.lab.replay import findings, report
    from dynctx.lab.report.parts import Table
    from dynctx.ledger import tables

    click.echo(printable("\n".join(findings.sentences(runs))))
    by_arm = Table("Under each strategy", *report.arm_table(runs))
    for part in (findings.dearest_sessions(runs), findings.dearest_results(runs), by_arm):
        rows = tables.table(*(heading.replace(" ", "\n") if part is by_arm else heading for heading in part.headings))
        for row in part.rows:
            rows.add_row(*(Text(str(cell)) for cell in row))
        if part.rows:
            click.echo(f"\n{part.title}:")
            show_table(rows)
    click.echo(printable(f"\nThis is a replay, priced as {', '.join(sorted({run.priced_as for run in runs}))}."))
    click.echo(report.CAVEAT)
    click.echo("A step that uses a name found only in folded or spilled text is charged a request and a re-read.")
    if check := findings.model_check(runs):
        click.echo(check)
    if any(run.agent == "dynctx" for run in runs):
        click.echo(
            "For a dynctx journal, `recorded` undoes its spills, folds and summaries. `dynctx usage` has its bill."
        )
