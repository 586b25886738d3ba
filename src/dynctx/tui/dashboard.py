"""This module draws what changes by itself around the conversation: the activity line, the footer and the panel."""

import time

from rich.text import Text
from textual.widgets import Static

from dynctx.harness.interactive import Interactive
from dynctx.session.checklist import checklist_items
from dynctx.text import dollars, one_line
from dynctx.tui.ports import Screen, SessionHandle
from dynctx.tui.render import charts
from dynctx.tui.render.base import RichBlock
from dynctx.tui.render.rows import no_wrap, rows

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODE_STYLES = {"read-only": "blue", "plan": "blue", "auto": "green", "full": "bold red"}
_MOST_WAITING_SHOWN = 4
_MOST_STEPS_SHOWN = 5
_SLOW_SECONDS = 3
_BAR_WIDTH = 10


class Dashboard:
    """Draws the session's state into the window's status widgets."""

    def __init__(self, screen: Screen, session: SessionHandle) -> None:
        self._screen = screen
        self._session = session
        self._shown: dict[Static, Text] = {}

    def draw(self) -> None:
        """Draw everything, the context panel included. Call it when the statistics have changed."""
        self.tick()
        panel = self._screen.panel
        if self._screen.side.display and panel.size.width > 25:
            colour = not self._screen.no_color
            lines = Text("\n").join(charts.panel(self._session.stats, panel.size.width, panel.size.height, colour))
            panel.blocks = [RichBlock(lambda width: rows(no_wrap(lines), width), spaced=False)]
            panel.refresh()

    def tick(self) -> None:
        """Draw the activity line and the footer. It is cheap enough to call many times a second."""
        self._update(self._screen.activity, self._activity())
        self._update(self._screen.footer, self._footer())

    def _update(self, widget: Static, text: Text) -> None:
        """Give a widget new text. The window is laid out again only if the number of lines has changed."""
        before = self._shown.get(widget)
        if text != before:
            self._shown[widget] = text
            widget.update(text, layout=before is None or before.plain.count("\n") != text.plain.count("\n"))

    def _activity(self) -> Text:
        """Return the model's checklist, the waiting messages, and under them the status line."""
        status = self._status_line()
        lines = [] if self._screen.dialog else _checklist_lines(self._session.checklist)
        lines += [
            Text.assemble(("  steering: " if steers else "  queued: ", "dim"), one_line(text, 300))
            for text, steers in self._session.waiting_messages()[-_MOST_WAITING_SHOWN:]
        ]
        if status or lines:
            lines.insert(0, Text())
        return Text("\n").join([*lines, status])

    def _status_line(self) -> Text:
        session = self._session
        screen = self._screen
        line = Text()
        if session.busy and not screen.dialog:
            seconds = time.monotonic() - session.busy_since
            line.append(f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} {one_line(session.activity, 40)}", "cyan")
            line.append(f" · {seconds:.0f} s · esc interrupts", "dim")
            if seconds > _SLOW_SECONDS and session.activity == "Running shell":
                line.append(" · ctrl+b sends it to the background", "dim")
            if screen.prompt.text:
                line.append(" · enter steers, tab queues", "dim")
        if screen.transcript.display and screen.transcript.has_more:
            gap = "  " if line else ""
            line.append(f"{gap}↓ more below (PgDn)", "yellow")
        return line

    def _footer(self) -> Text:
        """Return the model and the mode on the left, and the context's size and the cost on the right."""
        harness = self._session.harness
        if not harness:
            return Text("Starting…" if self._session.opening else "No session", "dim")
        stats = self._session.stats
        width = self._screen.size.width - 2
        mode = _mode_label(harness)
        used = stats.sizes.total()
        right = Text(f"{charts.short(used)}/{charts.short(stats.window)} {used / max(1, stats.window):.0%}")
        right.append(f" · {dollars(stats.totals.cost if harness.session.state.prices.rates else None)}")
        model = "scripted demo" if self._session.in_demo else harness.loop.connection.name
        if used and width - len(mode) - len(right) - len(model) > _BAR_WIDTH + 6:
            right = Text.assemble(charts.gauge(stats, _BAR_WIDTH), " ", right)
        room = max(8, width - len(mode) - len(right) - 5)
        if len(model) > room:
            model = model.partition(":")[2]
        left = Text.assemble(one_line(model, room), (" · ", "dim"), mode)
        return Text.assemble(left, " " * max(2, width - left.cell_len - right.cell_len), right)


def _checklist_lines(text: str) -> list[Text]:
    """Return the steps around the first that is still to do. A finished list takes one line."""
    items = checklist_items(text)
    done = sum(is_done for _, is_done in items)
    if not items:
        return []
    heading = Text(f"Checklist: {done} of {len(items)} done", "dim")
    if done == len(items):
        return [heading]
    current = next(index for index, (_, is_done) in enumerate(items) if not is_done)
    first = max(0, min(current - 1, len(items) - _MOST_STEPS_SHOWN))
    lines = [heading]
    for index, (words, is_done) in enumerate(items[first : first + _MOST_STEPS_SHOWN], first):
        style = "dim" if is_done else "bold" if index == current else ""
        lines.append(Text(f"  [{'x' if is_done else ' '}] {one_line(words, 300)}", style))
    return lines


def _mode_label(harness: Interactive) -> Text:
    """Return the permission mode, with the state of the sandbox and of any indexing."""
    policy = harness.session.policy
    indexes = harness.session.project.indexes
    mode = "plan" if harness.planning else policy.mode
    label = Text.assemble((mode, _MODE_STYLES.get(mode, "bold")))
    if mode == "auto" and policy.sandboxing:
        label.append(" (sandbox)", "dim")
    elif mode == "auto":
        label.append(" (no sandbox: asks)", "yellow")
    if harness.warm and harness.warm.is_active:
        label.append(f" · cache kept warm ({harness.warm.refreshes})", "dim")
    if progress := indexes.grep.progress or indexes.ranked.progress:
        done, total = progress
        label.append(f" · indexing {done / max(1, total):.0%}", "dim")
    return label
