"""`dynctx replay` shows what recorded runs would cost under each strategy."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dynctx.errors import DynctxError
from dynctx.text import printable

if TYPE_CHECKING:
    from dynctx.config.settings import Prices
    from dynctx.lab.replay.report import Replayed


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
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
    """Show what recorded runs would cost under each strategy. Needs no key.

    Reads Claude Code's session files and stream-json, mini-swe-agent trajectories, ATIF and dynctx journals.
    A folder stands for the .json and .jsonl files in it. Exits with 1 if any file could not be read.

    \b
    dynctx replay ~/.claude/projects/my-project/*.jsonl
    """
    import json

    from dynctx.lab.replay import report
    from dynctx.lab.replay.formats import read_recordings

    def warn(text: str) -> None:
        click.echo(printable(text), err=True)

    if out and out.exists() and any(out.iterdir()):
        raise DynctxError(f"{out} is not empty. Give another --out.")
    custom_prices = _prices(prices) if prices else None
    files = [file for path in paths for file in (sorted(path.rglob("*.json*")) if path.is_dir() else [path])]
    runs = []
    unread = 0
    for file in files:
        try:
            runs += [report.replay(each, model, custom_prices, context_window) for each in read_recordings(file, warn)]
        except DynctxError as error:
            warn(f"Left out {file.name}: {error}")
            unread += 1
    if not runs:
        raise DynctxError("There is no run to replay.")
    if out:
        from dynctx.lab.replay.page import publish

        publish(runs, out)
        warn(f"The report is {out / 'report.html'}")
    if as_json:
        click.echo(json.dumps(report.summary(runs), indent=2))
    else:
        _show(runs)
    raise SystemExit(bool(unread))


def _prices(text: str) -> "Prices":
    from dynctx.config.settings import Prices

    try:
        return Prices.model_validate(dict(zip(Prices.model_fields, text.split(","), strict=True)))
    except ValueError as error:
        raise click.UsageError("--prices takes four numbers, such as 3,15,0.3,3.75.") from error


def _show(runs: "list[Replayed]") -> None:
    """Print the recorded ledger, a row for each arm, and how far the estimates can be trusted."""
    from dynctx.cli.output import show_table
    from dynctx.lab.replay import report
    from dynctx.ledger import tables

    arms = report.summary(runs)["arms"]
    base = arms["recorded"]
    priced_as = ", ".join(sorted({run.priced_as for run in runs}))
    click.echo(printable(f"{len(runs)} runs, {base['requests']:,} requests, priced as {priced_as}."))
    click.echo("\nWhere the tokens went, as recorded:")
    show_table(tables.by_source(report.total_usage(runs, "recorded")))
    rows = tables.table(*(heading.replace(" ", "\n") for heading in report.HEADINGS))
    for row in report.arm_rows(arms):
        rows.add_row(*row)
    click.echo()
    show_table(rows)
    if billed := [(cost, run.input_cost("recorded")) for run in runs if (cost := run.billed_input_cost())]:
        real = sum(cost for cost, _ in billed)
        modelled = sum(cost for _, cost in billed)
        click.echo(
            f"\nAs recorded, the cache model's input bill is {modelled / real - 1:+.1%} from the files' own usage."
        )
    if any(run.recording.agent == "dynctx" for run in runs):
        click.echo(
            "\nFor a dynctx journal, `recorded` undoes its spills, folds and summaries. `dynctx usage` has its bill."
        )
    click.echo(f"\n{report.CAVEAT}")
    click.echo("A step that uses a name found only in folded or spilled text is charged a request and a re-read.")
