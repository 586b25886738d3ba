"""Writes the files that are made from an experiment's journals: its report, trajectories and predictions."""

import hashlib
import json
from pathlib import Path

from dynctx.export.atif import trajectory
from dynctx.lab.ab.analysis import Analysis
from dynctx.lab.ab.results import TOKENS, report_of
from dynctx.lab.ab.retrieval import MEASURES as RETRIEVAL
from dynctx.lab.report.files import write_report
from dynctx.lab.report.parts import Report
from dynctx.lab.scripted import is_scripted
from dynctx.store.journal import read_journal

_COLUMNS = ("success", *TOKENS, "cost", "steps", "seconds", *RETRIEVAL, "real_citations")


def publish(out: Path) -> tuple[Analysis, Report]:
    """Analyse the experiment in `out`, and write its report, trajectories and predictions there."""
    analysis = Analysis(out)
    report = report_of(analysis)
    scripted = {arm: is_scripted(own) for arm, own in analysis.experiment.arms.items()}
    rows = [
        {"task": run.slot.task.id, "arm": run.slot.arm, "repeat": run.slot.repeat, "scripted": scripted[run.slot.arm]}
        | {"status": run.status, **{name: run.measures.get(name) for name in _COLUMNS}}
        for run in analysis.runs
    ]
    write_report(out, report, analysis.summary(), rows)
    for run in analysis.runs:
        (run.slot.folder / "trajectory.json").write_text(json.dumps(trajectory(read_journal(run.slot.journal))))
    _write_predictions(out, analysis)
    return analysis, report


def _write_predictions(out: Path, analysis: Analysis) -> None:
    """Write the patches of SWE-bench tasks in its predictions format.

    SWE-bench caches its results by run id and takes an instance once, so each arm and repeat has its own id and file.
    """
    files: dict[str, list[str]] = {}
    for run in analysis.runs:
        slot = run.slot
        if not slot.task.instance_id:
            continue
        patch = slot.folder / "patch.diff"
        digest = hashlib.sha256(f"{out.resolve()}{analysis.experiment.arms[slot.arm]}".encode(errors="replace"))
        run_id = f"dynctx-{slot.arm.replace('+', '_')}-{slot.repeat}-{digest.hexdigest()[:8]}"
        text = patch.read_bytes().decode(errors="replace") if patch.exists() else ""
        row = {"instance_id": slot.task.instance_id, "model_name_or_path": run_id, "model_patch": text}
        files.setdefault(run_id, []).append(f"{json.dumps(row)}\n")
    for run_id, lines in files.items():
        (out / "predictions").mkdir(exist_ok=True)
        (out / "predictions" / f"{run_id}.jsonl").write_text("".join(lines))
