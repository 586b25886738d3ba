"""Writes a replay as a report's files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from dynctx.events import Call, Event, Response, ToolResult, UserMessage
from dynctx.export.formats import export
from dynctx.lab.replay import report
from dynctx.lab.replay.recording import Recording
from dynctx.lab.replay.simulation import ARMS
from dynctx.lab.report.files import write_report
from dynctx.lab.report.parts import Bars, Detail, Report, Table
from dynctx.text import counted, dollars

_COLUMNS = (
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "input_cost",
    "cost",
    "look_backs",
)


def publish(runs: Sequence[report.Replayed], out: Path) -> None:
    """Write the HTML page, the summary and the CSV of replayed runs to `out`."""
    summary = report.summary(runs)
    names = [f"{number}. {Path(run.recording.name).name}" for number, run in enumerate(runs, 1)]
    by_source = {
        arm: {source: share["input_tokens"] / len(runs) for source, share in figures["by_source"].items()}
        for arm, figures in summary["arms"].items()
    }
    bills = [
        [name, str(len(run.recording.steps)), *(dollars(run.input_cost(arm)) for arm in ARMS)]
        for name, run in zip(names, runs, strict=True)
    ]
    parts: list[Table | Bars] = [
        Table("Totals", report.HEADINGS, report.arm_rows(summary["arms"])),
        Bars("Input tokens of a run, by source", by_source),
        Table("Input bill by run", ["Run", "Steps", *ARMS], bills, "A run leads to its transcript.", linked=True),
    ]
    details = [
        Detail(
            name, f"As recorded, by {run.recording.agent}", [], partial(_transcript, run.recording), run.recording.name
        )
        for name, run in zip(names, runs, strict=True)
    ]
    about = f"Priced as {', '.join(sorted({run.priced_as for run in runs}))}."
    page = Report(
        f"A replay of {counted(len(runs), 'run')}", about, [f"This is a replay. {report.CAVEAT}"], parts, details
    )
    rows = [
        {"run": run["file"], "arm": arm, "replayed": True, **{name: figures[name] for name in _COLUMNS}}
        for run in summary["runs"]
        for arm, figures in run["arms"].items()
    ]
    write_report(out, page, summary, rows)


def _transcript(recording: Recording) -> str:
    """Render a recording as one of our own sessions is exported."""

    def events() -> Iterator[Event]:
        yield from (UserMessage(text=text) for text in recording.opening)
        for step in recording.steps:
            yield Response(parts=step.parts)
            names = {part.id: part.name for part in step.parts if isinstance(part, Call)}
            for key, text in step.results.items():
                yield ToolResult(id=key, name=names.get(key, "unknown"), text=text)
            yield from (UserMessage(text=text) for text in step.said)

    return export(events())
