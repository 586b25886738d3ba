"""Checking the `path:line` citations in a model's text against the files."""

import re
from collections import Counter
from functools import cache, partial

from dynctx.codebase.symbols.languages import is_code
from dynctx.errors import DynctxError
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.workspace.file_kinds import is_prose

_CITATION = re.compile(
    r"(?<![^\s`\"'])([^\s`\"']{0,300}?[^\W\d]\w*)(?::L?|#L)(\d{1,9}(?:[-\u2013,]L?\d{1,9})*)\b"
    r"|`([^`\n]{1,300} [^`\n]{1,300}?):(\d{1,9}(?:-\d{1,9})?)(?=`)"
)


def checked(session: Session, text: str) -> tuple[str, str]:
    """The text with each false citation marked, and a sentence that sums up."""
    text, tally = _marked(session, text)
    return text, f"{tally[True]} of {tally.total()} cited places exist." if tally else "It cited nothing."


def tallied(session: Session, text: str) -> tuple[int, int]:
    """How many of its citations are real, and how many it has."""
    tally = _marked(session, text)[1]
    return tally[True], tally.total()


def _marked(session: Session, text: str) -> tuple[str, Counter[bool]]:
    tally: Counter[bool] = Counter()
    length = cache(partial(_length, session))

    def mark(found: re.Match[str]) -> str:
        written, numbers = found[1] or found[3], [int(each) for each in re.findall(r"\d+", found[2] or found[4])]
        forms = (written, written.lstrip("([*<"), re.split(r"[(\[]", written)[-1])
        lines = next((each for each in map(length, forms) if each is not None), None)
        if lines is None and (
            found[3] or "://" in written or not ("/" in written or is_code(written) or is_prose(written))
        ):
            return found[0]  # Such as `example.com:443`.
        tally[real := lines is not None and 1 <= min(numbers) <= max(numbers) <= lines] += 1
        return (
            found[0] if real else f"{found[0]} [wrong: {'no such file' if lines is None else f'it has {lines} lines'}]"
        )

    return _CITATION.sub(mark, text), tally


def _length(session: Session, name: str) -> int | None:
    try:
        file = session.files.resolve(name)
        if not file.exists() and (is_code(name) or is_prose(name)):
            ending = [each for each in session.project.indexes.paths() if each.endswith(f"/{name}")]
            file = session.root / ending[0] if len(ending) == 1 else file
        if not file.is_file() or session.permissions.refuse_if_denied(Action("read", str(file))).decision != "allow":
            return None
        with file.open("rb") as lines:
            return sum(1 for _ in lines)
    except (OSError, DynctxError):
        return None
