"""This module runs an experiment in a terminal, and prints its plan, its progress and its results."""

import asyncio
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dynctx.cli.output import show_report
from dynctx.lab.ab.publishing import publish
from dynctx.lab.ab.records import Experiment, Slot, write_experiment
from dynctx.lab.ab.runner import Runner, holding
from dynctx.lab.ab.runs import finished_run
from dynctx.lab.ab.setup import carried_on, cautions
from dynctx.lab.scripted import is_scripted
from dynctx.lab.tasks.lock import private_files
from dynctx.text import counted, one_line, printable

_INTERRUPTED = "it was interrupted"


def run_experiment(experiment: Experiment, file: Path, out: Path, *, budget: float, jobs: int, ask: bool) -> int:
    """Make the missing runs and return the exit code. With `ask`, a user at a terminal confirms the cap first."""
    warnings = cautions(experiment)
    out = out.resolve()
    with holding(out):
        experiment = carried_on(experiment, out)
        runner = Runner(experiment, out, budget, private_files(file))
        total = len(experiment.tasks) * len(experiment.arms) * experiment.repeats
        runs = counted(len(runner.missing), "run")
        tasks = counted(len(experiment.tasks), "task")
        spent = f", of which ${runner.spent:.4f} is spent" if runner.spent else ""
        click.echo(f"{runs} to make, of {total:,}: {tasks} under {', '.join(experiment.arms)}.", err=True)
        click.echo(f"{jobs} run at a time, and the cost is capped at ${budget:g} in all{spent}.", err=True)
        for warning in warnings:
            click.secho(printable(warning), fg="yellow", err=True)
        paid = not all(map(is_scripted, experiment.arms.values()))
        if ask and paid and runner.missing and sys.stdin.isatty():
            click.confirm("Start?", default=True, abort=True, err=True)
        write_experiment(out, experiment)
        _run_with_progress(runner, jobs)
    if not runner.stopped:
        return 0
    click.secho(f"Stopped, as {runner.stopped}. The same command carries on.", fg="yellow", err=True)
    if runner.stopped == _INTERRUPTED:
        return 130
    return 3 if runner.spent >= budget else 1


def show_results(out: Path, first: Callable[[dict[str, Any]], None] | None = None) -> int:
    """Write and print the report, after calling `first` with each arm's usage. Return 1 if no run has finished."""
    analysis, report = publish(out)
    if first:
        first(analysis.arms)
    show_report(report)
    click.echo(printable(f"The report is {out / 'report.html'}"))
    return 0 if analysis.runs else 1


def _run_with_progress(runner: Runner, jobs: int) -> None:
    """Run the experiment under a progress bar, and print a line as each run ends."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=len(runner.missing))

        def ended(slot: Slot, problem: str | None) -> None:
            run = None if problem else finished_run(slot)
            if run:
                verdict = "solved" if run.solved else "not solved"
                outcome = f"{verdict}, {run.usage.input_tokens:,} tokens"
            else:
                outcome = f"void. {problem}"
            line = one_line(f"{slot.task.id}, {slot.arm}, {slot.repeat}: {outcome}", 300)
            console.print(line, style="dim" if run else "yellow")
            progress.advance(bar)

        async def run() -> None:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, runner.stop, _INTERRUPTED)
            await runner.run(jobs)

        runner.ended = ended
        runner.watch = lambda *_: progress.update(bar, description=f"${runner.spent:.4f}")
        asyncio.run(run())
