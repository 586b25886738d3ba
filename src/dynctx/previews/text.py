"""A preview of a long log: its head, its tail, and the lines between that look like errors."""

import re
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dynctx.ledger.estimate import most_tokens
from dynctx.workspace.pages import count_lines
from dynctx.workspace.ripgrep import Ripgrep

# In order of how much a line tells. Each is searched apart, so a flood of warnings can't hide one failure.
_ERRORS = (
    r"^E {2,}\S|\w(Error|Exception)(:|$)|(^|[\s:\[])((?i:error)(\[\w+\]| \w*\d+)?|(?i:fatal)|panic):|panicked at",
    r"\b(FAIL|FAILED|FAILURE|ERROR|FATAL|CRITICAL)\b|^Traceback |^\s*not ok |ERR!|Segmentation fault|[✗✘✕]",
    r"(?i)\b(errors?|failed|failures?|exception|denied|refused|not found|timed out|undefined|cannot)\b",
    r"(?i)\bwarn(ing)?\b|\wWarning:",
)
_PASSING = re.compile(
    r"\b(PASSED|XFAIL|SKIPPED)\b|\.\.\. ok$|^\s*(ok |[✓✔])|(?<![\d.])0 (errors|failed|failures)"
    r'|": (null|false|0|""|\[\]|\{\}),?$'
)
_VARYING = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")
_MOST_EXAMINED = 100_000
_LINE_CHARS = 200
_LINE_TOKENS = 70
_END_BYTES = 1 << 16
_HEAD_SHARE = 0.2
_TAIL_SHARE = 0.35


@dataclass(frozen=True)
class _Found:
    number: int
    text: str
    repeats: int = 1


def preview_lines(path: Path, budget: int) -> str:
    """Numbered lines of about `budget` tokens, with `...` where lines are left out."""
    with path.open("rb") as file:
        total_lines = count_lines(file)
        file.seek(0)
        start = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        end = file.read()
    first = [_Found(n, _cut(text)) for n, text in enumerate(_split(start)[:40], 1)]
    endings = _split(end)[::-1][:40]
    last = [_Found(total_lines - n, _cut(text, 0 if n else len(text))) for n, text in enumerate(endings)]
    if total_lines == 1:
        return f"1\t{first[0].text}\n{last[0].text}"
    head = _within(first, budget * _HEAD_SHARE)
    tail = _within(last, budget * _TAIL_SHARE)
    room = budget - _tokens(head + tail)
    errors, more = _errors(path, head[-1].number, tail[-1].number, room)
    tail = _within(last, budget - _tokens(head + errors))
    shown = {line.number: line for line in (*tail, *errors, *head, last[0])}
    rows = []
    previous = 0
    for number in sorted(shown):
        if number > previous + 1:
            rows.append("...")
        rows.append(_row(shown[number]))
        previous = number
    if more:
        rows.append(f"({more:,} more lines look like errors or warnings.)")
    return "\n".join(rows)


def error_lines(path: Path, budget: int) -> list[str]:
    """The error-like lines alone. In JSON, a key that merely has room for an error is not one."""
    lines, _ = _errors(path, 0, sys.maxsize, budget)
    return [_row(line) for line in sorted(lines, key=lambda line: line.number)]


def _errors(path: Path, after: int, before: int, room: int) -> tuple[list[_Found], int]:
    """The most telling lines between two line numbers that fit, and how many others there are."""
    ranked: list[_Found] = []
    taken: set[int] = set()
    for pattern in _ERRORS:
        kinds: dict[str, _Found] = {}
        flags = ["--text", "--line-number", "--no-mmap", "--max-columns=4000", "--max-columns-preview"]
        with closing(Ripgrep(path.parent, [path.name], flags).raw("--regexp", pattern)) as matches:
            for match in islice(matches, _MOST_EXAMINED):
                digits, _, text = match.decode(errors="replace").rstrip().partition(":")
                if after < (number := int(digits)) < before and number not in taken and not _PASSING.search(text):
                    taken.add(number)
                    kind = _VARYING.sub("", text)[:_LINE_CHARS]
                    if known := kinds.get(kind):
                        kinds[kind] = _Found(known.number, known.text, known.repeats + 1)
                    elif len(kinds) < 500:
                        kinds[kind] = _Found(number, text)
        rarest = sorted(kinds.values(), key=lambda line: line.repeats > 3)[:40]
        for line in rarest:
            telling = re.search(pattern, line.text)
            ranked.append(_Found(line.number, _cut(line.text, telling.end() if telling else 0), line.repeats))
        if _tokens(ranked) > room:
            break
    chosen = _within(ranked, room)
    return chosen, len(taken) - sum(line.repeats for line in chosen)


def _within(lines: list[_Found], budget: float) -> list[_Found]:
    """As many of the first lines as fit, and at least one."""
    for count, line in enumerate(lines):
        budget -= _tokens([line])
        if budget < 0:
            return lines[: max(1, count)]
    return lines


def _tokens(lines: Iterable[_Found]) -> int:
    return sum(most_tokens(_row(line)) + 1 for line in lines)


def _row(line: _Found) -> str:
    alike = f" (+{line.repeats - 1:,} alike)" if line.repeats > 1 else ""
    return f"{line.number}\t{line.text}{alike}"


def _split(data: bytes) -> list[str]:
    return data.decode(errors="ignore").removesuffix("\n").split("\n")


def _cut(text: str, focus: int = 0) -> str:
    """As much of a line as is allowed: its start, or if that would not reach `focus`, the part round it."""
    before, after = (re.sub(r"([ =_*#.-])\1{7,}", r"\1\1\1\1", part) for part in (text[:focus], text[focus:]))
    text = (before + after).rstrip()
    keep = _LINE_CHARS
    while True:
        start = 0 if len(before) <= keep * 3 // 4 else max(0, min(len(before) - keep // 2, len(text) - keep))
        if most_tokens(shown := text[start : start + keep]) <= _LINE_TOKENS:
            return ("…" if start else "") + shown + ("…" if start + keep < len(text) else "")
        keep = keep * 3 // 4
