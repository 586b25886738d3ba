"""A preview of a long log: its head, its tail, and a sample of each kind of error. A line may be cut, never altered."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

from dynctx.ledger.estimate import most_tokens
from dynctx.previews.errors import Errors, find_errors
from dynctx.previews.progress import is_progress
from dynctx.workspace.pages import count_lines

_LINE_CHARS = 200
_LINE_TOKENS = 70
_END_BYTES = 1 << 16
_END_LINES = 40
_HEAD_SHARE = 0.15
_TAIL_SHARE = 0.3


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    remark: str = ""

    def __str__(self) -> str:
        return f"{self.number}\t{self.text}{self.remark}"


def preview_lines(path: Path, budget: int, *, with_errors: bool = True) -> str:
    """Return numbered lines of about `budget` tokens, with `...` where lines are left out."""
    with path.open("rb") as file:
        total = count_lines(file)
        file.seek(0)
        start = _split(file.read(_END_BYTES))[:_END_LINES]
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        end = _split(file.read())[::-1][:_END_LINES]
    first = [_Line(number, _cut(text)) for number, text in enumerate(start, 1) if not is_progress(text)]
    last = [_Line(total, _cut(end[0], len(end[0])))]
    last += [_Line(total - back, _cut(text)) for back, text in enumerate(end) if back and not is_progress(text)]
    if total == 1:
        return f"1\t{_cut(start[0])}\n{last[0].text}"
    head = _within(first, budget * _HEAD_SHARE)
    tail = _within(last, budget * _TAIL_SHARE)
    errors = find_errors(path) if with_errors else Errors()
    samples = _samples(errors, budget - _tokens(head + tail), {line.number for line in head + tail})
    tail = _within(last, max(_tokens(tail), budget - _tokens(head + samples)))
    shown = {line.number: line for line in (*tail, *head, *samples)}
    rows = []
    previous = 0
    for number in sorted(shown):
        if number > previous + 1:
            rows.append("...")
        rows.append(str(shown[number]))
        previous = number
    if others := len(errors.lines) - _counted(errors, shown):
        at_least = "" if errors.is_complete else "At least "
        rows.append(f"({at_least}{others:,} more lines look like errors or warnings of other kinds.)")
    return "\n".join(rows)


def error_lines(path: Path, budget: int) -> list[str]:
    """Return the samples of errors alone."""
    return [str(line) for line in sorted(_samples(find_errors(path), budget, ()), key=lambda line: line.number)]


def _samples(errors: Errors, room: int, free: Container[int]) -> list[_Line]:
    """Choose one line of each kind, and then further ones, while they fit. Lines in `free` are shown anyway."""
    firsts = []
    further = []
    for kind in errors.kinds:
        lines = []
        for number, text in kind.samples.values():
            telling = re.search(kind.pattern, text)
            lines.append(_Line(number, _cut(text, telling.end() if telling else 0)))
        at_least = "" if errors.is_complete else "at least "
        remark = f"  [{at_least}{kind.count:,} of this kind]" if kind.count > 1 else ""
        firsts.append(_Line(lines[0].number, lines[0].text, remark))
        further += lines[1:]
    chosen: list[_Line] = []
    for line in firsts + further:
        room -= most_tokens(line.remark) if line.number in free else _tokens([line])
        if room < 0 and chosen:
            break
        chosen.append(line)
    return chosen


def _counted(errors: Errors, shown: Container[int]) -> int:
    """Return how many lines are of the kinds that have a sample among those shown."""
    return sum(kind.count for kind in errors.kinds if any(number in shown for number, _ in kind.samples.values()))


def _within(lines: list[_Line], budget: float) -> list[_Line]:
    """Return as many of the first lines as fit, and at least one."""
    for count, line in enumerate(lines):
        budget -= _tokens([line])
        if budget < 0:
            return lines[: max(1, count)]
    return lines


def _tokens(lines: Iterable[_Line]) -> int:
    return sum(most_tokens(str(line)) + 1 for line in lines)


def _split(data: bytes) -> list[str]:
    return data.decode(errors="ignore").removesuffix("\n").split("\n")


def _cut(text: str, focus: int = 0) -> str:
    """Return as much of a line as is allowed: its start, or if that would not reach `focus`, the part round it."""
    keep = _LINE_CHARS
    while True:
        start = 0 if focus <= keep * 3 // 4 else max(0, min(focus - keep // 2, len(text) - keep))
        if most_tokens(shown := text[start : start + keep]) <= _LINE_TOKENS:
            return ("…" if start else "") + shown + ("…" if start + keep < len(text) else "")
        keep = keep * 3 // 4
