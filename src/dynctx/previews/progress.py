"""Rows that only show a program's progress, such as a test runner's dots."""

import re

_ROW = re.compile(
    r"(?:\S+\.py [.sx]+|(?=.*\.)[.sSxXFE]+) *\[ *\d+%\]"  # pytest. A file's name is kept where one of its tests failed.
    r"|(?=.*\.{8})[.sSxXuFE*·]{30,}(?: +\d+ / \d+ \( *\d+%\))?"  # unittest, RSpec, mocha and PHPUnit.
)
_LEAST_SAVED_CHARS = 200


def is_progress(line: str) -> bool:
    return bool(_ROW.fullmatch(line.strip()))


def without_progress(text: str) -> tuple[str, int] | None:
    """Return a text without its rows of progress, and their number. If they take little room, return None."""
    lines = text.split("\n")
    kept = [line for line in lines if not is_progress(line)]
    shorter = "\n".join(kept)
    return (shorter, len(lines) - len(kept)) if len(text) - len(shorter) >= _LEAST_SAVED_CHARS else None
