"""Running tool calls so that each ends in exactly one recorded result, whatever happens to it."""

import base64
import json
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler, WrapToolValidateHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.agent.system_prompt import marked
from dynctx.events import Image, Outcome, ToolResult, ToolStarted
from dynctx.policy.actions import Action
from dynctx.session.session import Denied, Session
from dynctx.tools.base import is_ours
from dynctx.tools.results import failure_text, text_and_images

CURRENT_CALL: ContextVar[str] = ContextVar("call", default="")
"""The call that an approval is for, where several run at once. In a subagent it is the call that started it."""

_CUT_OFF = "Not run: your message reached the output limit inside this call. Do it in smaller steps."


class Calls(AbstractCapability[Any]):
    def __init__(self, session: Session) -> None:
        self.cut_off: str | None = None
        """The call in which the model's last message ran out of tokens."""
        self._session = session
        self._conversation = session.conversation

    def answer_unanswered(self, cause: str) -> None:
        """After a cancel or a crash. A call that had begun points to what it had printed."""
        for call in self._conversation.unanswered():
            text = f"Not run: {cause}."
            if call.id in self._conversation.started:
                text = f"Interrupted: {cause}. It may have done part of its work."
                number = self._conversation.started[call.id]
                if number and (output := self._session.output_path(number)).exists():
                    text += f" Its output so far ({output.stat().st_size:,} bytes) is in {self._session.name(output)}"
            self._session.emit(ToolResult(id=call.id, name=call.name, text=text, outcome="interrupted"))

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        settings = self._session.settings
        tools = [
            tool if _read_only(tool) or tool.sequential else replace(tool, sequential=True)
            for tool in tool_defs
            if tool.name not in settings.deny_tools
        ]
        if settings.cache_prefix:  # Some providers put the tools before the system prompt.
            tools[:1] = [replace(tool, description=marked(tool.description or "", settings)) for tool in tools[:1]]
        return tools

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | dict[str, Any],
        handler: WrapToolValidateHandler,
    ) -> dict[str, Any]:
        if call.tool_call_id == self.cut_off:
            raise ToolFailed(_CUT_OFF)
        try:
            return await handler(args)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))[:80] or 'arguments'}: {e['msg']}" for e in error.errors()[:5])
            raise ToolFailed(f"Not run. {'; '.join(faults)}. Call it as {_signature(tool_def)}.") from error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        arguments = call.args_as_dict()
        read_only = _read_only(tool_def)
        self._session.emit(
            ToolStarted(id=call.tool_call_id, name=call.tool_name, arguments=arguments, read_only=read_only)
        )
        outcome: Outcome = "success"
        token = CURRENT_CALL.set(CURRENT_CALL.get() or call.tool_call_id)
        try:
            if self._session.checkpoints and not read_only:
                await self._session.checkpoints.saved()
            await self._permit(tool_def, arguments)
            text, pictures = text_and_images(result := await handler(args))
        except Exception as error:
            text, pictures, outcome = failure_text(error), [], "denied" if _was_denied(error) else "failed"
        finally:
            CURRENT_CALL.reset(token)
        text = text if text.strip() else "(no output)"
        images = [Image(media_type=p.media_type, base64=base64.b64encode(p.data).decode()) for p in pictures]
        self._session.emit(
            ToolResult(id=call.tool_call_id, name=call.tool_name, text=text, images=images, outcome=outcome)
        )
        return result if call.tool_kind and outcome == "success" else text

    async def _permit(self, tool: ToolDefinition, arguments: dict[str, Any]) -> None:
        """Our own tools ask for what they touch. Any other is judged by its name, and a deny rule can name any."""
        if tool.tool_kind or (is_ours(tool) and tool.name in ("read", "edit", "shell", "mcp")):
            return
        action = Action(tool.name, json.dumps(arguments, ensure_ascii=False))
        if not (is_ours(tool) or _read_only(tool)) or self._session.policy.forbids(action):
            await self._session.permit(action)


def _read_only(tool: ToolDefinition) -> bool:
    return bool(tool.annotations and tool.annotations.read_only)


def _was_denied(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, Denied) or _was_denied(error.__cause__))


def _signature(tool: ToolDefinition) -> str:
    schema = tool.parameters_json_schema
    fields = (
        f"{name}{'?' * (name not in schema.get('required', ()))}: {field.get('type', 'any')}"
        for name, field in schema.get("properties", {}).items()
    )
    return f"{tool.name}({', '.join(fields)})"
