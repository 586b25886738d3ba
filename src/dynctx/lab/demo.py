"""Locates the bundled task suite, and sets up its first task on its own for the terminal UI."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dynctx.config.paths import index_folder, project_folder
from dynctx.lab.scripted import SCRIPT, playing
from dynctx.lab.tasks.task import located, read_tasks
from dynctx.lab.tasks.trees import lay_out
from dynctx.store.bundled import bundled_folder

SUITE = bundled_folder("examples/suite") / "tasks.jsonl"


@contextmanager
def demo_project(pace: float) -> Iterator[tuple[Path, dict[str, Any], str]]:
    """Yield a scratch project, its harness's options and the prompt. The project and its sessions are then deleted."""
    task = located(read_tasks(SUITE), SUITE, None)[0]
    model, settings = playing({**task.settings, "model": f"{SCRIPT}:{SUITE.with_name('script.py')}"}, pace)
    with tempfile.TemporaryDirectory(prefix="dynctx-demo-") as scratch:
        root = Path(scratch).resolve() / "shipping"
        lay_out(task, root, ())
        try:
            yield root, {**settings, "model": model, "mode": "auto", "isolated": True}, task.prompt
        finally:
            for folder in (project_folder(root), index_folder(root)):
                shutil.rmtree(folder, ignore_errors=True)
