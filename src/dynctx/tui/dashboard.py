"""Everything round the conversation that changes by itself: the activity line, the footer and the context panel."""

import time
from typing import TYPE_CHECKING

from rich.text import Text
from textual.widgets import Static

from dynctx.text import dollars, one_line
from dynctx.tui.render import charts
from dynctx.tui.render.rows import rows, single
from dynctx.tui.widgets.pager import Shown

if TYPE_CHECKING:
    from dynctx.tui.controller import Controller

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODE_STYLES = {"read-only": "blue", "plan": "blue", "auto": "green", "full": "bold red"}
_MOST_WAITING_SHOWN = 4
_BAR_WIDTH = 10


class Dashboard:
    def __init__(self, controller: "Controller") -> None:
        self._controller, self._app = controller, controller.app
        self._shown: dict[Static, Text] = {}

    def draw(self) -> None:
        """After the figures have changed."""
        self.tick()
        panel, figures, colour = self._app.panel, self._controller.figures, not self._app.no_color
        if self._app.side.display and panel.size.width > 25:
            lines = Text("\n").join(charts.panel(figures, panel.size.width, panel.size.height, colour))
            panel.blocks = [Shown(lambda width: rows(single(lines), width), spaced=False)]
            panel.refresh()

    def tick(self) -> None:
        for widget, text in ((self._app.activity, self._activity()), (self._app.footer, self._footer())):
            before = self._shown.get(widget)
            if text != before:
                self._shown[widget] = text
                widget.update(text, layout=before is None or before.plain.count("\n") != text.plain.count("\n"))

    def _activity(self) -> Text:
        controller, line = self._controller, Text()
        if controller.busy and not self._app.dialog:
            seconds = time.monotonic() - controller.began
            line = Text.assemble(
                (f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} {one_line(controller.activity, 40)}", "cyan"),
                (f" · {seconds:.0f} s · esc interrupts", "dim"),
                (" · enter steers, tab queues" * bool(self._app.prompt.text), "dim"),
            )
        if self._app.transcript.display and self._app.transcript.has_more:
            line.append(f"{'  ' * bool(line)}↓ more below (PgDn)", "yellow")
        waiting = [
            Text.assemble(
                (f"  {'queued' if each.said is None else 'steering'}: ", "dim"), one_line(each.draft.text, 300)
            )
            for each in controller.waiting[-_MOST_WAITING_SHOWN:]
        ]
        return Text("\n").join([*[Text()] * bool(line or waiting), *waiting, line])

    def _footer(self) -> Text:
        controller, figures, width = self._controller, self._controller.figures, self._app.size.width - 2
        if not (talk := controller.talk):
            return Text("Starting…" if controller.opening else "No session", "dim")
        policy, indexes = talk.session.policy, talk.session.project.indexes
        mode = "plan" if talk.planning else policy.mode
        left = Text.assemble((mode, _MODE_STYLES.get(mode, "bold")))
        if mode == "auto":
            left.append(*((" (sandbox)", "dim") if policy.sandboxing else (" (no sandbox: asks)", "yellow")))
        if progress := indexes.grep.progress or indexes.ranked.progress:
            left.append(f" · indexing {progress[0] / max(1, progress[1]):.0%}", "dim")
        used, cost = figures.sizes.total(), figures.totals.cost
        right = Text(f"{charts.short(used)}/{charts.short(figures.window)} {used / max(1, figures.window):.0%}")
        right.append(f" · {dollars(cost if talk.session.state.prices.rates else None)}")
        name = "scripted demo" if controller.in_demo else talk.loop.connection.name
        if used and width - len(left) - len(right) - len(name) > _BAR_WIDTH + 6:
            right = Text.assemble(charts.gauge(figures, _BAR_WIDTH), " ", right)
        room = max(8, width - len(left) - len(right) - 5)
        left = Text.assemble(
            one_line(name if len(name) <= room else name.partition(":")[2], room), (" · ", "dim"), left
        )
        return Text.assemble(left, " " * max(2, width - left.cell_len - right.cell_len), right)
