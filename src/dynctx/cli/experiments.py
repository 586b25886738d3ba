"""Running an experiment in a terminal: what is said before it, its progress, and its results."""

import asyncio
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dynctx.lab.ab.publishing import publish
from dynctx.lab.ab.records import Experiment, Slot, write_experiment
from dynctx.lab.ab.runner import Runner, holding
from dynctx.lab.ab.runs import finished_run
from dynctx.lab.ab.setup import carried_on, cautions
from dynctx.lab.report import terminal
from dynctx.lab.scripted import is_scripted
from dynctx.lab.tasks.lock import private_files
from dynctx.text import counted, one_line, printable

_INTERRUPTED = "it was interrupted"


def conduct(experiment: Experiment, file: Path, out: Path, *, budget: float, jobs: int, ask: bool) -> int:
    """Returns the exit code. With `ask`, a user at a terminal confirms the cap first."""
    warnings, out = cautions(experiment), out.resolve()
    with holding(out):
        experiment = carried_on(experiment, out)
        runner = Runner(experiment, out, budget, private_files(file))
        total = len(experiment.tasks) * len(experiment.arms) * experiment.repeats
        runs, tasks = counted(len(runner.missing), "run"), counted(len(experiment.tasks), "task")
        spent = f", of which ${runner.spent:.4f} is spent" * bool(runner.spent)
        click.echo(f"{runs} to make, of {total:,}: {tasks} under {', '.join(experiment.arms)}.", err=True)
        click.echo(f"{jobs} run at a time, and the cost is capped at ${budget:g} in all{spent}.", err=True)
        for warning in warnings:
            click.secho(printable(warning), fg="yellow", err=True)
        paid = not all(map(is_scripted, experiment.arms.values()))
        if ask and paid and runner.missing and sys.stdin.isatty():
            click.confirm("Start?", default=True, abort=True, err=True)
        write_experiment(out, experiment)
        _with_progress(runner, jobs)
    if not runner.stopped:
        return 0
    click.secho(f"Stopped, as {runner.stopped}. The same command carries on.", fg="yellow", err=True)
    return 130 if runner.stopped == _INTERRUPTED else 3 if runner.spent >= budget else 1


def show_results(out: Path, first: Callable[[dict[str, Any]], None] | None = None) -> int:
    """Returns 1 if no run has finished."""
    analysis, report = publish(out)
    if first:
        first(analysis.arms)
    terminal.show(report)
    click.echo(printable(f"The report is {out / 'report.html'}"))
    return int(not analysis.runs)


def _with_progress(runner: Runner, jobs: int) -> None:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=len(runner.missing))

        def ended(slot: Slot, problem: str | None) -> None:
            run = None if problem else finished_run(slot)
            how = (
                f"{'solved' if run.solved else 'not solved'}, {run.usage.input_tokens:,} tokens"
                if run
                else f"void. {problem}"
            )
            console.print(
                one_line(f"{slot.task.id}, {slot.arm}, {slot.repeat}: {how}", 300), style="dim" if run else "yellow"
            )
            progress.advance(bar)

        async def run() -> None:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, runner.stop, _INTERRUPTED)
            await runner.run(jobs)

        runner.ended, runner.watch = ended, lambda *_: progress.update(bar, description=f"${runner.spent:.4f}")
        asyncio.run(run())
