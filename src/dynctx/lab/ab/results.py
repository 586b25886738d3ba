"""Turns an experiment's analysis into a report's tables and charts."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dynctx.export.formats import export
from dynctx.lab.ab.analysis import Analysis
from dynctx.lab.ab.arms import FURNISHINGS, STRATEGIES
from dynctx.lab.ab.conclusion import conclusion
from dynctx.lab.ab.retrieval import LEVELS
from dynctx.lab.ab.runs import Run
from dynctx.lab.ab.statistics import DECIDING, FEWEST_TASKS, RATIOS, Comparison
from dynctx.lab.report.parts import Bars, Detail, Range, Report, Table
from dynctx.lab.scripted import is_scripted
from dynctx.lab.tasks.lock import set_hash
from dynctx.store.journal import read_journal
from dynctx.text import counted, dollars

TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


def report_of(analysis: Analysis) -> Report:
    """Build the report of an experiment."""
    experiment = analysis.experiment
    arms = analysis.arms
    locked = ", locked" if experiment.locked else ""
    sizes = (counted(len(experiment.tasks), "task"), counted(len(arms), "arm"), counted(experiment.repeats, "repeat"))
    about = (
        f"{' × '.join(sizes)}. Task set {set_hash(experiment.fingerprints)}{locked}. "
        f"{dollars(analysis.spent)} was spent in all, failed attempts and judging included."
    )
    by_source = {
        arm: {name: s["input_tokens"] / max(1, figures["runs"]) for name, s in figures["by_source"].items()}
        for arm, figures in arms.items()
    }
    settings_rows = [[name, _format_settings(arm)] for name, arm in experiment.arms.items()]
    parts: list[Table | Bars] = [
        _totals_table(analysis),
        _comparisons_table(f"Against {analysis.baseline}", analysis.comparisons, deciding=True),
        Bars("Input tokens of a run, by source", by_source, "Shares are estimates; they sum to the provider's totals."),
        _comparisons_table("Other measures", analysis.comparisons, deciding=False),
        *_screening_tables(analysis),
        _tokens_table(arms),
        _reading_table(arms),
        _tools_table(arms),
        _tasks_table(analysis),
        Table("Settings", ["Arm", "Settings"], settings_rows, left=2),
    ]
    title = " against ".join(reversed(arms)) if len(arms) < 4 else f"{len(arms)} arms"
    parts = [part for part in parts if (part.rows if isinstance(part, Table) else any(part.bars.values()))]
    details = [_detail(run) for run in analysis.runs]
    return Report(title, about, analysis.warnings(), parts, details, conclusion(analysis))


def _totals_table(analysis: Analysis) -> Table:
    rows = [
        [
            arm,
            str(figures["runs"]),
            _percent(figures["success"]),
            f"{figures['input_tokens']:,}",
            dollars(figures["cost"]),
            "-" if figures["cost_per_solved"] is None else dollars(figures["cost_per_solved"]),
            f"{figures['steps']:,}",
            f"{figures['seconds']:,.1f}",
        ]
        for arm, figures in analysis.arms.items()
    ]
    if analysis.floor:
        rows.append(["(a guess)", "-", _percent(analysis.floor.success), *["-"] * 5])
    return Table(
        "Totals", ["Arm", "Runs", "Success", "Input", "Cost", "Per solved", "Steps", "Seconds"], rows, headline=True
    )


def _comparisons_table(title: str, comparisons: dict[str, list[Comparison]], *, deciding: bool) -> Table:
    """Return a table of the measures that get a verdict or, unless `deciding`, of all the others."""
    chosen: list[tuple[str, Comparison]] = []
    for arm, of_arm in comparisons.items():
        chosen += [(arm, each) for each in of_arm if (each.measure in DECIDING) == deciding]
    rows = []
    for arm, each in chosen:
        row: list[str | Range] = [
            arm,
            each.measure.replace("_", " "),
            _format_change(each, each.change),
            " to ".join(_format_change(each, bound) for bound in each.interval) if each.interval else "-",
            Range(each.change, each.interval, each.verdict in ("higher", "lower")),
            str(each.tasks),
        ]
        if deciding:
            row.append(_format_verdict(each))
        rows.append(row)
    note = "95% intervals, with no verdict: among so many, some would leave out zero by chance."
    if deciding and chosen:
        note = (
            f"Paired by task. Changes in % are those of a typical task, and so can differ from the totals'. "
            f"Intervals are {chosen[0][1].confidence:.1%}, for a 5% chance of any false verdict, "
            f"and need {FEWEST_TASKS} tasks."
        )
    headings = ["Arm", "Measure", "Change", "Interval", "", "Tasks"]
    if deciding:
        headings.append("Verdict")
    return Table(title, headings, rows, note, left=2, prose=deciding, headline=deciding)


def _screening_tables(analysis: Analysis) -> Iterator[Table]:
    """Yield the comparisons without the tasks that screening sets aside, and a list of those, if there are any."""
    if not analysis.set_aside:
        return
    title = f"Without the {counted(len(analysis.set_aside), 'task')} that screening sets aside"
    note = (
        "Screening sets aside the tasks that no arm solves, or whose repeats disagree. It used these same runs, which "
        "exaggerates differences in success. Confirm with fresh runs."
    )
    yield replace(_comparisons_table(title, analysis.screened, deciding=True), note=note)
    yield Table("Set aside", ["Task", "Reason"], [list(item) for item in analysis.set_aside.items()], left=2)


def _tokens_table(arms: dict[str, Any]) -> Table:
    """Return a table with a row for each arm as a whole, followed by one for each of its strategies."""

    def row(arm: str, source: str, share: dict[str, Any], kept_out: str) -> list[str]:
        return [arm, source, *(f"{share[kind]:,}" for kind in TOKENS), dollars(share["cost"]), kept_out]

    rows = []
    for arm, figures in arms.items():
        rows.append(row(arm, "all", figures, ""))
        for source, share in figures["by_source"].items():
            if source in STRATEGIES and (share["input_tokens"] or share.get("kept_out_tokens")):
                rows.append(row(arm, source, share, f"{share.get('kept_out_tokens') or 0:,}"))
    headings = ["Arm", "Strategy", "Input", "Cache read", "Cache write", "Output", "Cost", "Kept out"]
    return Table("Tokens by kind and strategy", headings, rows, left=2)


def _reading_table(arms: dict[str, Any]) -> Table:
    rows = [
        [
            arm,
            *(
                f"{_percent(figures[f'{level}_precision'])} / {_percent(figures[f'{level}_recall'])}"
                for level in LEVELS
            ),
            f"{_percent(figures['real_citations'])} of {figures['citations']}",
        ]
        for arm, figures in arms.items()
        if figures["file_recall"] is not None or figures["citations"]
    ]
    note = "Precision / recall against the gold, as means of the runs. Reading nothing scores 0."
    return Table("What was read and cited", ["Arm", "Files", "Symbols", "Lines", "Real citations"], rows, note)


def _tools_table(arms: dict[str, Any]) -> Table:
    arms = {arm: figures for arm, figures in arms.items() if figures["tools"]}
    tools = sorted({tool for figures in arms.values() for tool in figures["tools"]})
    rows = []
    for tool in tools:
        row = [tool]
        for figures in arms.values():
            use = figures["tools"].get(tool)
            row.append(f"{use['runs']} of {figures['runs']} ({use['calls']})" if use else "-")
        rows.append(row)
    return Table("Tool use", ["Tool", *arms], rows, "Runs that used it at all, and calls in all. A dash: not offered.")


def _tasks_table(analysis: Analysis) -> Table:
    def cell(runs: list[Run]) -> str:
        tokens = sum(run.usage.input_tokens for run in runs) / max(1, len(runs))
        return f"{sum(run.solved for run in runs)} of {len(runs)} · {tokens:,.0f}" if runs else "-"

    rows = [
        [task.id, *(cell([run for run in runs if run.slot.task.id == task.id]) for runs in analysis.by_arm.values())]
        for task in analysis.experiment.tasks
    ]
    return Table(
        "By task",
        ["Task", *analysis.by_arm],
        rows,
        "Runs solved, and the input tokens of a run. A task leads to its transcripts.",
        linked=True,
    )


def _detail(run: Run) -> Detail:
    """Return a run's own entry in the report, with its grading and its transcript."""
    slot = run.slot
    outcome = run.outcome
    ending = "" if run.status == "done" else f" ({run.status})"
    title = (
        f"{slot.arm}, repeat {slot.repeat}: {'solved' if run.solved else 'not solved'}{ending} · "
        f"{run.usage.input_tokens:,} tokens · {dollars(run.usage.cost)} · {counted(int(run.measures['steps']), 'step')}"
    )
    facts = {
        "Check": outcome.check and outcome.check.reason,
        "Judge": outcome.judged and outcome.judged.reason,
        "Gold": ", ".join(slot.task.gold),
        "Named or changed": ", ".join(outcome.named),
        "Read": ", ".join(f"{path}:{first}-{last}" for path, first, last in outcome.read),
    }
    lines = [f"{name}: {text}" for name, text in facts.items() if text]
    return Detail(
        slot.task.id, title, lines, partial(_transcript, slot.journal), f"runs/{'/'.join(slot.journal.parts[-4:])}"
    )


def _transcript(journal: Path) -> str:
    return export(read_journal(journal))


def _format_settings(arm: dict[str, Any]) -> str:
    """Return an arm's settings as KEY=VALUE words.

    Addresses, paths and arguments are left out, as they may hold a secret and mean nothing to a reader elsewhere.
    """
    shown = {key: value for key, value in arm.items() if value not in ([], False) and key != "base_url"}
    if is_scripted(arm):
        shown["model"] = "script"
    if "command" in arm:
        shown |= {"command": Path(shlex.split(arm["command"])[0]).name, "fold": "fold" not in shown.pop("without", ())}
    shown |= {key: Path(arm[key]).name or "none" for key in FURNISHINGS if key in arm}
    if arm.get("mcp_config"):
        shown["mcp_config"] = [Path(each).name for each in arm["mcp_config"]]
    return " ".join(f"{key}={','.join(value) if isinstance(value, list) else value}" for key, value in shown.items())


def _format_change(comparison: Comparison, value: float) -> str:
    """Return a signed change, in percent for a ratio and in percentage points for a rate."""
    return f"{value:+.1%}" if comparison.measure in RATIOS else f"{value * 100:+.0f} pt"


def _format_verdict(each: Comparison) -> str:
    if each.tasks_needed and each.sought:
        size = _format_change(each, each.sought)[1:]  # Without its sign.
        return f"{each.verdict}; to see {size} takes about {each.tasks_needed:,} tasks"
    return each.verdict or ""


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
