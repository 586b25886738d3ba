"""An experiment's analysis as a report's tables and charts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dynctx.export.formats import export
from dynctx.lab.ab.analysis import Analysis
from dynctx.lab.ab.arms import STRATEGIES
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
    experiment, arms = analysis.experiment, analysis.arms
    sizes = (counted(len(experiment.tasks), "task"), counted(len(arms), "arm"), counted(experiment.repeats, "repeat"))
    about = (
        f"{' × '.join(sizes)}. Task set {set_hash(experiment.fingerprints)}{', locked' * experiment.locked}. "
        f"{dollars(analysis.spent)} was spent in all, failed attempts and judging included."
    )
    by_source = {
        arm: {name: s["input_tokens"] / max(1, own["runs"]) for name, s in own["by_source"].items()}
        for arm, own in arms.items()
    }
    parts: list[Table | Bars] = [
        _totals(arms),
        _comparisons(f"Against {analysis.baseline}", analysis.comparisons, deciding=True),
        Bars("Input tokens of a run, by source", by_source, "Shares are estimates; they sum to the provider's totals."),
        _comparisons("Other measures", analysis.comparisons, deciding=False),
        *_screening(analysis),
        _tokens(arms),
        _reading(arms),
        _tools(arms),
        _tasks(analysis),
        Table("Settings", ["Arm", "Settings"], [[arm, _settings(own)] for arm, own in experiment.arms.items()], left=2),
    ]
    return Report(
        " against ".join(list(arms)[::-1]) if len(arms) < 4 else f"{len(arms)} arms",
        about,
        analysis.warnings(),
        parts,
        [*map(_detail, analysis.runs)],
    )


def _totals(arms: dict[str, Any]) -> Table:
    rows = [
        [
            arm,
            str(own["runs"]),
            _share(own["success"]),
            f"{own['input_tokens']:,}",
            dollars(own["cost"]),
            "-" if own["cost_per_solved"] is None else dollars(own["cost_per_solved"]),
            f"{own['steps']:,}",
            f"{own['seconds']:,.1f}",
        ]
        for arm, own in arms.items()
    ]
    return Table(
        "Totals", ["Arm", "Runs", "Success", "Input", "Cost", "Per solved", "Steps", "Seconds"], rows, headline=True
    )


def _comparisons(title: str, comparisons: dict[str, list[Comparison]], *, deciding: bool) -> Table:
    chosen = [(arm, each) for arm, own in comparisons.items() for each in own if (each.measure in DECIDING) == deciding]
    rows: list[list[str | Range]] = [
        [
            arm,
            each.measure.replace("_", " "),
            _change(each, each.change),
            " to ".join(_change(each, bound) for bound in each.interval) if each.interval else "-",
            Range(each.change, each.interval, each.verdict in ("higher", "lower")),
            str(each.tasks),
            *[_verdict(each)] * deciding,
        ]
        for arm, each in chosen
    ]
    note = "95% intervals, with no verdict: among so many, some would leave out zero by chance."
    if deciding and chosen:
        note = (
            f"Paired by task. Changes in % are those of a typical task, and so can differ from the totals'. "
            f"Intervals are {chosen[0][1].confidence:.1%}, for a 5% chance of any false verdict, "
            f"and need {FEWEST_TASKS} tasks."
        )
    headings = ["Arm", "Measure", "Change", "Interval", "", "Tasks", *["Verdict"] * deciding]
    return Table(title, headings, rows, note, left=2, prose=deciding, headline=deciding)


def _screening(analysis: Analysis) -> Iterator[Table]:
    if not analysis.set_aside:
        return
    title = f"Without the {counted(len(analysis.set_aside), 'task')} that screening sets aside"
    note = (
        "Screening sets aside the tasks that did not tell the arms' success apart. It used these same runs, which "
        "exaggerates differences in success. Confirm with fresh runs."
    )
    yield replace(_comparisons(title, analysis.screened, deciding=True), note=note)
    yield Table("Set aside", ["Task", "Reason"], [list(item) for item in analysis.set_aside.items()], left=2)


def _tokens(arms: dict[str, Any]) -> Table:
    rows = [
        [
            arm,
            source,
            *(f"{share[kind]:,}" for kind in TOKENS),
            dollars(share["cost"]),
            f"{share.get('kept_out_tokens') or 0:,}" * (share is not own),
        ]
        for arm, own in arms.items()
        for source, share in {
            "all": own,
            **{name: s for name, s in own["by_source"].items() if name in STRATEGIES},
        }.items()
    ]
    return Table(
        "Tokens by kind and strategy",
        ["Arm", "Strategy", "Input", "Cache read", "Cache write", "Output", "Cost", "Kept out"],
        rows,
        left=2,
    )


def _reading(arms: dict[str, Any]) -> Table:
    rows = [
        [
            arm,
            *(f"{_share(own[f'{level}_precision'])} / {_share(own[f'{level}_recall'])}" for level in LEVELS),
            f"{_share(own['real_citations'])} of {own['citations']}",
        ]
        for arm, own in arms.items()
    ]
    note = "Precision / recall against the gold, as means of the runs. Reading nothing scores 0."
    return Table("What was read and cited", ["Arm", "Files", "Symbols", "Lines", "Real citations"], rows, note)


def _tools(arms: dict[str, Any]) -> Table:
    tools = sorted({tool for own in arms.values() for tool in own["tools"]})
    rows = [
        [
            tool,
            *(
                f"{use['runs']} of {own['runs']} ({use['calls']})" if (use := own["tools"].get(tool)) else "-"
                for own in arms.values()
            ),
        ]
        for tool in tools
    ]
    return Table("Tool use", ["Tool", *arms], rows, "Runs that used it at all, and calls in all. A dash: not offered.")


def _tasks(analysis: Analysis) -> Table:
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
    slot, outcome = run.slot, run.outcome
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


def _settings(arm: dict[str, Any]) -> str:
    """Without addresses and paths, which may hold a secret and mean nothing to a reader elsewhere."""
    shown = {key: value for key, value in arm.items() if value not in ([], False) and key != "base_url"}
    shown |= {"model": "script"} if is_scripted(arm) else {}
    shown |= {"mcp_config": [Path(each).name for each in arm["mcp_config"]]} if arm.get("mcp_config") else {}
    return " ".join(f"{key}={','.join(value) if isinstance(value, list) else value}" for key, value in shown.items())


def _change(comparison: Comparison, value: float) -> str:
    return f"{value:+.1%}" if comparison.measure in RATIOS else f"{value * 100:+.0f} pt"


def _verdict(each: Comparison) -> str:
    if each.tasks_needed and each.sought:
        return f"{each.verdict}; to see {_change(each, each.sought)[1:]} takes about {each.tasks_needed:,} tasks"
    return each.verdict or ""


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
