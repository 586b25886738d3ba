"""Locates the bundled task suite, and plays its first task on its own."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dynctx.config.paths import index_folder, project_folder
from dynctx.events import Event, Result
from dynctx.harness.harness import Harness
from dynctx.lab.scripted import SCRIPT, playing
from dynctx.lab.tasks.task import located, read_tasks
from dynctx.lab.tasks.trees import lay_out
from dynctx.store.bundled import DEMO_FOLDER, bundled_folder

SUITE = bundled_folder("examples/suite") / "tasks.jsonl"


@contextmanager
def demo_project(pace: float) -> Iterator[tuple[Path, dict[str, Any], str]]:
    """Yield a scratch project, its harness's options and the prompt. The project and its sessions are then deleted."""
    task = located(read_tasks(SUITE), SUITE, None)[0]
    model, settings = playing({**task.settings, "model": f"{SCRIPT}:{SUITE.with_name('script.py')}"}, pace)
    with tempfile.TemporaryDirectory(prefix=DEMO_FOLDER) as scratch:
        root = Path(scratch).resolve() / "shipping"
        lay_out(task, root, ())
        try:
            yield root, {**settings, "model": model, "mode": "auto", "isolated": True}, task.prompt
        finally:
            for folder in (project_folder(root), index_folder(root)):
                shutil.rmtree(folder, ignore_errors=True)


async def play(without: Sequence[str], show: Callable[[Event], None]) -> Result:
    """Play the task with some strategies replaced by their controls, and pass each event to `show`."""
    with demo_project(0) as (root, options, prompt):
        async with Harness(root, **options, without=list(without)) as harness:
            async for event in harness.stream(prompt):
                show(event)
    assert isinstance(event, Result)
    return event
