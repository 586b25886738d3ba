"""Asking a person about actions: one at a time, and never again about what they allowed for good."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dynctx.policy.actions import ALLOW, Action
from dynctx.policy.grants import exact_rules_for, rules_for
from dynctx.session.session import Session
from dynctx.store.trust import Trust


@dataclass(frozen=True)
class Question:
    action: Action
    subject: str
    """The target as the user knows it: a path is relative to the project."""
    folder: str | None
    """Where a command would run, if not in the project's folder."""
    always: str | None
    """What "always" would allow, if it can be offered."""


@dataclass(frozen=True)
class Answer:
    choice: Literal["once", "always", "deny"]
    reason: str = ""


Ask = Callable[[Question], Awaitable[Answer]]


class Approvals:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._turn = asyncio.Lock()

    async def settle(self, session: Session, action: Action) -> bool | str:
        async with self._turn:
            policy, folder = session.policy, session.project.shell.folder
            verdict = policy.judge(action, folder)
            if verdict == ALLOW:
                return True
            choices = (rules_for(action), exact_rules_for(action))
            rules = next((each for each in choices if each and policy.would_allow(action, folder, each)), [])
            edits = action.kind == "edit" and verdict.remedies == ("--mode auto",)
            named = ", ".join(rule[6:-1] if rule.startswith("shell(") else rule for rule in rules)
            always = "edits in this project, for this session" if edits else named and f"{named} in this project"
            subject = (
                session.files.display_path(Path(action.target)) if action.kind in ("read", "edit") else action.target
            )
            place = session.files.display_path(folder) if action.kind == "shell" and folder != session.root else None
            answer = await self._ask(Question(action, subject, place, always or None))
            if answer.choice == "always" and edits:
                policy.edits_allowed = True
            elif answer.choice == "always":
                policy.allow(rules)
                Trust(session.root).allow(rules)
            return answer.choice != "deny" or answer.reason
