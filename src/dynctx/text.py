"""This module formats text for people. What comes from models, files and commands must not drive their terminal."""

from collections.abc import Sequence

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in (9, 10)}
# These reorder what is shown, so a command could be made to look like another.
_CONTROLS |= {code: f"\\u{code:04x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))}
_CONTROLS |= dict.fromkeys(range(0xD800, 0xE000), "\N{REPLACEMENT CHARACTER}")  # From bytes that are no UTF-8.


def printable(text: str) -> str:
    """Return `text` with the characters that could drive a terminal shown as escapes."""
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def one_line(text: str, width: int) -> str:
    """Return `text` as one printable line of at most `width` characters."""
    text = printable(" ".join(text[: width * 4].split()))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def dollars(cost: float | None) -> str:
    """Return a cost for display. None means that the model's price is not known."""
    return "no price" if cost is None else f"${cost:,.4f}"


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, as in "1 file" and "2 files"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def first_few(items: Sequence[object], most: int) -> str:
    """Return the first `most` items with commas between them, and say how many more there are."""
    text = ", ".join(map(str, items[:most]))
    if len(items) > most:
        text += f" and {len(items) - most:,} more"
    return text


def describe_call(name: str, subject: str | None) -> str:
    """Return a tool's name and the subject of its call as one short line."""
    return one_line(f"{name} {subject or ''}", 150)
