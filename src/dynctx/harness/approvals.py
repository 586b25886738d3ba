"""Asks a person about actions one at a time, and never again about what they have always allowed."""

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
    """Describes an action that needs approval, for a front end to show."""

    action: Action
    subject: str
    """The target as the user knows it: a path is relative to the project."""
    folder: str | None
    """Where a command would run, if not in the project's folder."""
    always: str | None
    """What "always" would allow, if it can be offered."""


@dataclass(frozen=True)
class Answer:
    """Holds the user's choice and, for a denial, the reason to give the model."""

    choice: Literal["once", "always", "deny"]
    reason: str = ""


Ask = Callable[[Question], Awaitable[Answer]]


class Approvals:
    """Puts questions to the user through `ask`, and remembers each "always" as a rule."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._lock = asyncio.Lock()

    async def settle(self, session: Session, action: Action) -> bool | str:
        """Return True if the action is allowed, and otherwise the user's reason, which may be empty."""
        async with self._lock:
            policy = session.policy
            folder = session.project.shell.folder
            verdict = policy.judge(action, folder)
            if verdict == ALLOW:  # An "always" may have allowed it while this question waited.
                return True

            rules = _rules_to_offer(session, action, folder)
            offers_all_edits = action.kind == "edit" and verdict.remedies == ("--mode auto",)
            always = "edits in this project, for this session" if offers_all_edits else _describe_rules(rules)
            subject = action.target
            if action.kind in ("read", "edit"):
                subject = session.files.display_path(Path(action.target))
            shown_folder = None
            if action.kind == "shell" and folder != session.root:
                shown_folder = session.files.display_path(folder)

            answer = await self._ask(Question(action, subject, shown_folder, always))
            if answer.choice == "deny":
                return answer.reason
            if answer.choice == "always" and offers_all_edits:
                policy.edits_allowed = True
            elif answer.choice == "always":
                policy.allow(rules)
                Trust(session.root).allow(rules)
            return True


def _rules_to_offer(session: Session, action: Action, folder: Path) -> list[str]:
    """Return the rules that "always" would add: general ones if they would allow the action, or else exact ones."""
    for rules in (rules_for(action), exact_rules_for(action)):
        if rules and session.policy.would_allow(action, folder, rules):
            return rules
    return []


def _describe_rules(rules: list[str]) -> str | None:
    """Say what the rules would allow. A shell rule is shown as its bare command."""
    names = ", ".join(rule[len("shell(") : -1] if rule.startswith("shell(") else rule for rule in rules)
    return f"{names} in this project" if names else None
