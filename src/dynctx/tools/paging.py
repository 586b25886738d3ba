"""A page of a list, with the way to the next."""

from collections.abc import Sequence


def paged(items: Sequence[str], first: int, most: int, most_bytes: int, noun: str) -> str:
    """Return the items from number `first` on, one a line, and how to get the rest."""
    if first > len(items) > 0:
        return f"(there are only {len(items):,} {noun})"
    rows: list[str] = []
    for item in items[first - 1 : first - 1 + most]:
        most_bytes -= len(item.encode(errors="replace")) + 1
        if most_bytes < 0 and rows:
            break
        rows.append(item)
    last = first + len(rows) - 1
    if last != len(items):
        rows.append(f"[{noun.capitalize()} {first}-{last} of {len(items)}. More: offset={last + 1}.]")
    return "\n".join(rows)
