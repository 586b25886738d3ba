"""Which lines of the old files a patch touches."""

import codecs

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

Span = tuple[str, int, int]
"""A path, and a first and last line."""


def changed_spans(patch: str) -> list[Span]:
    """Lines that go, and the line above each pure insertion. A new file has none."""
    try:
        files = [file for file in PatchSet(patch) if not file.is_added_file]
    except UnidiffParseError as error:
        raise ValueError(f"its patch can't be read: {error}") from error
    spans = []
    for file in files:
        lines = set()
        for hunk in file:
            above = hunk.source_start - bool(hunk.source_length)
            for line in hunk:
                above = line.source_line_no or above
                if line.is_added or line.is_removed:
                    lines.add(max(1, above))
        spans += [(_unquoted(file.source_file).removeprefix("a/"), *run) for run in runs_of(lines)]
    return spans


def runs_of(numbers: set[int]) -> list[tuple[int, int]]:
    starts, ends = (sorted(n for n in numbers if n + step not in numbers) for step in (-1, 1))
    return list(zip(starts, ends, strict=True))


def _unquoted(name: str) -> str:
    """git writes an unusual name as a C string."""
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace") if name.startswith('"') else name
