"""The outline that `read` gives of a large file."""

from pathlib import Path

from dynctx.codebase.definitions import read_source

LARGE_FILE = 30_000
"""In bytes. A larger file is first shown as its outline."""


def outline_rows(file: Path, room: int) -> list[str]:
    """Return an outline in `room` bytes: with signatures if they fit, or with names alone, or only the outer names."""
    source = read_source(file)
    for deepest, signatures in ((1, True), (1, False), (0, False)):
        rows = []
        for each, depth in zip(source.outline.definitions, source.outline.depths(), strict=True):
            is_too_deep = depth > (deepest + 1 if each.kind == "section" else deepest)
            if is_too_deep or (each.kind == "variable" and (depth or not signatures)):
                continue
            text = source.lines[each.line - 1].strip()[:100] if signatures else each.name
            rows.append(f"{' ' * depth}{each.line}-{each.end} {text}")
        if sum(len(row.encode()) + 1 for row in rows) <= room:
            return rows
    return []
