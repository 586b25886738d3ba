"""The window: its parts, its keys, and asking the user things."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from dynctx.text import one_line
from dynctx.tui.keys import handled_by
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.rows import plain
from dynctx.tui.session_thread import SessionThread
from dynctx.tui.widgets.pager import Block, Pager, Shown
from dynctx.tui.widgets.prompt import Prompt

if TYPE_CHECKING:
    from dynctx.tui.controller import Controller
    from dynctx.tui.widgets.dialog import Choice, Dialog

_WIDE = 140
_TYPING_PAUSE = 1.0
_DEAF_SECONDS = 0.6
_AWAY_SECONDS = 10.0
_TWICE_SECONDS = 1.5
_KEYS = {
    "escape": "escape",
    "ctrl+c": "stop",
    "ctrl+d": "leave",
    "ctrl+g": "editor",
    "ctrl+o": "fold",
    "ctrl+t": "command('context')",
    "ctrl+f": "command('files')",
    "shift+tab": "next_mode",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "ctrl+home": "jump(False)",
    "ctrl+end": "jump(True)",
}


def heading(root: Path) -> Block:
    place = f"~/{root.relative_to(Path.home())}" if root.is_relative_to(Path.home()) else str(root)
    place = place if len(place) <= 38 else f"…{place[-37:]}"
    return Shown(
        Text.assemble(("dynctx", "bold cyan"), "  ", plain(place), ("   /help lists commands and keys", "dim"))
    )


class Dynctx(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding(key, action, priority=True) for key, action in _KEYS.items()]

    def __init__(self, root: Path, options: Mapping[str, Any], first_prompt: str = "") -> None:
        """`options` are those of `Harness`."""
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.root, self.options = root, options
        self.engine = SessionThread()
        self.transcript = Pager([heading(root)], follow=True)
        self.panel = Pager([], follow=False)
        self.side = Horizontal(self.panel, id="side")
        self.activity, self.footer = Static(id="activity"), Static(id="footer")
        self.prompt = Prompt(root)
        self.controller: Controller | None = None
        self.dialog: Dialog | None = None
        self._entry = Horizontal(Static("›", id="mark"), self.prompt, id="entry")
        self._early = [Draft(first_prompt)] if first_prompt.strip() else []
        self._panel_wanted: bool | None = None
        self._one_dialog = asyncio.Lock()
        self.last_key = self._stopped_at = 0.0

    def compose(self) -> ComposeResult:
        yield Horizontal(self.transcript, self.side, id="main")
        yield from (self.activity, self._entry, self.prompt.menu, self.footer)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self.last_key = time.monotonic()
        typed_in = self.focused if isinstance(event, events.Key | events.Paste) and not event.is_forwarded else None
        await super().on_event(event)
        if typed_in:
            await handled_by(typed_in)

    def on_ready(self) -> None:
        self.footer.update(Text("Starting…", "dim"))
        self.run_worker(self._start())

    async def on_unmount(self) -> None:
        if self.controller:
            await self.controller.close()
        await self.engine.close()

    async def _start(self) -> None:
        module = await self.engine.call(lambda: import_module("dynctx.tui.controller"))
        self.controller = module.Controller(self)
        self._arrange()
        await self.controller.start(self._early)

    def say(self, *blocks: Block) -> None:
        self.transcript.blocks += blocks
        self.transcript.refresh()

    async def ask(
        self, title: str, body: list[Block], choices: "Sequence[Choice]", hint: str = "", *, unbidden: bool = False
    ) -> tuple[str | None, str]:
        """An `unbidden` question waits for a pause in the typing, or the next key would answer it."""
        from dynctx.tui.widgets.dialog import Dialog

        async with self._one_dialog:
            while unbidden and self.prompt.text and time.monotonic() < self.last_key + _TYPING_PAUSE:
                await asyncio.sleep(0.1)
            if unbidden:
                self.call_user(title)
            self.prompt.menu.offer([])
            self.dialog, self._entry.display = (
                Dialog(title, body, choices, hint or "esc cancels", _DEAF_SECONDS * unbidden),
                False,
            )
            try:
                await self.screen_stack[0].mount(self.dialog, before=self._entry)
                return await self.dialog.answer
            finally:
                self.dialog.remove()
                self.dialog, self._entry.display = None, True
                self.prompt.focus()

    def call_user(self, text: str) -> None:
        """The bell and a desktop notification, unless the user is plainly here."""
        away = not self.app_focus or time.monotonic() > self.last_key + _AWAY_SECONDS
        if away and self._driver and self.controller and self.controller.notifies:
            self._driver.write(f"\x1b]9;dynctx: {one_line(text, 100)}\x1b\\")
            self.bell()

    def toggle_panel(self) -> None:
        self._panel_wanted = not self.side.display
        self._arrange()

    def _arrange(self) -> None:
        """The context panel is beside the conversation where there is room, and otherwise in its place on request."""
        wide = self.size.width >= _WIDE
        self.side.display = bool(self.controller) and (wide if self._panel_wanted is None else self._panel_wanted)
        self.side.set_class(not wide, "alone")
        self.transcript.display = wide or not self.side.display
        if self.controller:
            self.call_after_refresh(self.controller.dashboard.draw)

    def on_resize(self) -> None:
        self.call_after_refresh(self._arrange)

    def on_prompt_sent(self, message: Prompt.Sent) -> None:
        self.transcript.jump(to_end=True)
        if not self.transcript.display and message.draft.text != "/context":
            self.toggle_panel()
        if self.controller:
            self.controller.submit(message.draft, afterwards=message.afterwards)
        else:
            self._early.append(message.draft)
            self.activity.update(Text(f"Starting. Then: {one_line(message.draft.text, 200)}", "dim"))

    def on_dialog_stray(self, message: "Dialog.Stray") -> None:
        self.prompt.take_text(message.text)

    def on_pager_pointer_clicked(self, message: Pager.PointerClicked) -> None:
        if len(self.screen_stack) == 1:
            self.action_command(f"files {message.pointer}")

    def on_text_selected(self, _: events.TextSelected) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A viewer has keys of its own."""
        return len(self.screen_stack) == 1 or action == "quit"

    def action_escape(self) -> None:
        if self.dialog:
            self.dialog.escape()
        elif self.prompt.menu.rows:
            self.prompt.menu.offer([])
        elif not self.transcript.display:
            self.toggle_panel()
        elif self.controller:
            self.controller.interrupt()
        else:
            self.prompt.give_back(self._early)
            self._early.clear()
            self.activity.update("")

    def action_stop(self) -> None:
        if self.prompt.text and not self.dialog:
            self.prompt.set_aside()
        elif self.dialog or (self.controller and self.controller.busy):
            self.action_escape()
        elif time.monotonic() < self._stopped_at + _TWICE_SECONDS:
            self.exit()
        else:
            self._stopped_at = time.monotonic()
            self.activity.update(Text("Press ctrl+c again to leave.", "dim"))

    def action_leave(self) -> None:
        if self.prompt.text:
            self.prompt.action_delete_right()
        elif not self.dialog:
            self.exit()

    def action_editor(self) -> None:
        if not self.dialog:
            self.prompt.edit_outside()

    def action_fold(self) -> None:
        self.transcript.fold_all()

    def action_command(self, text: str) -> None:
        if self.controller:
            self.controller.submit(Draft(f"/{text}"), afterwards=False)

    def action_next_mode(self) -> None:
        if self.controller and not self.dialog:
            self.controller.start_task(self.controller.commands.next_mode())

    def action_page(self, direction: int) -> None:
        self._scrolled().turn_page(direction)

    def action_jump(self, to_end: bool) -> None:
        self._scrolled().jump(to_end=to_end)

    def _scrolled(self) -> Pager:
        if self.dialog and self.dialog.body.display:
            return self.dialog.body
        return self.transcript if self.transcript.display else self.panel
