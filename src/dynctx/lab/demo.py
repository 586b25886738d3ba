"""The demo: one small task on a scratch project, run with the controls and with the strategies."""

import asyncio
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dynctx.agent.harness import Harness
from dynctx.config import Prices
from dynctx.events import Event, Result
from dynctx.lab.demo_script import fix_the_check
from dynctx.lab.scripted import scripted_model
from dynctx.ledger.prices import PriceList
from dynctx.store.sessions import project_folder

TASK = "./check fails. Find out why, fix it, and run it again."
PRICED_AS = "claude-sonnet-5-5"

_PROJECT = Path(__file__).with_name("demo_project")
_MOST_STEPS = 30


@dataclass(frozen=True)
class Trial:
    result: Result
    solved: bool
    """Whether the project's own check, put back as it was, passes afterwards."""


async def run_trial(model: str | None, *, static: bool, watch: Callable[[Event], None]) -> Trial:
    """With no `model`, the script plays it. Nothing is left on disk."""
    with tempfile.TemporaryDirectory(prefix="dynctx-demo-") as scratch:
        root = Path(scratch).resolve()
        shutil.copy(_PROJECT / "shipping.py", root)
        _install_check(root)
        harness = Harness(
            root,
            model or scripted_model(fix_the_check),
            static=static,
            mode="auto",
            allow=["./check *"],
            max_steps=_MOST_STEPS,
            prices=None if model else _list_prices(),
        )
        try:
            async with harness:
                async for event in harness.stream(TASK):
                    watch(event)
        finally:
            shutil.rmtree(project_folder(root), ignore_errors=True)
        assert isinstance(event, Result)
        _install_check(root)
        check = await asyncio.to_thread(subprocess.run, ["./check"], cwd=root, stdout=subprocess.DEVNULL, timeout=60)
        return Trial(event, check.returncode == 0)


def _install_check(root: Path) -> None:
    shutil.copy(_PROJECT / "check.py", root)
    (root / "check").write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -B check.py\n")
    (root / "check").chmod(0o755)


def _list_prices() -> Prices | None:
    rates = PriceList("anthropic", PRICED_AS).rates
    return Prices(**{kind: rate * 1e6 for kind, rate in vars(rates).items()}) if rates else None
