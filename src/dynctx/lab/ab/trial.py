"""Makes one run: lays out a fresh workspace, runs the agent, and measures what needs the workspace."""

import asyncio
import os
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from dynctx.agent.loop import Loop
from dynctx.agent.open_session import OpenSession, open_session
from dynctx.agent.user_input import UserInput
from dynctx.checkpoints.snapshots import Snapshots
from dynctx.config.paths import index_folder, project_folder
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.events import Event, Result, Retry, RunStarted, ToolResult, ToolStarted
from dynctx.integrations.pydantic_ai.adapter import hooks_for
from dynctx.lab.ab.answers import files_in_answer
from dynctx.lab.ab.arms import Arm, checked, combined, settings_of
from dynctx.lab.ab.furnishing import furnish
from dynctx.lab.ab.other_agent import run_other_agent
from dynctx.lab.ab.reading import Reading, symbols_at
from dynctx.lab.ab.records import Outcome, Slot, Void
from dynctx.lab.scripted import playing
from dynctx.lab.tasks.checks import SETUP_FAILED, hidden_tests, put_files, run_command
from dynctx.lab.tasks.trees import lay_out, with_the_answer
from dynctx.mcp.config import load_entries
from dynctx.session.session import Session
from dynctx.store.journal import Journal, read_journal
from dynctx.store.secrets import Secrets
from dynctx.tools.citations import tallied

_FILES_INDEXED_QUICKLY = 300

_T = TypeVar("_T")


async def run_trial(
    slot: Slot, arm: Arm, scratch: Path, private: Collection[Path], watch: Callable[[Event], None]
) -> Outcome:
    """Run a task under an arm, in a workspace that is made in `scratch` and removed afterwards.

    `private` are the files and folders that hold the answers, which are hidden from the agent.
    """
    task = slot.task
    root = scratch / secrets.token_hex(4) / (Path(task.repo).name or "project")
    root.parent.mkdir()
    hidden = [scratch, *private, *map(Path, await asyncio.to_thread(with_the_answer, task))]
    try:
        await _in_thread(lambda: lay_out(task, root, private))
        await _in_thread(lambda: furnish(root, arm, amend=bool(task.commit)))
        if task.setup:
            setup = await run_command(task.setup, task, root, slot.folder / "setup.log", None)
            if not setup.passed:
                raise Void(f"{SETUP_FAILED} {setup.reason}")
        if task.is_graded_by_files:
            for path in task.gold:
                if not (root / path).exists():
                    raise Void(f"Its gold file {path} is not in the tree.")
        return await _run_and_check(slot, arm, root, hidden, watch)
    finally:
        await _in_thread(partial(_remove_workspace, root))


def _remove_workspace(root: Path) -> None:
    for folder in (root.parent, project_folder(root), index_folder(root)):
        shutil.rmtree(folder, ignore_errors=True)


async def _run_and_check(
    slot: Slot, arm: Arm, root: Path, hidden: Sequence[Path], watch: Callable[[Event], None]
) -> Outcome:
    """Run the agent in the workspace `root`, then the task's check, and return what was found."""
    task = slot.task
    snapshots = Snapshots(root)
    for_the_check = {path: _read_protected(root / path) for path in task.protect} | hidden_tests(task)
    await _in_thread(lambda: _snapshot(snapshots, "before"))
    if "command" in arm:
        outcome = await run_other_agent(slot, arm, root, hidden, watch)
        sandbox_settings = None
    else:
        isolation = {"isolated": True, "cache_prefix": secrets.token_hex(4), "sandbox_hide": [*map(str, hidden)]}
        flags = combined(checked(task.settings, task.id), settings_of(arm), isolation)
        outcome, sandbox_settings = await _run_ours(slot, flags, root, watch)
    changed = await _in_thread(lambda: _save_patch(snapshots, slot.folder / "patch.diff"))
    outcome.named = list(dict.fromkeys([*outcome.named, *changed]))
    if task.check:
        put_files(root, for_the_check)
        outcome.check = await run_command(task.check, task, root, slot.folder / "check.log", sandbox_settings)
    return Secrets(os.environ).cleaned(outcome)


async def _run_ours(
    slot: Slot, flags: Arm, root: Path, watch: Callable[[Event], None]
) -> tuple[Outcome, Settings | None]:
    """Run dynctx. Return what it did, and the settings for a sandbox like its own, if it had one."""
    task = slot.task
    gold = {name for path, first, last in task.gold_spans for name in symbols_at(root, path, {*range(first, last + 1)})}
    model, flags = playing(flags)
    async with open_session(root, model, False, (), None, flags) as opened:
        session = opened.session
        await _in_thread(lambda: _build_index(session))
        reading = Reading(session)
        seconds = await _run_agent(opened, slot, [reading.observe, watch])
        result = _usable_result(list(read_journal(slot.journal)), task.timeout)
        real, cited = await asyncio.to_thread(tallied, session, result.text)
        outcome = Outcome(
            seconds=seconds,
            named=await asyncio.to_thread(files_in_answer, result.text, root, task.gold),
            citations=cited,
            real_citations=real,
            read=reading.spans(),
            symbols_read=sorted(reading.symbols),
            gold_symbols=sorted(gold),
            servers=[entry.name for entry in load_entries(root, session.settings) if entry.trusted],
        )
        sandbox_settings = session.settings.model_copy(update={"sandbox_hide": []})
        return session.project.secrets.cleaned(outcome), sandbox_settings if session.policy.sandboxing else None


async def _run_agent(opened: OpenSession, slot: Slot, observers: Sequence[Callable[[Event], None]]) -> float:
    """Run the task until it ends or times out, copy its events to the slot's journal, and return the seconds taken."""
    session = opened.session
    journal = Journal(slot.journal)
    for event in read_journal(session.project.folder.journal):
        journal.append(event)
    unsubscribers = [session.bus.subscribe(observer) for observer in (journal.append, *observers)]
    began = time.monotonic()
    try:
        with suppress(TimeoutError):
            loop = Loop(session, opened.connection, opened.strategies, hooks_for)
            await asyncio.wait_for(loop.run(UserInput(slot.task.prompt)), slot.task.timeout)
    finally:
        for unsubscribe in unsubscribers:
            unsubscribe()
        journal.close()
    return time.monotonic() - began


def _usable_result(events: list[Event], timeout: float) -> Result:
    """Return the run's result. Raise `Void` if the provider failed, or the time ran out while waiting for it."""
    result = next(event for event in events if isinstance(event, Result))
    if result.provider_failed:
        raise Void(result.reason)
    if result.status == "interrupted":
        # A cut-off message and an interrupted call's result are made by the timeout itself.
        marks = (RunStarted, Retry, ToolStarted, ToolResult)
        last = [e for e in events if isinstance(e, marks) and getattr(e, "outcome", "") != "interrupted"][-1]
        waited = 0 if isinstance(last, ToolStarted) else (result.time - last.time).total_seconds()
        if isinstance(last, Retry) or waited > timeout / 2:
            raise Void("Its time ran out while it waited for the provider.")
    return result


def _build_index(session: Session) -> None:
    """Build the search index ahead, as it would be in daily use. Otherwise each run would find it unfinished."""
    wanted = {"search", "symbols"} - set(session.settings.without)
    if wanted and len(session.project.indexes.paths()) > _FILES_INDEXED_QUICKLY:
        session.project.indexes.ranked.build()


def _snapshot(snapshots: Snapshots, name: str) -> None:
    with suppress(DynctxError), snapshots.git.locked():  # A tree too large for it gets no patch.
        snapshots.take(name)


def _save_patch(snapshots: Snapshots, patch: Path) -> list[str]:
    """Write the run's changes to `patch`, and return the files that it changed or deleted, but not those it added."""
    _snapshot(snapshots, "after")
    with suppress(DynctxError), snapshots.git.locked():
        patch.write_bytes(snapshots.patch("before", "after", to_apply=True))
        return [path for path, how in snapshots.changes("before", "after").items() if how != "A"]
    return []


def _read_protected(file: Path) -> tuple[bytes, int]:
    """Return a protected file's content and mode."""
    if not file.is_file():
        raise Void(f"The protected file {file.name} does not exist.")
    return file.read_bytes(), file.stat().st_mode


async def _in_thread(work: Callable[[], _T]) -> _T:
    """Run `work` in a thread. A cancellation waits for it, or the workspace would be removed from under it."""
    task = asyncio.create_task(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
