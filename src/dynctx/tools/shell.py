"""The `shell` tool."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field
from pydantic_ai import RunContext, Tool

from dynctx.policy.actions import Action
from dynctx.session import Session
from dynctx.shell.jobs import Job
from dynctx.store.capped import CappedFile
from dynctx.tools.base import tool
from dynctx.tools.guidance import Guidance
from dynctx.tools.results import LongOutput

DESCRIPTION = (
    "Run a bash command, with no stdin. The folder and variables carry over between calls. "
    "It is killed after timeout seconds (default 120). "
    "Set background for servers and watchers: it returns at once with a log file."
)

_DEFAULT_TIMEOUT = 120
_SETTLE_SECONDS = 0.3
_EARLY_BYTES = 1000


def shell_tool(session: Session, guidance: Guidance) -> Tool[Any]:
    @tool(DESCRIPTION)
    async def shell(
        ctx: RunContext[Any],
        command: str,
        timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
        background: bool | None = None,
    ) -> Any:
        await session.permit(Action("shell", command))
        if background:
            return await _start_job(session, command)
        folder = session.shell.folder
        result = await _run(session, command, timeout or _DEFAULT_TIMEOUT, ctx.tool_call_id)
        for path in (session.shell.folder, *session.policy.paths_in(command, folder)):
            guidance.enter(path if path.is_dir() else path.parent)
        return result

    return shell


def report_ended_jobs(session: Session) -> None:
    for job in session.jobs.all:
        if not job.reported and job.command.exit_code is not None:
            session.note("shell", _ended(session, job))


async def _run(session: Session, text: str, timeout: float, call_id: str | None) -> str | LongOutput:
    folder = session.shell.folder
    file = CappedFile(session.new_output(call_id), session.settings.output_quota)
    command = await session.shell.start(text, file)
    if await session.shell.wait(command, timeout):
        status = f"Exit code {command.exit_code}."
    else:
        status = f"Killed after {timeout:g} s. Give a longer timeout, or set background."
    if session.shell.folder != folder:
        place = (
            "the project folder" if session.shell.folder == session.root else f"{session.name(session.shell.folder)}/"
        )
        status += f" The shell is now in {place} and stays there."
    if not command.capture.ended.is_set():
        log = session.name(session.jobs.adopt(command).log.path)
        status += f" Something is still running (`kill -- -{command.process.pid}` stops it), and logs to {log}."
    # Four bytes is the most that a character takes.
    if not file.loss and file.received <= 4 * session.reader.inline_chars:
        output = file.path.read_bytes().decode()
        if len(output) <= session.reader.inline_chars - len(status) - 1:
            file.path.unlink()
            return f"{status}\n{output.rstrip()}" if output.strip() else f"{status} No output."
    return LongOutput(file.path, file.lines, file.received, status, file.loss)


async def _start_job(session: Session, text: str) -> str:
    job = await session.jobs.start(text)
    with suppress(TimeoutError):
        await asyncio.wait_for(job.command.process.wait(), _SETTLE_SECONDS)
    job.command.capture.drain()
    if job.command.exit_code is None:
        log, pid = session.name(job.log.path), job.command.process.pid
        status = f"Started {job.name}, logging to {log}. `kill -- -{pid}` stops it; it ends with the session."
    else:
        status = _ended(session, job)
    with job.log.path.open("rb") as file:
        early = file.read(_EARLY_BYTES).decode(errors="ignore").rstrip()
    return f"{status}\n{early}{'…' * (job.log.received > _EARLY_BYTES)}".rstrip()


def _ended(session: Session, job: Job) -> str:
    job.reported = True
    loss = f" ({job.log.loss})" if job.log.loss else ""
    return f"{job.name} ended with exit code {job.command.exit_code}. Its log is {session.name(job.log.path)}{loss}."
