"""A page of a list, with the way to the next."""

from collections.abc import Sequence


def paged(items: Sequence[str], first: int, most: int, most_bytes: int, noun: str) -> str:
    """Items from number `first`, one a line."""
    if first > len(items) > 0:
        return f"(there are only {len(items):,} {noun})"
    rows: list[str] = []
    for item in items[first - 1 : first - 1 + most]:
        most_bytes -= len(item.encode(errors="replace")) + 1
        if most_bytes < 0 and rows:
            break
        rows.append(item)
    return "\n".join(rows + footer(first, first + len(rows) - 1, len(items), noun))


def footer(first: int, last: int, total: int, noun: str) -> list[str]:
    return [] if last == total else [f"[{noun.capitalize()} {first}-{last} of {total}. More: offset={last + 1}.]"]
