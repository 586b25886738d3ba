"""Checking the `path:line` citations in a model's text against the files."""

import re
from collections import Counter
from functools import cache, partial

from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.session import Session

_CITATION = re.compile(r"(?<![\w./:@$~-])([\w./@$~+\[\]-]{0,300}[^\W\d]\w*):L?(\d{1,9})(?:[-\u2013]L?(\d{1,9}))?\b")


def checked(session: Session, text: str) -> tuple[str, str]:
    """The text with each false citation marked, and a sentence that sums up."""
    tally: Counter[bool] = Counter()
    length = cache(partial(_length, session))

    def mark(found: re.Match[str]) -> str:
        name = found[1] if length(found[1]) is not None else found[1].lstrip("[")
        lines, first, last = length(name), int(found[2]), int(found[3] or found[2])
        if lines is None and not re.search(r"/|\.[a-zA-Z]\w{0,4}$", name):
            return found[0]  # Such as `localhost:8000`.
        tally[real := lines is not None and 1 <= first <= last <= lines] += 1
        return (
            found[0] if real else f"{found[0]} [wrong: {'no such file' if lines is None else f'it has {lines} lines'}]"
        )

    text = _CITATION.sub(mark, text)
    return text, f"{tally[True]} of {tally.total()} cited places exist." if tally else "It cited nothing."


def _length(session: Session, name: str) -> int | None:
    try:
        file = session.resolve(name)
        if not file.is_file() or session.refuse_if_denied(Action("read", str(file))).decision != "allow":
            return None
        with file.open("rb") as lines:
            return sum(1 for _ in lines)
    except (OSError, DynctxError):
        return None
