"""Running tool calls so that each ends in exactly one recorded result, whatever happens to it."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.agent.hooks import Hooks, ReadyCall
from dynctx.agent.run_log import RunLog
from dynctx.events import Image, Notice, Outcome, ToolResult
from dynctx.policy.actions import ACTION_KINDS, Action
from dynctx.session.call_hooks import CallHooks
from dynctx.session.permissions import Denied
from dynctx.session.running_call import running, running_call
from dynctx.session.session import Session
from dynctx.text import describe_call
from dynctx.tools.base import is_read_only, started, traits_of
from dynctx.tools.results import REFUSALS, failure_text, text_and_images
from dynctx.tools.slips import mended

CUT_OFF = "Not run: your message reached the output limit inside this call. Do it in smaller steps."


_Check = Callable[[ToolCallPart], Awaitable[ReadyCall]]


class ToolExecutor:
    """Checks, permits, runs and records the calls of one session."""

    def __init__(self, session: Session, log: RunLog) -> None:
        self._session = session
        self._log = log

    async def run_all(self, response: ModelResponse, hooks: Hooks) -> bool:
        """Run a message's calls in order, and neighbours that only read at once. Returns whether any was valid."""
        ran: list[bool] = []
        async with hooks.calling(response):
            for batch in _batches(response.tool_calls, hooks.definitions):
                runs = [self._check_and_run(call, hooks, is_cut=is_cut_off(call, response)) for call in batch]
                ran += [await runs[0]] if len(runs) == 1 else await _together(runs)
        return any(ran)

    async def execute(
        self, call: ToolCallPart, tool: ToolDefinition, run: ReadyCall, recheck: _Check | None = None
    ) -> Any:
        """Run a valid call under policy and the user's hooks, and return what was recorded as its result.

        `recheck` validates the call again, if a hook changes its arguments.
        """
        session = self._session
        session.emit(started(call, tool))
        outcome: Outcome = "success"
        with running(call.tool_call_id) as current:
            hooks = CallHooks(session, current, call.tool_name, call.args_as_dict()) if self._is_hooked(call) else None
            try:
                if not is_read_only(tool):
                    await self._before_changes(tool)
                if hooks and (arguments := await hooks.before()):
                    call = replace(call, args=arguments)
                    run = await self._rewritten(call, tool, recheck)
                await self._permit(call, tool)
                result = await run()
                text, pictures = text_and_images(result)
            except Exception as error:
                text = failure_text(error)
                pictures = []
                outcome = "denied" if _was_denied(error) else "failed"
            if hooks and outcome != "denied":
                replacement = await hooks.after(text, failed=outcome == "failed")
                text = text if replacement is None else replacement
        if not (is_read_only(tool) or session.command_hooks.agent):
            session.checklist.record()
        if not text.strip():
            text = "(no output)"
        images = [Image(media_type=each.media_type, base64=base64.b64encode(each.data).decode()) for each in pictures]
        session.emit(
            ToolResult(
                id=call.tool_call_id,
                name=call.tool_name,
                text=text,
                images=images,
                outcome=outcome,
                exit_code=current.exit_code,
            )
        )
        return result if call.tool_kind and outcome == "success" else text

    def refuse(self, call: ToolCallPart, reason: str) -> None:
        """Record the result of a call that will not run."""
        text = reason[: self._session.limits.inline_chars]
        self._session.emit(ToolResult(id=call.tool_call_id, name=call.tool_name, text=text, outcome="failed"))

    async def _check_and_run(self, call: ToolCallPart, hooks: Hooks, *, is_cut: bool) -> bool:
        if is_cut:
            self.refuse(call, CUT_OFF)
            return False
        call = mended(call, hooks.definitions.get(call.tool_name))
        try:
            run = await hooks.check(call)
        except ValidationError as error:
            self.refuse(call, bad_arguments(error, hooks.definitions[call.tool_name]))
            return False
        except REFUSALS as error:
            self.refuse(call, failure_text(error))
            return False
        await self.execute(call, hooks.definitions[call.tool_name], run, hooks.check)
        return True

    def _is_hooked(self, call: ToolCallPart) -> bool:
        """Return whether the user's hooks see a call. The checklist is no file of theirs to format or guard."""
        if not self._session.settings.hooks:
            return False
        context = self._session.context
        return (
            call.tool_name not in ("write", "edit")
            or context.expand(str(call.args_as_dict().get("path"))) != context.todo
        )

    async def _before_changes(self, tool: ToolDefinition) -> None:
        """Save the files for undo, and note their state unless the tool will say which it changes."""
        if self._session.project.checkpoints:
            await self._session.project.checkpoints.saved()
        if traits_of(tool).kind != "edit" or self._session.settings.hooks:
            await self._log.effects.before_unknown_changes()

    async def _rewritten(self, call: ToolCallPart, tool: ToolDefinition, recheck: _Check | None) -> ReadyCall:
        if recheck is None:
            raise Denied("Not run: a hook rewrites this call, which can't be done in another agent's loop.")
        subject = started(call, tool).subject
        self._session.emit(Notice(text=f"A hook changed the call to: {describe_call(call.tool_name, subject)}"))
        return await recheck(call)

    async def _permit(self, call: ToolCallPart, tool: ToolDefinition) -> None:
        """Judge a tool by its name. One that only reads, or asks for what it touches, is held to the rules alone."""
        asks_itself = traits_of(tool).asks_permission
        arguments = json.dumps(call.args_as_dict(), ensure_ascii=False)
        if is_read_only(tool) and (question := running_call().hooks_question):  # It may ask about nothing else.
            await self._session.permit(Action(tool.name.title(), arguments, read_only=True, must_ask=question))
        if not tool.tool_kind and not (asks_itself and tool.name in ACTION_KINDS):
            await self._session.permit(Action(tool.name, arguments, read_only=asks_itself or is_read_only(tool)))


def is_cut_off(call: ToolCallPart, response: ModelResponse) -> bool:
    """Whether the model ran out of tokens inside this call, whose arguments may then look whole and not be."""
    return response.finish_reason == "length" and response.parts[-1] is call


def bad_arguments(error: ValidationError, tool: ToolDefinition) -> str:
    """Return what is wrong with a call's arguments, and the tool's signature."""
    faults = [f"{'.'.join(map(str, each['loc']))[:80] or 'arguments'}: {each['msg']}" for each in error.errors()[:5]]
    schema = tool.parameters_json_schema
    fields = []
    for name, field in schema.get("properties", {}).items():
        optional = "" if name in schema.get("required", ()) else "?"
        fields.append(f"{name}{optional}: {field.get('type', 'any')}")
    return f"Not run. {'; '.join(faults)}. Call it as {tool.name}({', '.join(fields)})."


def _batches(calls: Sequence[ToolCallPart], tools: Mapping[str, ToolDefinition]) -> Iterator[list[ToolCallPart]]:
    """Group neighbouring calls that may run at once. A tool that does not say that it only reads runs alone."""
    batch: list[ToolCallPart] = []
    for call in calls:
        tool = tools.get(call.tool_name)
        if tool and is_read_only(tool) and not tool.sequential:
            batch.append(call)
            continue
        if batch:
            yield batch
            batch = []
        yield [call]
    if batch:
        yield batch


async def _together(runs: Sequence[Coroutine[Any, Any, bool]]) -> list[bool]:
    """Await coroutines at once. If one fails or we are cancelled, the others have ended before that is raised."""
    tasks = [asyncio.create_task(run) for run in runs]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.wait(tasks)
        raise


def _was_denied(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, Denied) or _was_denied(error.__cause__))
