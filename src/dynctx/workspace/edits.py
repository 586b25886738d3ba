"""Replacing text in a file's bytes, so that everything outside the change stays as it was."""

import difflib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from dynctx.errors import DynctxError
from dynctx.workspace.text import LARGEST_EDIT, decode, ends_lines_with_cr

_NEWLINE = re.compile(rb"\r?\n")
_MOST_MATCHES = 100_000
_MOST_LISTED_MATCHES = 10
_MOST_HINT_LINES = 20_000
"""How much of the file is searched for a hint."""
_MOST_SHOWN_LINES = 20
_HINT_WIDTH = 200
_LEAST_SIMILARITY = 0.7


@dataclass(frozen=True)
class Replacement:
    """A request to replace `old` with `new`. Unless `everywhere` is set, `old` must occur exactly once."""

    old: str
    new: str
    everywhere: bool = False


class Splice(NamedTuple):
    """New bytes for those from `start` up to `end`."""

    start: int
    end: int
    data: bytes


def with_conventions(content: bytes, before: bytes) -> bytes:
    """Return `content` with the line endings and byte order mark that the file had `before`."""
    if b"\r\n" not in content and before.count(b"\r\n") * 2 > before.count(b"\n"):
        content = content.replace(b"\n", b"\r\n")
    mark = "\ufeff".encode()
    return mark + content.removeprefix(mark) if before.startswith(mark) else content


def splices_for(data: bytes, replacement: Replacement) -> list[Splice]:
    """Return the splices that make a replacement, in which a line break matches both LF and CRLF."""
    old = replacement.old.encode()
    new = replacement.new.encode()
    if not old:
        raise DynctxError("`old` is empty. To add text, give append. To create or overwrite a file, use write.")
    if old == new:
        raise DynctxError("`old` and `new` are the same.")
    pattern = re.compile(rb"\r?\n".join(map(re.escape, _NEWLINE.split(old))))
    matches = list(islice(pattern.finditer(data), _MOST_MATCHES + 1))
    if len(matches) > _MOST_MATCHES:
        raise DynctxError(f"`old` occurs over {_MOST_MATCHES:,} times. Add surrounding lines, or use a command.")
    if not matches:
        raise DynctxError(f"`old` was not found. {_hint(data, replacement.old)}")
    if len(matches) == 1 and not replacement.everywhere:
        # `finditer` skips a second match that overlaps the first. CRLF counts as one character.
        step = 2 if matches[0][0].startswith(b"\r\n") else 1
        if overlapping := pattern.search(data, matches[0].start() + step):
            matches.append(overlapping)
    lines = line_numbers(data, [match.start() for match in matches])
    if len(matches) > 1 and not replacement.everywhere:
        raise DynctxError(
            f"`old` occurs {len(matches)} times (lines {', '.join(map(str, lines[:_MOST_LISTED_MATCHES]))}). "
            "Add surrounding lines to single one out, or set replace_all."
        )
    if len(data) + sum(len(new) - len(match[0]) for match in matches) > LARGEST_EDIT:
        raise DynctxError(f"The file would be over {LARGEST_EDIT:,} bytes. Change it with a command.")
    return list(_splices(data, matches, _NEWLINE.split(new)))


def _splices(data: bytes, matches: list[re.Match[bytes]], pieces: list[bytes]) -> Iterator[Splice]:
    """Yield, for each match, the splice that puts the lines in `pieces` in its place.

    The new lines take the endings of the lines that they replace, or else of the line that they are in.
    """
    first = _NEWLINE.search(data)
    nearby = first
    for match in matches:
        if nearby and nearby.start() < match.end():
            nearby = _NEWLINE.search(data, match.end())
        endings = _NEWLINE.findall(match[0])
        if not endings:
            newline = nearby or first
            endings = [newline[0] if newline else b"\n"]
        ended = (piece + endings[min(i, len(endings) - 1)] for i, piece in enumerate(pieces[:-1]))
        yield Splice(match.start(), match.end(), b"".join([*ended, pieces[-1]]))


def line_numbers(data: bytes, offsets: list[int]) -> list[int]:
    """Return the line number of each offset. The offsets must be in ascending order."""
    numbers = []
    line = 1
    previous = 0
    for offset in offsets:
        line += data.count(b"\n", previous, offset)
        numbers.append(line)
        previous = offset
    return numbers


def _hint(data: bytes, old: str) -> str:
    """Explain why `old` was not found, or quote the closest passage, so that the next try needs no read."""
    text = decode(data).replace("\r\n", "\n")
    if old in text:
        return "Bytes shown as \\xNN are not UTF-8 and can't be matched: choose text beside them."
    if ends_lines_with_cr(text) and old.replace("\n", "\r") in text:
        return "The file's lines end in CR alone: write \\r for each line break."
    if any(unicodedata.normalize(form, old) in text for form in ("NFC", "NFD")):
        return "The file has that text, but composes its accents otherwise (NFC or NFD): choose text beside them."
    lines = text.split("\n", _MOST_HINT_LINES)[:_MOST_HINT_LINES]
    wanted = old.strip("\n").split("\n")
    index, anchor = max(enumerate(wanted), key=lambda item: len(item[1].strip()))
    stripped = [line.strip()[:_HINT_WIDTH] for line in lines]
    near = difflib.get_close_matches(anchor.strip()[:_HINT_WIDTH], stripped, n=1, cutoff=_LEAST_SIMILARITY)
    if not near:
        return "Read the file and copy the text exactly, without the line numbers."
    start = max(0, stripped.index(near[0]) - index)
    shown = lines[start : start + min(len(wanted), _MOST_SHOWN_LINES)]
    numbered = (f"{number}\t{line[:_HINT_WIDTH]}" for number, line in enumerate(shown, start + 1))
    return "The closest text is:\n" + "\n".join(numbered)
