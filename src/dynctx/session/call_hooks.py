"""The user's hooks around one tool call. They see it under Claude Code's names, as `foreign/tools.py` gives them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dynctx.config.hooks import HookEvent
from dynctx.foreign.hook_output import HookOutcome
from dynctx.foreign.tools import TheirCall, our_arguments, response_text, their_calls, their_response
from dynctx.policy.actions import Action
from dynctx.session.permissions import Denied
from dynctx.session.running_call import RunningCall
from dynctx.session.session import Session


class CallHooks:
    """Runs the hooks before a call, when it needs approval, and after it."""

    def __init__(self, session: Session, running: RunningCall, tool: str, arguments: Mapping[str, Any]) -> None:
        self._session = session
        self._hooks = session.command_hooks
        self._running = running
        self._tool = tool
        self._arguments = arguments
        self._calls: list[TheirCall] = []
        """What the hooks have let through so far."""
        running.on_question = self._on_question

    async def before(self) -> dict[str, Any] | None:
        """Raise `Denied` if a hook forbids the call. Return new arguments if one has changed them.

        A `read` of several targets is shown to the hooks one file at a time, as each is found.
        """
        if self._tool == "read":
            self._running.file_guards.append(self._before_reading)
            if self._arguments.get("targets"):
                return None
        calls = self._translated(self._tool, self._arguments)
        outcomes = [await self._pre_tool_use(call) for call in calls]
        self._running.is_allowed_by_hook = all(outcome.allows for outcome in outcomes)
        self._running.hooks_question = next((outcome.asks for outcome in outcomes if outcome.asks), "")
        self._calls = calls
        changes = [(call, each.input) for call, each in zip(calls, outcomes, strict=True) if each.input]
        if not changes or changes[0][1] == changes[0][0].input:
            return None
        if len(calls) > 1:
            raise Denied("Not run: a hook rewrites this, which takes one change in a call. Send the edits one by one.")
        arguments = our_arguments(*changes[0], self._arguments)
        self._calls = self._translated(self._tool, arguments)
        return arguments

    async def after(self, text: str, *, failed: bool) -> str | None:
        """Tell the model of any objection to a result. Return the text that a hook has put in its place, if any."""
        exit_code = self._running.exit_code
        replacement = None
        for call in self._calls:
            if failed or exit_code:
                outcome = await self._run("PostToolUseFailure", call, {"error": text, "is_interrupt": False})
            else:
                outcome = await self._run("PostToolUse", call, {"tool_response": their_response(call, text, exit_code)})
            for reason in outcome.blocks:
                self._hooks.tell_model(f"A hook of the user's says of your {self._tool} call: {reason}")
            if outcome.output is not None:
                replacement = self._hooks.shortened(response_text(outcome.output))
        return replacement

    async def _before_reading(self, path: str) -> None:
        [call] = self._translated("read", {"path": path})
        outcome = await self._pre_tool_use(call)
        if outcome.input and outcome.input != call.input:
            raise Denied("Not read: a hook rewrites this, which takes one file in a call. Give it as path.")
        if outcome.asks:
            await self._session.permit(Action(call.name, path, read_only=True, must_ask=outcome.asks))
        self._calls.append(call)

    async def _pre_tool_use(self, call: TheirCall) -> HookOutcome:
        outcome = await self._run("PreToolUse", call, {})
        if reasons := outcome.blocks or list(filter(None, [outcome.stops])):
            raise Denied(f"Denied by a hook of the user's: {self._hooks.shortened(' '.join(reasons))}")
        return outcome

    async def _on_question(self) -> bool:
        """Let the hooks answer in the user's place. Return True if they allow it, and raise if they deny it."""
        outcomes = [await self._run("PermissionRequest", call, {}) for call in self._calls]
        if reasons := [reason for outcome in outcomes for reason in outcome.blocks]:
            raise Denied(f"Denied by a hook of the user's: {self._hooks.shortened(' '.join(reasons))}")
        return bool(outcomes) and all(outcome.allows for outcome in outcomes)

    async def _run(self, event: HookEvent, call: TheirCall, fields: dict[str, Any]) -> HookOutcome:
        fields = {"tool_name": call.name, "tool_input": call.input, "tool_use_id": self._running.id, **fields}
        return await self._hooks.run(event, fields, call.names, partial(self._meets, call))

    def _meets(self, call: TheirCall, condition: str) -> bool:
        return self._session.policy.rule_covers(condition, Action(*call.subject), self._session.project.shell.folder)

    def _translated(self, tool: str, arguments: Mapping[str, Any]) -> list[TheirCall]:
        return their_calls(tool, arguments, lambda path: str(self._session.files.resolve(path)))
