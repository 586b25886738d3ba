"""What a conversation is shown as: messages, thinking and calls."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.strip import Strip

from dynctx.text import counted, main_arguments, one_line
from dynctx.tui.render.diffs import Line, diff_lines, diff_rows, tally
from dynctx.tui.render.markdown import Streamed
from dynctx.tui.render.rows import beside, plain, rows, single
from dynctx.tui.widgets.pager import Block, Shown

_BRANCH, _INDENT = Text("  └ ", "dim"), "    "
_MARKS = {None: ("○", "dim"), "success": ("●", "green"), "failed": ("✗", "red")}
_FOLDED_OUTPUT, _FOLDED_DIFF, _FOLDED_CALLS = 4, 16, 3
_MOST_UNFOLDED = 1000
_TAIL_BYTES = 8000
_SHOWS_OUTPUT = ("shell", "!", "mcp", "explore")


def user_block(text: str) -> Block:
    return Shown(plain(text, "bold"), Text("› ", "bold cyan"))


def notice_block(text: str, style: str = "yellow") -> Block:
    return Shown(plain(text, style), Text({"red": "✗ ", "yellow": "! "}.get(style, "  "), style))


class Answer(Block):
    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.text = text
        self._markdown: Streamed | None = None

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        if not self._markdown or self._markdown.width != width:
            self._markdown = Streamed(width)
        return self._markdown.draw(self.text)


class Aside(Block):
    """Thinking, or a summary: one line until it is unfolded."""

    foldable = True

    def __init__(self, title: str, text: str = "") -> None:
        super().__init__()
        self.title, self.text = title, text

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        if unfolded:
            lines = (row for line in self.text.strip().split("\n") for row in _aside_rows(line, width))
            return [*rows(Text(f"▾ {self.title}", "dim"), width), *lines]
        latest = self.text.rstrip()[-2000:].rpartition("\n")[2]
        return rows(single(Text.assemble(f"▸ {self.title}  ", (one_line(latest, width), "italic"), style="dim")), width)


class Call(Block):
    foldable = True

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.name, self.arguments = name, arguments
        self.outcome: str | None = None
        self.result = ""
        self.diff: list[Line] = []
        self.children: list[Call] = []
        self.kept_out = 0
        self.live: Path | None = None
        """The file that its output is going to."""

    def add_diff(self, diff: str) -> None:
        self.diff = list(diff_lines(diff))

    def follow_output(self) -> None:
        with suppress(OSError):
            if self.live:
                start = max(0, self.live.stat().st_size - _TAIL_BYTES)
                with self.live.open("rb") as file:
                    file.seek(start)
                    tail = file.read(_TAIL_BYTES).decode(errors="replace")
                if (tail := tail.partition("\n")[2] or tail if start else tail) != self.result:
                    self.result = tail
                    self.changed()

    def finish(self, outcome: str, result: str) -> None:
        failed = self.name == "shell" and result.startswith(("Exit code", "Killed")) and "code 0." not in result[:12]
        self.outcome, self.result, self.live = "failed" if failed else outcome, result, None
        self.changed()

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        body = [
            *self._children(width - 4, unfolded),
            *(self._diff(width - 4, unfolded) if self.diff else self._result(width - 4, unfolded)),
        ]
        return [*self._title(width, unfolded), *beside(body, _BRANCH, _INDENT)]

    def _title(self, width: int, unfolded: bool) -> list[Strip]:
        subject = main_arguments(self.arguments)
        if unfolded:
            rest = {k: v for k, v in self.arguments.items() if str(v) not in subject and not self.diff}
            subject += "".join(f"\n{key}: {value}" for key, value in rest.items())
        title = Text.assemble(
            (one_line(self.name, 60), "bold"), " ", plain(subject if unfolded else one_line(subject, width))
        )
        title.append("  outside the sandbox" * bool(self.arguments.get("no_sandbox")), "yellow")
        mark, colour = _MARKS.get(self.outcome, ("■", "yellow"))
        return rows(title if unfolded else single(title), width, Text(f"{mark} ", colour))

    def _children(self, width: int, unfolded: bool) -> list[Strip]:
        shown = self.children if unfolded else self.children[-_FOLDED_CALLS:]
        earlier = len(self.children) - len(shown)
        more = rows(Text(f"… {counted(earlier, 'earlier call')}", "dim"), width) if earlier else []
        return [*more, *(row for child in shown for row in child._title(width, False))]

    def _diff(self, width: int, unfolded: bool) -> list[Strip]:
        most = _MOST_UNFOLDED if unfolded else _FOLDED_DIFF
        lines = [(margin, text if unfolded else text[: 2 * width], style) for margin, text, style in self.diff[:most]]
        return [*rows(tally(self.diff), width), *diff_rows(lines, width), *_more(len(self.diff) - most, width)]

    def _result(self, width: int, unfolded: bool) -> list[Strip]:
        lines, fine = self.result.strip("\n").split("\n") if self.result.strip() else [], self.outcome == "success"
        kept = rows(Text(f"{self.kept_out:,} tokens kept out of the context", "cyan"), width) if self.kept_out else []
        if unfolded:
            return [
                *rows(plain("\n".join(lines[:_MOST_UNFOLDED]), "dim"), width),
                *_more(len(lines) - _MOST_UNFOLDED, width),
                *kept,
            ]
        if self.outcome is None:
            return _cut(lines[-_FOLDED_OUTPUT - 2 :], width)
        if fine and self.name not in _SHOWS_OUTPUT and len(lines) > 1:
            return [*_cut([counted(len(lines), "line")], width), *kept]
        if self.name == "shell" and lines[:1] == ["Exit code 0."]:
            del lines[0]
        head = rows(plain(lines[0][: 3 * width], "dim"), width)[:3] if lines else []
        tail = lines[1:][-_FOLDED_OUTPUT:]
        return [*head, *_more(len(lines) - 1 - len(tail), width), *_cut(tail, width), *kept]


def _cut(lines: list[str], width: int) -> list[Strip]:
    return [row for line in lines for row in rows(single(plain(line[: 2 * width], "dim")), width)]


def _more(count: int, width: int) -> list[Strip]:
    return rows(Text(f"… {counted(count, 'more line')} (ctrl+o)", "dim"), width) if count > 0 else []


@lru_cache(2000)
def _aside_rows(line: str, width: int) -> list[Strip]:
    return rows(plain(line, "dim italic"), width, "  ")
