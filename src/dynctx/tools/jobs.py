"""What the `shell` tool says and does about background jobs."""

import re

from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.sandbox.box import Sandbox
from dynctx.session.permissions import Denied
from dynctx.session.session import Session
from dynctx.shell.jobs import Job

_SHOWN_BYTES = 2000


def awaited(wait: str | None) -> re.Pattern[str] | None:
    """Compile the argument `wait`."""
    try:
        return re.compile(wait, re.MULTILINE) if wait else None
    except re.error as error:
        raise DynctxError(f"wait is not a valid regex: {error}.") from error


async def start_job(
    session: Session, command: str, sandbox: Sandbox | None, pattern: re.Pattern[str] | None, timeout: float
) -> str:
    return await _watch(session, await session.jobs.start(command, sandbox), pattern, timeout)


async def tend_job(
    session: Session, name: str, typed: str | None, pattern: re.Pattern[str] | None, timeout: float, *, stop: bool
) -> str:
    """Type to a job, stop it or wait for it, and return its state and new output."""
    job = session.jobs.named(name)
    if typed is not None and not (stop and not typed):
        # Typing to a program is as good as running it, and the program may be a shell.
        if rule := session.policy.forbidding(typed):
            raise Denied(f"Denied: the deny rule `{rule.text}` forbids this.")
        sandboxed = bool(job.command.sandbox) and session.policy.sandboxing
        await session.permit(Action("shell", job.command.text, typed, sandboxed=sandboxed))
        job.send(typed)
    if stop:
        await session.jobs.stop(job)
    return await _watch(session, job, pattern, timeout, typed or "")


def report_ended_jobs(session: Session) -> None:
    """Tell the model, once, of each job that has ended."""
    for job in session.jobs.all:
        if not job.reported and not job.running:
            session.note("shell", describe_job(session, job))


def describe_job(session: Session, job: Job) -> str:
    state = "is running"
    if not job.running:
        job.reported = True
        state = "has ended" if job.adopted else f"has ended with exit code {job.command.exit_code}"
    if not session.jobs.point_to_logs:
        return f"{job.name} {state}."
    loss = f"; {job.log.loss}" if job.log.loss else ""
    return f"{job.name} {state} (log: {session.files.display_path(job.log.path)}{loss})."


async def _watch(session: Session, job: Job, pattern: re.Pattern[str] | None, timeout: float, echo: str = "") -> str:
    """Wait for `pattern`, or until the job is quiet. `echo` is what was typed, which does not count as a match."""
    missed = ""
    if not pattern:
        await job.settle()
    elif not echo and job.has_just_printed(pattern):
        missed = " Its last output, which you have seen, already matched wait."
    elif not await job.wait_for(pattern, timeout, echo):
        within = f" in {timeout:g} s" if job.running else ""
        missed = f" Its new output did not match wait{within}."
    most = _SHOWN_BYTES if session.jobs.point_to_logs else session.limits.inline_chars - 300
    text, skipped = job.take_unseen(min(most, session.limits.inline_chars - 300))
    gap = f", after {skipped:,} bytes not shown" if skipped else ""
    output = f" New output{gap}:\n{text.rstrip()}"
    return describe_job(session, job) + missed + (output if text.strip() else " No new output.")
