"""Opening a session: its settings, model, lock, journal and strategies, each released in turn afterwards."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_ai.models import Model

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.events import Event, Notice, RunStarted, SessionStarted, ToolStarted
from dynctx.foreign.extensions import find_agents
from dynctx.policy.guards import added_folders
from dynctx.policy.project_settings import project_settings
from dynctx.providers.registry import ModelConnection, connect, default_model
from dynctx.providers.table import ROUTES
from dynctx.session.permissions import Approver
from dynctx.session.project import Project
from dynctx.session.session import Session
from dynctx.store.journal import Journal, Skipped, read_journal
from dynctx.store.retention import expire_context
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder, create_session, find_session
from dynctx.strategies.agents import Agents
from dynctx.strategies.base import Strategy, attach
from dynctx.strategies.given_instructions import GivenInstructions
from dynctx.strategies.registry import choose
from dynctx.strategies.user_hooks import App
from dynctx.tools.registry import TOOLS


@dataclass(frozen=True)
class OpenSession:
    """A session that is ready for a run."""

    session: Session
    connection: ModelConnection
    strategies: list[Strategy]
    notices: list[Notice]
    """For the user, at the start of the first run."""


@asynccontextmanager
async def open_session(
    root: Path,
    model: str | Model | None,
    resume: str | bool,
    extra: Sequence[Strategy],
    approve: Approver | None,
    flags: Mapping[str, Any],
) -> AsyncIterator[OpenSession]:
    """Open a new session, or take up a stored one where it stopped. `Harness` describes the arguments."""
    if not root.is_dir():
        raise DynctxError(f"{root} is not a folder.")
    settings, notices = project_settings(root, flags)
    strategies, arms = choose(settings, extra)
    notices += _check_added_folders(root, settings, flags)
    async with AsyncExitStack() as stack:
        stored: list[Event] = []
        if resume is not False:
            folder = _locked(find_session(root, None if resume is True else resume), stack)
            stored = list(read_journal(folder.journal))
            notices += [event.text for event in stored if isinstance(event, Skipped)]
        connection = _connect(model, settings, stored)
        stack.push_async_callback(connection.close)
        if resume is False:
            folder = _locked(create_session(root), stack)
            stack.callback(_discard_if_unused, folder)
        journal = Journal(folder.journal)
        stack.callback(journal.close)

        project = Project(root, folder, settings, Secrets(os.environ, connection.name))
        session = Session(project, settings, connection.new_state(settings), arms, approve)
        stack.callback(project.policy.sandbox.close)
        stack.push_async_callback(session.jobs.close)
        stack.push_async_callback(asyncio.to_thread, project.close_indexes)
        project.secrets.add([settings.team_token, settings.team_key, settings.api_key or ""])
        project.indexes.grep.serve()
        project.indexes.team.keep_in_sync(project.indexes.ranked)
        notices += project.indexes.team.warnings()
        # Which tools a strategy of the caller's brings is known only at the first request.
        notices += project.policy.new_notices(None if extra else TOOLS)

        session.bus.subscribe(journal.append)
        strategies += _from_the_users_files(session, strategies)
        attach(session, strategies, stored)
        stack.push_async_callback(session.command_hooks.close)
        _restore(session, connection, stored)
        stored.clear()
        if resume is False:
            session.emit(SessionStarted(session=session.id, cwd=str(root)))
        waiting = [Notice(text=text) for text in notices]
        waiting += await _start(strategies, session, stack)
        sweep = asyncio.create_task(asyncio.to_thread(expire_context, settings.retention_days, settings.total_quota))
        stack.push_async_callback(asyncio.wait, [sweep])
        yield OpenSession(session, connection, strategies, waiting)


def _check_added_folders(root: Path, settings: Settings, flags: Mapping[str, Any]) -> list[str]:
    """Return a notice for each folder in `add_dir` that is not there. If it was given for this run, raise."""
    missing = [
        f"{folder}, in add_dir, is not a folder." for folder in added_folders(root, settings) if not folder.is_dir()
    ]
    if missing and flags.get("add_dir"):
        raise DynctxError(missing[0])
    return missing


def _from_the_users_files(session: Session, chosen: Sequence[Strategy]) -> list[Strategy]:
    """Return the strategies that are there only when the user has something for them. A caller's own names win."""
    wanted: list[Strategy] = []
    if session.settings.instructions.strip():
        wanted.append(GivenInstructions())
    agents = find_agents(session.root, session.settings, session.policy.concealer()).items
    callers_tools = {tool.name for each in chosen if isinstance(each, App) for tool in each.tools()}
    if agents and "agent" not in callers_tools and not session.settings.denies_tool("agent"):
        wanted.append(Agents(agents, list(chosen)))
    return [each for each in wanted if each.name not in session.arms]


async def _start(strategies: Sequence[Strategy], session: Session, stack: AsyncExitStack) -> list[Notice]:
    """Start each strategy, and return the notices that they gave, which no front end is there to show yet."""
    events: list[Event] = []
    unsubscribe = session.bus.subscribe(events.append)
    for strategy in strategies:
        stack.push_async_callback(strategy.close)
        await strategy.start()
    unsubscribe()
    return [event for event in events if isinstance(event, Notice)]


def _restore(session: Session, connection: ModelConnection, stored: Sequence[Event]) -> None:
    """Take from a journal whether it had a shell, and any window that a refusal by this same model has shown."""
    same_model = False
    for event in stored:
        if isinstance(event, ToolStarted) and event.name == "shell":
            session.project.shell.replaces_another = True
        elif isinstance(event, RunStarted):
            same_model = (event.model, event.base_url) == (connection.name, connection.base_url)
        elif isinstance(event, Notice) and event.window and same_model and not session.settings.context_window:
            session.state.limits = session.limits.within(event.window)


def _locked(folder: SessionFolder, stack: AsyncExitStack) -> SessionFolder:
    if not (lock := folder.try_lock()):
        raise DynctxError(f"Session {folder.id} is in use by another run. Wait for it, or start a new session.")
    stack.callback(lock.release)
    return folder


def _discard_if_unused(folder: SessionFolder) -> None:
    """Delete a session that failed to open, or never ran, so that `--continue` does not find it."""
    if not any(isinstance(event, RunStarted) for event in read_journal(folder.journal)):
        shutil.rmtree(folder.path, ignore_errors=True)


def _connect(model: str | Model | None, settings: Settings, events: list[Event]) -> ModelConnection:
    """A resumed session stays with its model, and the address given for it, unless one is named for this run."""
    earlier = next((event for event in reversed(events) if isinstance(event, RunStarted)), None)
    if earlier and model in (None, earlier.model):
        model = earlier.model
        settings = settings.model_copy(update={"base_url": settings.base_url or earlier.base_url})
    if settings.api_key and not (model or settings.model):
        if not settings.api_key.startswith("sk-ant-"):
            raise DynctxError("With api_key, name the model too, so that the key goes to its own provider.")
        model = f"anthropic:{ROUTES['anthropic'].default_model}"
    return checked_connection(model or settings.model or default_model(), settings)


def checked_connection(model: str | Model, settings: Settings) -> ModelConnection:
    connection = connect(model, settings)
    if settings.max_cost and not connection.prices.rates:
        raise DynctxError(
            f"--max-cost needs prices, and none are known for {connection.name}. Set `prices`, or use --max-steps."
        )
    return connection
