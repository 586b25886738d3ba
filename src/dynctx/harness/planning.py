"""Planning: read-only work that ends in a checklist, which outlives every summary once the user approves it."""

import re

from dynctx.events import Note

GO_AHEAD = "Carry out the plan."

_ASK = (
    "Plan first: you can change nothing until the user approves. Look into what the task needs, and ask if something "
    "is unclear. End with the whole plan as a Markdown checklist (- [ ] ...) that names the files and the checks."
)
_ITEM = re.compile(r"^\s*(?:[-*+]|\d+[.)]) \[[ xX]\] \S", re.MULTILINE)


def asking_note() -> Note:
    return Note(source="plan", text=_ASK)


def approval_note(plan: str) -> Note:
    return Note(source="plan", topic="plan", text=f"The user approved this plan. Work through it in order:\n\n{plan}")


def has_checklist(text: str) -> bool:
    return bool(_ITEM.search(text))
