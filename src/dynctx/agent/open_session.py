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

from dynctx.agent.loop import Runner
from dynctx.config.settings import TOOLS, Settings
from dynctx.errors import DynctxError
from dynctx.events import Event, Notice, RunStarted, SessionStarted
from dynctx.integrations.pydantic_ai.tracing import tracing
from dynctx.policy.project_settings import project_settings
from dynctx.providers.registry import ModelConnection, connect, default_model
from dynctx.session.session import Approver, Reader, Session
from dynctx.store.journal import Journal, Skipped, read_journal
from dynctx.store.retention import expire_context
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder, create_session, find_session
from dynctx.strategies import choose
from dynctx.strategies.base import Strategy


@dataclass(frozen=True)
class OpenSession:
    session: Session
    runner: Runner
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
    runner_class: type[Runner] = Runner,
) -> AsyncIterator[OpenSession]:
    if not root.is_dir():
        raise DynctxError(f"{root} is not a folder.")
    settings, notices = project_settings(root, flags)
    tracing(settings)  # A missing extra is named before anything starts.
    strategies, arms = choose(settings, extra)
    async with AsyncExitStack() as stack:
        folder, events = None, []
        if resume is not False:
            folder = _locked(find_session(root, None if resume is True else resume), stack)
            events = list(read_journal(folder.journal))
            notices += [event.text for event in events if isinstance(event, Skipped)]
        route = _route(model, settings, events)
        if route.client:
            stack.push_async_callback(route.client.aclose)
        folder = folder or _locked(create_session(root), stack)
        if resume is False:
            stack.callback(_discard_if_unused, folder)
        journal = Journal(folder.journal)
        stack.callback(journal.close)
        reader = Reader.sized(route.window, settings.inline_chars, takes_images=route.takes_images)
        session = Session(root, folder, settings, reader, route.prices, Secrets(os.environ, route.name), approve)
        stack.callback(session.policy.sandbox.close)
        stack.push_async_callback(session.jobs.close)
        stack.push_async_callback(asyncio.to_thread, session.close_indexes)
        session.secrets.add([settings.team_token, settings.team_key])
        session.indexes.grep.start()
        session.indexes.team.keep_in_sync(session.indexes.ranked)
        notices += session.indexes.team.warnings()
        session.subscribe(journal.append)
        runner = runner_class(session, route, strategies, arms)
        runner.replay(events)
        events.clear()
        if resume is False:
            session.emit(SessionStarted(session=session.id, cwd=str(root)))
        # Which tools a strategy of the caller's brings is known only at the first request.
        notices += session.policy.new_notices(None if extra else TOOLS)
        waiting = [Notice(text=text) for text in notices]
        stop_collecting = session.subscribe(lambda event: waiting.append(event) if isinstance(event, Notice) else None)
        for strategy in strategies:
            stack.push_async_callback(strategy.close)
            await strategy.start()
        stop_collecting()
        sweep = asyncio.create_task(asyncio.to_thread(expire_context, settings.retention_days, settings.total_quota))
        stack.push_async_callback(asyncio.wait, [sweep])
        yield OpenSession(session, runner, waiting)


def _locked(folder: SessionFolder, stack: AsyncExitStack) -> SessionFolder:
    if not (lock := folder.try_lock()):
        raise DynctxError(f"Session {folder.id} is in use by another run. Wait for it, or start a new session.")
    stack.callback(lock.release)
    return folder


def _discard_if_unused(folder: SessionFolder) -> None:
    """So that `--continue` does not find a session that failed to open, or never ran."""
    if not any(isinstance(event, RunStarted) for event in read_journal(folder.journal)):
        shutil.rmtree(folder.path, ignore_errors=True)


def _route(model: str | Model | None, settings: Settings, events: list[Event]) -> ModelConnection:
    """A resumed session stays with its model, and the address given for it, unless one is named for this run."""
    earlier = next((event for event in reversed(events) if isinstance(event, RunStarted)), None)
    if earlier and model in (None, earlier.model):
        model, settings = earlier.model, settings.model_copy(update={"base_url": settings.base_url or earlier.base_url})
    return checked_route(model or settings.model or default_model(), settings)


def checked_route(model: str | Model, settings: Settings) -> ModelConnection:
    route = connect(model, settings)
    if settings.max_cost and not route.prices.rates:
        raise DynctxError(
            f"--max-cost needs prices, and none are known for {route.name}. Set `prices`, or use --max-steps."
        )
    return route
