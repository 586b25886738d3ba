"""Supports planning: read-only work that ends in a checklist, which outlives every summary once it is approved."""

import re

from dynctx.events import Note

GO_AHEAD = "Carry out the plan."

_PLANNING_PROMPT = (
    "Plan first: you can change nothing until the user approves. Look into what the task needs, and ask if something "
    "is unclear. End with the whole plan as a Markdown checklist (- [ ] ...) that names the files and the checks."
)
_CHECKLIST_ITEM = re.compile(r"^\s*(?:[-*+]|\d+[.)]) \[[ xX]\] \S", re.MULTILINE)


def asking_note() -> Note:
    """Return the note that asks the model for a plan."""
    return Note(source="plan", text=_PLANNING_PROMPT)


def approval_note(plan: str) -> Note:
    """Return the note that gives the model the approved plan."""
    return Note(source="plan", topic="plan", text=f"The user approved this plan. Work through it in order:\n\n{plan}")


def has_checklist(text: str) -> bool:
    """Return whether the text has at least one Markdown checklist item."""
    return bool(_CHECKLIST_ITEM.search(text))
