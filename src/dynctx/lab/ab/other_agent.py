"""Runs another agent's command as an arm. The gateway meters its requests, and folds them if the arm has `fold`."""

import asyncio
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from dynctx.context.compaction import FOLD
from dynctx.context.warming import WARM
from dynctx.events import Charge, Event, Response, Result, RunStarted, SessionStarted, Text, UserMessage
from dynctx.gateway.ledger import Account
from dynctx.gateway.wrapping import wrapped
from dynctx.lab.ab.answers import files_in_answer
from dynctx.lab.ab.arms import Arm
from dynctx.lab.ab.records import Outcome, Slot, Void
from dynctx.sandbox.mounts import hiding
from dynctx.store.journal import Journal
from dynctx.store.secrets import Secrets
from dynctx.text import one_line

_MOST_BYTES = 1_000_000


@cache
def can_hide_answers() -> bool:
    """Return whether bubblewrap works here."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(["bwrap", *hiding([], []), "true"], capture_output=True, timeout=10).returncode == 0
    return False


async def run_other_agent(
    slot: Slot, arm: Arm, root: Path, hidden: Sequence[Path], watch: Callable[[Event], None]
) -> Outcome:
    """Run the arm's command in `root`, and write a journal with the prompt, the bills and the answer."""
    task = slot.task
    command = [word.replace("{prompt}", _as_no_option(task.prompt)) for word in shlex.split(arm["command"])]
    folds = FOLD not in arm["without"]
    keys = Secrets(os.environ)
    session = f"{slot.arm}-{slot.repeat}"
    steps = 0
    with closing(Journal(slot.journal)) as journal:

        def record(event: Event) -> None:
            nonlocal steps
            steps += isinstance(event, Charge) and not event.aside
            journal.append(event)
            watch(event)

        record(SessionStarted(session=session, cwd=str(root)))
        record(RunStarted(session=session, model=Path(command[0]).name, mode="gateway", strategies={FOLD: folds}))
        record(UserMessage(text=task.prompt))
        account = Account(watch=record)
        warm = folds and WARM not in arm["without"]
        gateways = wrapped(
            command, os.environ, root, account, upstream=arm.get("base_url"), observe=not folds, warm=warm
        )
        async with gateways as (words, environment):
            if can_hide_answers():
                words = ["bwrap", *hiding(hidden, [root, Path(command[0])]), *words]
            began = time.monotonic()
            code, *outputs = await _run(words, environment | {"PWD": str(root)}, root, task.timeout)
            seconds = time.monotonic() - began
        if code is None and account.waiting_since and began + seconds - account.waiting_since > task.timeout / 2:
            raise Void("Its time ran out while it waited for the provider.")
        answer, errors = (keys.redact(text) for text in outputs)
        (slot.folder / "agent.log").write_text(errors, "utf-8")
        last_words = one_line((errors.strip() or answer)[-300:], 300)
        if code != 0 and account.provider_failed:
            raise Void(f"The provider failed. {last_words}")
        if not steps:
            raise Void(f"Its command got no answer through the gateway. {last_words}")
        record(Response(parts=[Text(text=answer.strip() or "(It printed nothing.)")]))
        result = Result(session=session, text=answer, steps=steps, usage=account.totals.usage())
        if code is None:
            result = result.model_copy(update={"status": "timeout"})
        elif code:
            result = result.model_copy(update={"status": "error", "reason": f"Exit code {code}. {last_words}"})
        record(result)
    named = await asyncio.to_thread(files_in_answer, answer, root, task.gold)
    return Outcome(seconds=seconds, named=named, is_another_agents=True)


def _as_no_option(prompt: str) -> str:
    return f" {prompt}" if prompt.startswith("-") else prompt


async def _run(
    words: Sequence[str], environment: dict[str, str], root: Path, timeout: float
) -> tuple[int | None, str, str]:
    """Return a command's exit code, or None if its time ran out, and the ends of its output and its errors."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = await asyncio.create_subprocess_exec(
            *words,
            cwd=root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        code = None
        try:
            with suppress(TimeoutError):
                code = await asyncio.wait_for(process.wait(), timeout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        for file in (output, errors):
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_BYTES))
        return code, output.read().decode(errors="replace"), errors.read().decode(errors="replace")
