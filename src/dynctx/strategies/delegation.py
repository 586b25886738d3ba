"""Running a subagent for a tool call: its transcript goes to a file, and its bill to one line of the ledger."""

import asyncio
from collections.abc import Callable

from dynctx.errors import DynctxError
from dynctx.events import Charge, Event, KeptOut, Nested, Notice, Result, RunStarted, ToolResult
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.totals import all_to
from dynctx.session.running_call import running_call
from dynctx.session.session import Session
from dynctx.store.capped import CappedFile
from dynctx.store.transcript import Transcript
from dynctx.strategies.step import Step, SubagentTask


async def delegate(
    session: Session, step: Step, source: str, task: SubagentTask, report: Callable[[Result, str], str]
) -> str:
    """Run a subagent at the expense of `source`. `report` words its result, given the path of its transcript."""
    call_id = running_call().id
    file = CappedFile(session.outputs.new(call_id), session.settings.output_quota)
    transcript = Transcript()
    tokens_read = 0
    model: str | None = None

    def follow(event: Event) -> None:
        nonlocal tokens_read, model
        file.write(transcript.render(event).encode(errors="replace"))
        if isinstance(event, ToolResult):
            tokens_read += estimate_tokens(event.text)
        elif isinstance(event, Charge):
            session.emit(Charge(usage=all_to(source, event.usage), aside=True, model=model))
        elif isinstance(event, RunStarted):
            model = event.model
        elif isinstance(event, Notice):
            session.emit(Notice(text=f"{task.name}: {event.text}"))
        session.emit(Nested(id=call_id, event=event))

    try:
        result = await step.delegate(task, follow)
    finally:
        file.close()
    answer = await asyncio.to_thread(report, result, session.files.display_path(file.path))
    session.emit(KeptOut(source=source, tokens=max(0, tokens_read - estimate_tokens(answer))))
    session.outputs.enforce_quota()
    if result.status == "error":
        raise DynctxError(answer)
    return answer


def with_ending(result: Result, text: str) -> str:
    """Return a subagent's last words, after the reason if it did not finish."""
    if result.status == "done":
        return text or "The subagent gave no answer."
    last_words = f" Its last words:\n{text}" if text else ""
    return f"The subagent did not finish. {result.reason}{last_words}"
