"""This module is the window: it lays out the widgets, binds the keys and shows dialogs."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from dynctx.text import one_line
from dynctx.tui.keys import handled_by
from dynctx.tui.ports import ControllerFactory, InputHandler
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.base import Block, heading_block
from dynctx.tui.session_thread import SessionThread
from dynctx.tui.widgets.pager import Pager
from dynctx.tui.widgets.prompt import Prompt

if TYPE_CHECKING:
    from dynctx.tui.widgets.dialog import Choice, Dialog
    from dynctx.tui.widgets.viewer import Viewer

_WIDE = 140
_TYPING_PAUSE = 1.0
_IGNORE_KEYS_SECONDS = 0.6
_AWAY_SECONDS = 10.0
_TWICE_SECONDS = 1.5
_KEYS = {
    "escape": "escape",
    "ctrl+c": "stop",
    "ctrl+d": "leave",
    "ctrl+g": "editor",
    "ctrl+o": "fold",
    "ctrl+b": "background",
    "ctrl+t": "command('context')",
    "ctrl+f": "command('files')",
    "shift+tab": "next_mode",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "ctrl+home": "jump(False)",
    "ctrl+end": "jump(True)",
}


class Dynctx(App[None]):
    """The Textual app. It implements `ports.Screen`, and passes what the user types to its controller."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding(key, action, priority=True) for key, action in _KEYS.items()]

    def __init__(self, root: Path, make_controller: ControllerFactory, first_prompt: str = "") -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.root = root
        self.transcript = Pager([heading_block(root)], follow=True)
        self.panel = Pager([], follow=False)
        self.side = Horizontal(self.panel, id="side")
        self.activity = Static(id="activity")
        self.footer = Static(id="footer")
        self.prompt = Prompt(root)
        self.controller: InputHandler | None = None
        self.dialog: Dialog | None = None
        self.last_key = 0.0
        self._make_controller = make_controller
        self._session_thread = SessionThread()
        self._entry = Horizontal(Static("›", id="mark"), self.prompt, id="entry")
        self._early = [Draft(first_prompt)] if first_prompt.strip() else []
        """The messages that were sent before the controller was ready."""
        self._panel_wanted: bool | None = None
        self._one_dialog = asyncio.Lock()
        self._stopped_at = 0.0

    def compose(self) -> ComposeResult:
        yield Horizontal(self.transcript, self.side, id="main")
        yield from (self.activity, self._entry, self.prompt.menu, self.footer)

    async def on_event(self, event: events.Event) -> None:
        """Note the time of each key, and let the focused widget finish with one before the next is sent."""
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
        await self._session_thread.close()

    async def _start(self) -> None:
        self.controller = await self._make_controller(self, self._session_thread)
        self._arrange()
        await self.controller.start(self._early)

    def say(self, *blocks: Block) -> None:
        self.transcript.blocks += blocks
        self.transcript.refresh()

    async def ask(
        self, title: str, body: list[Block], choices: "Sequence[Choice]", hint: str = "", *, unprompted: bool = False
    ) -> tuple[str | None, str]:
        from dynctx.tui.widgets.dialog import Dialog

        async with self._one_dialog:
            while unprompted and self.prompt.text and time.monotonic() < self.last_key + _TYPING_PAUSE:
                await asyncio.sleep(0.1)
            if unprompted:
                self.alert(title)
            self.prompt.close_menu()
            pause = _IGNORE_KEYS_SECONDS if unprompted else 0
            self.dialog = Dialog(title, body, choices, hint or "esc cancels", pause)
            self._entry.display = False
            try:
                await self.screen_stack[0].mount(self.dialog, before=self._entry)
                return await self.dialog.answer
            finally:
                self.dialog.remove()
                self.dialog = None
                self._entry.display = True
                self.screen_stack[0].set_focus(self.prompt)  # At once, or it would take the next dialog's keys.

    def open_viewer(self, viewer: "Viewer") -> None:
        self.push_screen(viewer)

    def alert(self, text: str) -> None:
        away = not self.app_focus or time.monotonic() > self.last_key + _AWAY_SECONDS
        if away and self._driver and self.controller and self.controller.notifies:
            self._driver.write(f"\x1b]9;dynctx: {one_line(text, 100)}\x1b\\")
            self.bell()

    def toggle_panel(self) -> None:
        self._panel_wanted = not self.side.display
        self._arrange()

    def _arrange(self) -> None:
        """Put the context panel beside the conversation if there is room, or on request in its place."""
        wide = self.size.width >= _WIDE
        wanted = wide if self._panel_wanted is None else self._panel_wanted
        self.side.display = bool(self.controller) and wanted
        self.side.set_class(not wide, "alone")
        self.transcript.display = wide or not self.side.display
        if self.controller:
            self.call_after_refresh(self.controller.redraw)

    def on_resize(self) -> None:
        self.call_after_refresh(self._arrange)

    def on_prompt_sent(self, message: Prompt.Sent) -> None:
        """Pass a message to the controller, or keep it until there is one."""
        self.transcript.jump(to_end=True)
        if not self.transcript.display and message.draft.text != "/context":
            self.toggle_panel()
        if self.controller:
            self.controller.submit(message.draft, afterwards=message.afterwards)
        else:
            self._early.append(message.draft)
            self.activity.update(Text(f"Starting. Then: {one_line(message.draft.text, 200)}", "dim"))

    def on_dialog_stray_text(self, message: "Dialog.StrayText") -> None:
        self.prompt.insert_pasted(message.text)

    def on_pager_pointer_clicked(self, message: Pager.PointerClicked) -> None:
        if len(self.screen_stack) == 1:
            self.action_command(f"files {message.pointer}")

    def on_text_selected(self, _: events.TextSelected) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Turn our key bindings off while a viewer, which has its own, is open."""
        return len(self.screen_stack) == 1 or action == "quit"

    def action_escape(self) -> None:
        """Close the dialog, the menu or the panel, whichever is open. Otherwise interrupt."""
        if self.dialog:
            self.dialog.escape()
        elif self.prompt.menu.rows or self.prompt.is_searching:
            self.prompt.close_menu()
        elif not self.transcript.display:
            self.toggle_panel()
        elif self.controller:
            self.controller.interrupt()
        else:
            self.prompt.give_back(self._early)
            self._early.clear()
            self.activity.update("")

    def action_stop(self) -> None:
        """Clear the prompt, or else interrupt, or else leave on the second press."""
        if self.prompt.text and not self.dialog:
            self.prompt.clear_to_history()
        elif self.dialog or (self.controller and self.controller.busy):
            self.action_escape()
        elif time.monotonic() < self._stopped_at + _TWICE_SECONDS:
            self.exit()
        else:
            self._stopped_at = time.monotonic()
            self.activity.update(Text("Press ctrl+c again to leave.", "dim"))

    def action_leave(self) -> None:
        """Leave if the prompt is empty. Otherwise delete a character, as a shell does."""
        if self.prompt.text:
            self.prompt.action_delete_right()
        elif not self.dialog:
            self.exit()

    def action_editor(self) -> None:
        if not self.dialog:
            self.prompt.open_in_editor()

    def action_background(self) -> None:
        if self.controller:
            self.controller.send_to_background()

    def action_fold(self) -> None:
        self.transcript.fold_all()

    def action_command(self, text: str) -> None:
        """Run a slash command as if the user had typed it."""
        if self.controller:
            self.controller.submit(Draft(f"/{text}"), afterwards=False)

    def action_next_mode(self) -> None:
        if self.controller and not self.dialog:
            self.controller.next_mode()

    def action_page(self, direction: int) -> None:
        self._scrolled().turn_page(direction)

    def action_jump(self, to_end: bool) -> None:
        self._scrolled().jump(to_end=to_end)

    def _scrolled(self) -> Pager:
        """Return the pager that the scrolling keys move."""
        if self.dialog and self.dialog.body.display:
            return self.dialog.body
        return self.transcript if self.transcript.display else self.panel
