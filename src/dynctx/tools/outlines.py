"""The outline that `read` gives of a large file."""

from pathlib import Path

_LARGEST_OUTLINED = 2_000_000


def outline_rows(file: Path, room: int) -> list[str]:
    """Return an outline in `room` bytes: with signatures if they fit, or with names alone, or only the outer names."""
    from dynctx.codebase.search.documents import content, outlined

    text = content(str(file.resolve()), _LARGEST_OUTLINED).text
    lines = text.split("\n")
    outline = outlined(file.name, text)
    rows: list[str] = []
    for deepest, signatures in ((1, True), (1, False), (0, False)):
        rows = [
            f"{' ' * depth}{each.line}-{each.end} {lines[each.line - 1].strip()[:100] if signatures else each.name}"
            for each, depth in zip(outline.definitions, outline.depths(), strict=True)
            if depth <= deepest + (each.kind == "section") and (each.kind != "variable" or (signatures and not depth))
        ]
        if sum(len(row.encode()) + 1 for row in rows) <= room:
            return rows
    return []
