"""Acting on policy's verdicts: going ahead, refusing, or asking the user."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace

from dynctx.errors import DynctxError
from dynctx.events import Note, Notice
from dynctx.policy.actions import Action, Verdict
from dynctx.session.bus import EventBus
from dynctx.session.command_hooks import CommandHooks
from dynctx.session.project import Project
from dynctx.session.running_call import RunningCall, running_call

Approver = Callable[[Action], bool | str | Awaitable[bool | str]]
"""Answers True to allow an action, and False or the reason to deny it."""


class Denied(DynctxError):
    """Policy or the user refused an action."""


class Permissions:
    """The gate that every action goes through. Without an approver, what needs approval is denied."""

    def __init__(self, project: Project, bus: EventBus, hooks: CommandHooks, approve: Approver | None) -> None:
        self.approve = approve
        self.waiting: set[str] = set()
        """The calls about which the user has been asked, and has not answered."""
        self._policy = project.policy
        self._shell = project.shell
        self._bus = bus
        self._hooks = hooks

    async def permit(self, action: Action) -> None:
        """Return if `action` may go ahead, asking the user where policy says so. Otherwise raise `Denied`."""
        call = running_call()
        is_the_deed = action.kind in ("mcp", "agent") or not (action.read_only or action.kind == "read")
        if call.hooks_question and is_the_deed:  # And not a look that comes before it, as an edit's read does.
            action = replace(action, must_ask=call.hooks_question)
            call.hooks_question = ""
        verdict = self.refuse_if_denied(action)
        is_settled = verdict.decision == "allow" or await _hooks_allow(call, verdict)
        if action.kind == "web":  # The hooks have seen only this address, and not any that it redirects to.
            call.is_allowed_by_hook = False
            call.on_question = None
        if is_settled:
            return
        if self.approve is None:
            problem = f"Denied: {verdict.reason}, and this run can't ask."
            if not verdict.is_firm:
                problem += f" {self._policy.flags_for(action, self._shell.folder)} would allow it."
            self._bus.emit(Notice(text=problem, id=call.id or None))
            raise Denied(f"{problem} Do what you can without it, and tell the user what is left.")
        fields = {"message": f"dynctx asks: {verdict.reason}", "notification_type": "permission_prompt"}
        await self._hooks.run("Notification", fields, ["permission_prompt"])
        answer = self.approve(replace(action, reason=verdict.reason))
        if inspect.isawaitable(answer):
            self.waiting.add(call.id)
            answer = await answer
            self.waiting.discard(call.id)
        if answer is not True:
            raise Denied(f"The user denied this: {answer}" if answer else "The user denied this.")

    def refuse_if_denied(self, action: Action) -> Verdict:
        """Raise `Denied` if policy forbids this. It never prompts."""
        self.repair_after_commands()  # A job in the background may have unhidden a file.
        verdict = self._policy.judge(action, self._shell.folder)
        if verdict.decision == "deny":
            raise Denied(f"Denied: {verdict.reason}.")
        return verdict

    def repair_after_commands(self) -> None:
        """Have the sandbox take back what its mounts can't stop, and tell both the user and the model."""
        for text in self._policy.sandbox.repair():
            self._bus.emit(Notice(text=text))
            self._bus.emit(Note(source="shell", text=text))


async def _hooks_allow(call: RunningCall, verdict: Verdict) -> bool:
    """Return whether the user's hooks answer a question in their place. They can't where a rule insists on it."""
    if call.is_allowed_by_hook and not verdict.is_firm:
        return True
    return bool(call.on_question and await call.on_question()) and not verdict.is_firm
