"""This module makes dynctx an editor's agent, over version 1 of the Agent Client Protocol on stdio."""

import asyncio
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, cast

from acp import Agent, Client, RequestError, run_agent, schema

from dynctx.config.settings import MODES, Mode
from dynctx.errors import DynctxError
from dynctx.events import SessionStarted
from dynctx.providers.table import NoKey
from dynctx.serve.editor import EditorSession
from dynctx.store.journal import first_prompt, read_journal
from dynctx.store.sessions import list_sessions
from dynctx.text import one_line

_PROTOCOL_VERSION = 1
_AUTH_REQUIRED = -32000
_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
_NOT_FOUND = -32002
_SETTLE_SECONDS = 0.05
_STOP_REASONS: dict[str, Literal["end_turn", "max_turn_requests", "cancelled"]] = {
    "done": "end_turn",
    "max_steps": "max_turn_requests",
    "max_cost": "max_turn_requests",
    "timeout": "max_turn_requests",
    "interrupted": "cancelled",
}


class _Agent:
    """Implements the methods of the protocol's `Agent` that dynctx supports. The SDK answers for the rest."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self.sessions: dict[str, EditorSession] = {}

    def on_connect(self, conn: Client) -> None:
        self._client = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=_PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="dynctx", version=version("dynctx")),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        """Open a session. Its updates start a moment later, so that the editor has its id first."""
        session = await self._open(cwd, mcp_servers, resume=False)
        asyncio.get_running_loop().call_later(_SETTLE_SECONDS, session.start_sending)
        return schema.NewSessionResponse(session_id=session.harness.session_id, modes=_modes(session))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        """Resume a session, and replay its conversation before answering."""
        if not any(each.id == session_id for each in list_sessions(_folder(cwd))):
            raise RequestError(_NOT_FOUND, f"There is no session {session_id!r} in {cwd}.")
        await self.close_session(session_id)
        session = await self._open(cwd, mcp_servers, resume=session_id)
        await session.flush()
        return schema.LoadSessionResponse(modes=_modes(session))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        root = _folder(cwd) if cwd else None
        return schema.ListSessionsResponse(sessions=await asyncio.to_thread(_stored_sessions, root))

    async def close_session(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.pop(session_id, None):
            await session.close()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        if mode_id not in MODES:
            raise RequestError(_INVALID_PARAMS, f"The modes are {', '.join(MODES)}.")
        self._session(session_id).harness.set_mode(cast(Mode, mode_id))

    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> schema.PromptResponse:
        """Run one turn, and say why it stopped."""
        session = self._session(session_id)
        with _as_request_errors():
            result = await session.prompt(prompt)
        if session.cancelled:  # The protocol wants this answer even if the run ended in another way first.
            return schema.PromptResponse(stop_reason="cancelled")
        if session.harness.loop.cut_off:
            return schema.PromptResponse(stop_reason="max_tokens")
        if result.refused:
            return schema.PromptResponse(stop_reason="refusal")
        if result.status == "error":
            raise RequestError(_INTERNAL_ERROR, result.reason or "The run failed.")
        return schema.PromptResponse(stop_reason=_STOP_REASONS[result.status])

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            session.cancel()

    async def _open(self, cwd: str, servers: Sequence[Any] | None, *, resume: str | bool) -> EditorSession:
        session = EditorSession(self._client)
        try:
            with _as_request_errors():
                await session.open(_folder(cwd), servers or (), {**self._options, "resume": resume})
        except BaseException:
            await session.close()
            raise
        self.sessions[session.harness.session_id] = session
        return session

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self.sessions:
            raise RequestError(_NOT_FOUND, f"No session {session_id!r} is open. Load it first.")
        return self.sessions[session_id]


async def serve(options: Mapping[str, Any]) -> None:
    """Answer the editor until it closes our input or sends SIGTERM, and then close every session."""
    agent = _Agent(options)
    serving = asyncio.create_task(run_agent(cast(Agent, agent)))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        await asyncio.gather(*map(agent.close_session, list(agent.sessions)))


def _folder(cwd: str) -> Path:
    if not Path(cwd).is_absolute():
        raise RequestError(_INVALID_PARAMS, "cwd must be an absolute path.")
    return Path(cwd).resolve()


def _stored_sessions(root: Path | None) -> list[schema.SessionInfo]:
    """Describe the sessions of one project, or of all. One that is empty or can't be read is left out."""
    found = []
    for folder in list_sessions(root):
        with suppress(DynctxError, OSError):
            if not (prompt := first_prompt(folder.journal)):
                continue
            first = next(read_journal(folder.journal))
            if isinstance(first, SessionStarted):
                used = datetime.fromtimestamp(folder.last_used(), UTC).isoformat()
                title = one_line(prompt, 100)
                found.append(schema.SessionInfo(session_id=folder.id, cwd=first.cwd, title=title, updated_at=used))
    return found


def _modes(session: EditorSession) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=name, name=name, description=meaning) for name, meaning in MODES.items()]
    return schema.SessionModeState(current_mode_id=session.harness.session.policy.mode, available_modes=modes)


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """Turn the errors that a user can mend into the protocol's, so that the editor shows their message."""
    try:
        yield
    except NoKey as error:
        raise RequestError(_AUTH_REQUIRED, str(error)) from error
    except (DynctxError, OSError) as error:
        raise RequestError(_INVALID_PARAMS, str(error)) from error
