"""The `shell` tool."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import Field

from dynctx.context.decisions import decide_spill
from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.previews.preview import LongOutput
from dynctx.sandbox.box import Sandbox
from dynctx.session.running_call import running_call
from dynctx.session.session import Session
from dynctx.store.capped import CappedFile
from dynctx.tools.base import tool
from dynctx.tools.jobs import awaited, describe_job, start_job, tend_job

DESCRIPTION = (
    "Run bash. The folder and variables persist. timeout is in seconds (default 120). background starts a job; then "
    "give job to see its new output, type input, wait for a regex, or stop it."
)

_DEFAULT_TIMEOUT = 120
_SEARCHED_BYTES = 20_000


@tool(
    DESCRIPTION,
    kind="execute",
    subject=("command", "job"),
    aliases={"cmd": "command", "run_in_background": "background"},
    asks_permission=True,
)
async def shell(
    session: Session,
    command: str | None = None,
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
    background: bool | None = None,
    job: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None,
    input: str | None = None,
    wait: str | None = None,
    stop: bool | None = None,
    no_sandbox: bool | None = None,
) -> Any:
    pattern = awaited(wait)
    timeout = timeout or _DEFAULT_TIMEOUT
    if job and not command:
        with _repairing(session):
            return await tend_job(session, job, input, pattern, timeout, stop=bool(stop))
    if not command or job or input or stop or (wait and not background):
        raise DynctxError("Give either command, or job. input and stop need job; wait needs job or background.")
    sandbox = session.policy.sandbox if session.policy.sandboxing and not no_sandbox else None
    await session.permit(Action("shell", command, sandboxed=bool(sandbox)))
    folder = session.project.shell.folder
    with _repairing(session):
        if background:
            return await start_job(session, command, sandbox, pattern, timeout)
        result = await _run(session, command, sandbox, timeout)
    for path in (session.project.shell.folder, *session.policy.paths_in(command, folder)):
        session.agents_md.enter(path)
    return result


@contextmanager
def _repairing(session: Session) -> Iterator[None]:
    try:
        yield
    finally:
        session.permissions.repair_after_commands()


async def _run(session: Session, text: str, sandbox: Sandbox | None, timeout: float) -> str | LongOutput:
    folder = session.project.shell.folder
    file = CappedFile(session.outputs.new(running_call().id), session.settings.output_quota)
    command = await session.project.shell.start(text, file, sandbox)
    in_time = await session.project.shell.wait(command, timeout)
    if command.exit_code is None:
        status = f"The user sent it to the background: {describe_job(session, session.jobs.adopt(command))}"
    elif in_time:
        status = f"Exit code {command.exit_code}."
    else:
        status = f"Killed after {timeout:g} s. Give a longer timeout, or set background."
    running_call().exit_code = command.exit_code
    if sandbox:
        status = " ".join([status, *sandbox.hints(_end_of(file), session.policy.paths_in(text, folder))])
    if session.project.shell.folder != folder:
        place = (
            "the project folder"
            if session.project.shell.folder == session.root
            else f"{session.files.display_path(session.project.shell.folder)}/"
        )
        status += f" The shell is now in {place} and stays there."
    if command.exit_code is not None and not command.capture.ended.is_set():
        status += f" It left something behind: {describe_job(session, session.jobs.adopt(command))}"
    # Four bytes is the most that a character takes.
    if not file.loss and file.received <= 4 * session.limits.inline_chars:
        output = file.path.read_bytes().decode()
        if not decide_spill(f"{status}\n{output}", session.limits):
            file.path.unlink()
            return f"{status}\n{output.rstrip()}" if output.strip() else f"{status} No output."
    return LongOutput(file.path, file.lines, file.received, status, file.loss)


def _end_of(file: CappedFile) -> str:
    """Return the last part of a command's output, where its errors are most likely to be."""
    with file.path.open("rb") as output:
        output.seek(max(0, file.path.stat().st_size - _SEARCHED_BYTES))
        return output.read(_SEARCHED_BYTES).decode(errors="replace")
