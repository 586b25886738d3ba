"""This module draws a tool call: its title, its subagent's calls, and its diff or its output."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.strip import Strip

from dynctx.text import counted, one_line
from dynctx.tui.render.base import Block
from dynctx.tui.render.diffs import Line, diff_lines, diff_rows, diffstat
from dynctx.tui.render.rows import no_wrap, plain, rows, with_margin

_BRANCH = Text("  └ ", "dim")
_INDENT = "    "
_MARKS = {None: ("○", "dim"), "success": ("●", "green"), "failed": ("✗", "red")}
_OTHER_MARK = ("■", "yellow")
_FOLDED_OUTPUT = 4
_FOLDED_DIFF = 16
_FOLDED_CALLS = 3
_MOST_UNFOLDED = 1000
_TAIL_BYTES = 8000


class CallBlock(Block):
    """Shows one call, from its start to its result.

    While it is folded, a result of several lines is only counted, unless the call failed or `shows_output` is set.
    """

    foldable = True

    def __init__(
        self, name: str, subject: str = "", arguments: dict[str, Any] | None = None, *, shows_output: bool = False
    ) -> None:
        super().__init__()
        self.name = name
        self.outcome: str | None = None
        self.result = ""
        self.children: list[CallBlock] = []
        self.kept_out = 0
        self.live: Path | None = None
        """The file that its output is going to."""
        self._subject = subject
        self._arguments = arguments or {}
        self._shows_output = shows_output
        self._exit_code: int | None = None
        self._diff: list[Line] = []

    def add_diff(self, diff: str) -> None:
        """Show a unified diff in the place of the result."""
        self._diff = list(diff_lines(diff))

    def follow_output(self) -> None:
        """Show the end of what a running command has printed so far."""
        if not self.live:
            return
        with suppress(OSError):
            tail = _tail_of(self.live)
            if tail != self.result:
                self.result = tail
                self.changed()

    def finish(self, outcome: str, result: str, exit_code: int | None = None) -> None:
        """Show how the call ended. A command that exits with an error is marked as failed, though its tool worked."""
        self.outcome = "failed" if exit_code else outcome
        self.result = result
        self.live = None
        self._exit_code = exit_code
        self.changed()

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        inner_width = width - len(_INDENT)
        body = self._child_rows(inner_width, unfolded)
        if self._diff:
            body += self._diff_rows(inner_width, unfolded)
        else:
            body += self._result_rows(inner_width, unfolded)
        return [*self._title_rows(width, unfolded), *with_margin(body, _BRANCH, _INDENT)]

    def _title_rows(self, width: int, unfolded: bool) -> list[Strip]:
        """Return the tool's name and the subject. Unfolded, the other arguments follow, unless a diff shows them."""
        subject = self._subject if unfolded else one_line(self._subject, width)
        if unfolded and not self._diff:
            for key, value in self._arguments.items():
                if str(value) not in self._subject:
                    subject += f"\n{key}: {value}"
        title = Text.assemble((one_line(self.name, 60), "bold"), " ", plain(subject))
        if self._arguments.get("no_sandbox"):
            title.append("  outside the sandbox", "yellow")
        mark, colour = _MARKS.get(self.outcome, _OTHER_MARK)
        return rows(title if unfolded else no_wrap(title), width, Text(f"{mark} ", colour))

    def _child_rows(self, width: int, unfolded: bool) -> list[Strip]:
        shown = self.children if unfolded else self.children[-_FOLDED_CALLS:]
        drawn = []
        if earlier := len(self.children) - len(shown):
            drawn += rows(Text(f"… {counted(earlier, 'earlier call')}", "dim"), width)
        for child in shown:
            drawn += child._title_rows(width, unfolded=False)
        return drawn

    def _diff_rows(self, width: int, unfolded: bool) -> list[Strip]:
        most = _MOST_UNFOLDED if unfolded else _FOLDED_DIFF
        lines = [(margin, text if unfolded else text[: 2 * width], style) for margin, text, style in self._diff[:most]]
        return [*rows(diffstat(self._diff), width), *diff_rows(lines, width), *_more(len(self._diff) - most, width)]

    def _result_rows(self, width: int, unfolded: bool) -> list[Strip]:
        lines = self.result.strip("\n").split("\n") if self.result.strip() else []
        if unfolded:
            drawn = rows(plain("\n".join(lines[:_MOST_UNFOLDED]), "dim"), width)
            drawn += _more(len(lines) - _MOST_UNFOLDED, width)
        elif self.outcome is None:
            return _clipped(lines[-_FOLDED_OUTPUT - 2 :], width)
        elif self.outcome == "success" and not self._shows_output and len(lines) > 1:
            drawn = _clipped([counted(len(lines), "line")], width)
        else:
            drawn = self._excerpt_rows(lines, width)
        if self.kept_out:
            drawn += rows(Text(f"{self.kept_out:,} tokens kept out of the context", "cyan"), width)
        return drawn

    def _excerpt_rows(self, lines: list[str], width: int) -> list[Strip]:
        """Return the first line of a result and its last few."""
        if self._exit_code == 0 and lines[:1] == ["Exit code 0."]:  # This line would only repeat the green mark.
            lines = lines[1:]
        if not lines:
            return []
        head = rows(plain(lines[0][: 3 * width], "dim"), width)[:3]
        tail = lines[1:][-_FOLDED_OUTPUT:]
        return [*head, *_more(len(lines) - 1 - len(tail), width), *_clipped(tail, width)]


def _tail_of(path: Path) -> str:
    """Return the end of a file, from the start of a line where there is one."""
    start = max(0, path.stat().st_size - _TAIL_BYTES)
    with path.open("rb") as file:
        file.seek(start)
        tail = file.read(_TAIL_BYTES).decode(errors="replace")
    if start:
        return tail.partition("\n")[2] or tail
    return tail


def _clipped(lines: list[str], width: int) -> list[Strip]:
    return [row for line in lines for row in rows(no_wrap(plain(line[: 2 * width], "dim")), width)]


def _more(count: int, width: int) -> list[Strip]:
    """Return a row that says how many lines are left out, if any are."""
    return rows(Text(f"… {counted(count, 'more line')} (ctrl+o)", "dim"), width) if count > 0 else []
