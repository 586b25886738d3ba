"""Finds the lines of the old files that a patch touches."""

import codecs

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

Span = tuple[str, int, int]
"""A path, and a first and last line."""


def changed_spans(patch: str) -> list[Span]:
    """Return the lines that a patch removes, and the line above each pure insertion. A new file has none."""
    try:
        files = [file for file in PatchSet(patch) if not file.is_added_file]
    except UnidiffParseError as error:
        raise ValueError(f"its patch can't be read: {error}") from error
    spans = []
    for file in files:
        lines = set()
        for hunk in file:
            # A hunk with no old lines gives the line above it as its start.
            above = hunk.source_start - 1 if hunk.source_length else hunk.source_start
            for line in hunk:
                above = line.source_line_no or above
                if line.is_added or line.is_removed:
                    lines.add(max(1, above))
        spans += [(_unquoted(file.source_file).removeprefix("a/"), *run) for run in runs_of(lines)]
    return spans


def runs_of(numbers: set[int]) -> list[tuple[int, int]]:
    """Return the first and last number of each run of consecutive numbers, in order."""
    starts = sorted(number for number in numbers if number - 1 not in numbers)
    ends = sorted(number for number in numbers if number + 1 not in numbers)
    return list(zip(starts, ends, strict=True))


def _unquoted(name: str) -> str:
    """Decode a file's name from a patch. git writes an unusual name as a C string."""
    if not name.startswith('"'):
        return name
    unescaped, _ = codecs.escape_decode(name[1:-1].encode())
    return unescaped.decode(errors="replace")
