"""Supports planning: read-only work that ends in a checklist, which outlives every summary once it is approved."""

import re

from dynctx.events import Note
from dynctx.text import one_line

GO_AHEAD = "Carry out the plan."

_PLANNING_PROMPT = (
    "Plan first: you can change nothing until the user approves. Look into what the task needs, and ask if something "
    "is unclear. End with the whole plan as a Markdown checklist (- [ ] ...) that names the files and the checks."
)
_APPROVED = "The user approved this plan. Work through it in order, and tick its steps in $CTX/todo.md as you go:"
_KINDS_OF_STEP = (r"\s*(?:[-*+]|\d+[.)]) \[[ xX]\]", r"(?:#+ |\*\*)?(?:Step )?\d+[.):]", r"[-*+]")
"""How a step may start, from the surest sign to the least sure."""


def asking_note() -> Note:
    """Return the note that asks the model for a plan."""
    return Note(source="plan", text=_PLANNING_PROMPT)


def approval_note(plan: str) -> Note:
    """Return the note that gives the model the approved plan."""
    return Note(source="plan", topic="plan", text=f"{_APPROVED}\n\n{plan}")


def checklist_of(plan: str) -> str:
    """Return a plan's steps as a checklist. A plan with no list in it is one step."""
    for start in _KINDS_OF_STEP:
        if steps := re.findall(rf"^{start} +(\S.*)", plan, re.MULTILINE):
            return "".join(f"- [ ] {step.strip()}\n" for step in steps)
    return f"- [ ] {one_line(plan, 200)}\n"
