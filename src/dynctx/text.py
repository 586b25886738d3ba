"""Text for people. What comes from models, files and commands must not be able to drive their terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in (9, 10)}
# These reorder what is shown, so a command could be made to look like another.
_CONTROLS |= {code: f"\\u{code:04x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))}
_CONTROLS |= dict.fromkeys(range(0xD800, 0xE000), "\N{REPLACEMENT CHARACTER}")  # From bytes that are no UTF-8.
_LEADING = ("command", "pattern", "query", "task", "kind", "name", "path", "server", "tool", "job")


def printable(text: str) -> str:
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def one_line(text: str, width: int) -> str:
    text = printable(" ".join(text[: width * 4].split()))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def dollars(cost: float | None) -> str:
    return "no price" if cost is None else f"${cost:,.4f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(items: Sequence[object], most: int) -> str:
    return ", ".join(map(str, items[:most])) + f" and {len(items) - most:,} more" * (len(items) > most)


def main_arguments(arguments: Mapping[str, Any]) -> str:
    return " ".join(map(str, [arguments[key] for key in _LEADING if arguments.get(key)] or arguments.values()))


def describe_call(name: str, arguments: Mapping[str, Any]) -> str:
    return one_line(f"{name} {main_arguments(arguments)}", 150)
