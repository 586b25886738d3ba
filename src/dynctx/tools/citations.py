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
    """Return the text with each false citation marked, and a sentence that sums up."""
    text, tally = _marked(session, text)
    return text, f"{tally[True]} of {tally.total()} cited places exist." if tally else "It cited nothing."


def tallied(session: Session, text: str) -> tuple[int, int]:
    """Return how many of a text's citations are real, and how many it has."""
    tally = _marked(session, text)[1]
    return tally[True], tally.total()


def _marked(session: Session, text: str) -> tuple[str, Counter[bool]]:
    tally: Counter[bool] = Counter()
    length = cache(partial(_length, session))

    def mark(found: re.Match[str]) -> str:
        written = found[1] or found[3]
        numbers = [int(each) for each in re.findall(r"\d+", found[2] or found[4])]
        spellings = (written, written.lstrip("([*<"), re.split(r"[(\[]", written)[-1])
        lines = next((each for each in map(length, spellings) if each is not None), None)
        if lines is None and (found[3] or not _looks_like_a_file(written)):
            return found[0]
        is_real = lines is not None and 1 <= min(numbers) <= max(numbers) <= lines
        tally[is_real] += 1
        if is_real:
            return found[0]
        problem = "no such file" if lines is None else f"it has {lines} lines"
        return f"{found[0]} [wrong: {problem}]"

    return _CITATION.sub(mark, text), tally


def _looks_like_a_file(name: str) -> bool:
    """Return False for such as the `example.com` of `example.com:443`."""
    return "://" not in name and ("/" in name or is_code(name) or is_prose(name))


def _length(session: Session, name: str) -> int | None:
    """Return the number of lines of a file that may be read. The end of its path will do, if only one has it."""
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
