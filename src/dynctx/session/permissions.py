"""Acting on policy's verdicts: going ahead, refusing, or asking the user."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace

from dynctx.errors import DynctxError
from dynctx.events import Note, Notice
from dynctx.policy.actions import Action, Verdict
from dynctx.session.bus import EventBus
from dynctx.session.project import Project
from dynctx.session.running_call import running_call

Approver = Callable[[Action], bool | str | Awaitable[bool | str]]
"""Answers True to allow an action, and False or the reason to deny it."""


class Denied(DynctxError):
    """Policy or the user refused an action."""


class Permissions:
    """The gate that every action goes through. Without an approver, what needs approval is denied."""

    def __init__(self, project: Project, bus: EventBus, approve: Approver | None) -> None:
        self.approve = approve
        self._policy = project.policy
        self._shell = project.shell
        self._bus = bus

    async def permit(self, action: Action) -> None:
        """Return if `action` may go ahead, asking the user where policy says so. Otherwise raise `Denied`."""
        verdict = self.refuse_if_denied(action)
        if verdict.decision == "allow":
            return
        if self.approve is None:
            remedy = self._policy.flags_for(action, self._shell.folder)
            problem = f"Denied: {verdict.reason}, and this run can't ask. {remedy} would allow it."
            self._bus.emit(Notice(text=problem, id=running_call().id or None))
            raise Denied(f"{problem} Do what you can without it, and tell the user what is left.")
        answer = self.approve(replace(action, reason=verdict.reason))
        if inspect.isawaitable(answer):
            answer = await answer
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
