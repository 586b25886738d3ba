"""Writes a replay as a report's files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from dynctx.events import Call, Event, Response, ToolResult, UserMessage
from dynctx.export.formats import export
from dynctx.lab.replay import findings, report
from dynctx.lab.replay.formats.reading import read_recordings
from dynctx.lab.replay.simulation import ARMS
from dynctx.lab.report.files import write_report
from dynctx.lab.report.parts import Bars, Detail, Plot, Report, Table
from dynctx.text import counted, dollars

_MISSES = {"expiry": "The cache had expired", "prefix": "The agent changed its prefix", "model": "Another model"}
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
    names = [f"{number}. {Path(run.file).name}" for number, run in enumerate(runs, 1)]
    by_source = {
        arm: {source: share["input_tokens"] / len(runs) for source, share in figures["by_source"].items()}
        for arm, figures in summary["arms"].items()
    }
    bills = [
        [name, str(run.steps), *(dollars(run.arms[arm].input_cost) for arm in ARMS)]
        for name, run in zip(names, runs, strict=True)
    ]
    parts: list[Table | Bars] = [
        findings.dearest_sessions(runs),
        findings.dearest_results(runs),
        Table("Totals", *report.arm_table(runs), findings.model_check(runs) or ""),
        Bars("Input tokens of a run, by source", by_source),
        Table("Input bill by run", ["Run", "Steps", *ARMS], bills, "A run leads to its transcript.", linked=True),
    ]
    details = [
        Detail(name, f"As recorded, by {run.agent}", [], partial(_transcript, run), run.file, _plot(run))
        for name, run in zip(names, runs, strict=True)
    ]
    about = f"Priced as {', '.join(sorted({run.priced_as for run in runs}))}."
    page = Report(
        f"A replay of {counted(len(runs), 'run')}",
        about,
        [f"This is a replay. {report.CAVEAT}"],
        parts,
        details,
        findings.sentences(runs),
    )
    rows = [
        {"run": run["file"], "arm": arm, "replayed": True, **{name: figures[name] for name in _COLUMNS}}
        for run in summary["runs"]
        for arm, figures in run["arms"].items()
    ]
    write_report(out, page, summary, rows)


def _plot(run: report.Replayed) -> Plot:
    """Return a run's context at each request, as recorded and with dynctx, with the recorded cache misses."""
    sizes = run.arms["recorded"].sizes
    minutes = [request.seconds / 60 for request in run.requests]
    has_times = len(minutes) == len(sizes) and minutes[-1] > 0
    places = minutes if has_times else [float(number) for number in range(1, len(sizes) + 1)]
    lines = {"as recorded": sizes, "with dynctx": run.arms["all"].sizes}
    marks = [
        (places[each.number - 1], sizes[each.number - 1], f"{_MISSES[each.miss]}: {dollars(each.miss_cost)}")
        for each in run.requests
        if each.miss
    ]
    return Plot("minutes" if has_times else "requests", places, lines, marks)


def _transcript(run: report.Replayed) -> str:
    """Render a recording as one of our own sessions is exported."""
    recording = read_recordings(Path(run.file), lambda _: None)[run.position]

    def events() -> Iterator[Event]:
        for step in recording.steps:
            yield from (UserMessage(text=text) for text in step.said)
            yield Response(parts=step.parts)
            names = {part.id: part.name for part in step.parts if isinstance(part, Call)}
            for key, text in step.results.items():
                yield ToolResult(id=key, name=names.get(key, "unknown"), text=text)

    return export(events())
