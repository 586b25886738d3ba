"""The demo: one small task on a scratch project, run with the controls and with the strategies."""

import asyncio
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynctx.agent.harness import Harness
from dynctx.events import Event, Result
from dynctx.lab.demo_script import fix_the_ticket
from dynctx.lab.scripted import scripted_model
from dynctx.ledger.prices import PriceList
from dynctx.places import index_folder, project_folder

TASK = "Fix ticket SHIP-12, with ./serve running so that you can see the service, and close the ticket."
PRICED_AS = "claude-sonnet-5-5"

_PROJECT = Path(__file__).with_name("demo_project")
_MOST_STEPS = 30
_WINDOW = 32_768


@dataclass(frozen=True)
class Trial:
    result: Result
    solved: bool
    """Whether the project's own check, put back as it was, passes afterwards."""


@contextmanager
def demo_project(model: str | None, pace: float = 0) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The scratch project, and the options of its harness. With no `model`, the script plays it.

    The project and its sessions are deleted afterwards.
    """
    with tempfile.TemporaryDirectory(prefix="dynctx-demo-") as scratch:
        _lay_out(root := Path(scratch).resolve())
        options = {
            "model": model or scripted_model(fix_the_ticket, pace),
            "mode": "auto",
            "allow": ["./check *", "./serve", "mcp(tracker)"],
            "isolated": True,
            "mcp_config": ["tracker.json"],
            "max_steps": _MOST_STEPS,
            "prices": None if model else PriceList("anthropic", PRICED_AS).flat(),
            "context_window": None if model else _WINDOW,
        }
        try:
            yield root, options
        finally:
            for folder in (project_folder(root), index_folder(root)):
                shutil.rmtree(folder, ignore_errors=True)


async def run_trial(model: str | None, *, static: bool, watch: Callable[[Event], None]) -> Trial:
    with demo_project(model) as (root, options):
        async with Harness(root, static=static, **options) as harness:
            async for event in harness.stream(TASK):
                watch(event)
        assert isinstance(event, Result)
        _install("check", root)
        check = await asyncio.to_thread(subprocess.run, ["./check"], cwd=root, stdout=subprocess.DEVNULL, timeout=60)
        return Trial(event, check.returncode == 0)


def _lay_out(root: Path) -> None:
    shutil.copy(_PROJECT / "shipping.py", root)
    shutil.copytree(_PROJECT / "skills", root / ".agents/skills")
    _install("check", root)
    _install("serve", root)
    tracker = {"command": sys.executable, "args": [str(_PROJECT / "tracker.py")]}
    (root / "tracker.json").write_text(json.dumps({"mcpServers": {"tracker": tracker}}))


def _install(program: str, root: Path) -> None:
    shutil.copy(_PROJECT / f"{program}.py", root)
    (root / program).write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -B {program}.py\n")
    (root / program).chmod(0o755)
