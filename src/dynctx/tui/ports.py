"""The protocols through which the window, the controller and the commands use each other.

The window imports this module before its first paint, so it imports nothing at run time but the standard library.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from textual.containers import Horizontal
    from textual.geometry import Size
    from textual.widgets import Static

    from dynctx.agent.user_input import UserInput
    from dynctx.harness.interactive import Interactive
    from dynctx.tui.prompt_history import Draft
    from dynctx.tui.render.base import Block
    from dynctx.tui.session_thread import SessionThread
    from dynctx.tui.stats import SessionStats
    from dynctx.tui.widgets.dialog import Choice, Dialog
    from dynctx.tui.widgets.pager import Pager
    from dynctx.tui.widgets.prompt import Prompt
    from dynctx.tui.widgets.viewer import Viewer


class Screen(Protocol):
    """The window, as the rest of the UI uses it. `app.Dynctx` implements this."""

    root: Path
    """The project's folder."""
    transcript: Pager
    prompt: Prompt
    dialog: Dialog | None
    """The question that is open, if any."""
    side: Horizontal
    """The container of the context panel, which is displayed or not."""
    panel: Pager
    activity: Static
    footer: Static
    no_color: bool
    last_key: float
    """When a key was last pressed, by `time.monotonic`."""

    @property
    def size(self) -> Size:
        """The size of the terminal."""

    def say(self, *blocks: Block) -> None:
        """Add blocks to the end of the conversation."""

    async def ask(
        self, title: str, body: list[Block], choices: Sequence[Choice], hint: str = "", *, unprompted: bool = False
    ) -> tuple[str | None, str]:
        """Ask a question. Return the chosen key, or None for Escape, and any text that the choice asked for.

        An `unprompted` question waits for a pause in the typing, or the next key would answer it.
        """

    def open_viewer(self, viewer: Viewer) -> None:
        """Cover the window with `viewer` until the user closes it."""

    def toggle_panel(self) -> None:
        """Show or hide the context panel."""

    def alert(self, text: str) -> None:
        """Ring the bell and send a desktop notification, if the user seems to be away."""

    def set_interval(self, interval: float, callback: Callable[[], None]) -> object:
        """Call `callback` every `interval` seconds."""

    def copy_to_clipboard(self, text: str) -> None:
        """Ask the terminal to put a text on the clipboard."""

    def exit(self) -> None:
        """Close the window and end the program."""


class SessionHandle(Protocol):
    """The current session, as the commands and the dashboard use it. `controller.Controller` implements this."""

    harness: Interactive | None
    """The open session's harness, or None if there is no session."""
    thread: SessionThread
    """The thread on which the session runs. Anything slow that touches the session goes there."""
    options: dict[str, Any]
    """The `Harness` options with which the next session is opened."""
    stats: SessionStats
    opening: bool
    in_demo: bool
    busy_since: float
    """When the current work began, by `time.monotonic`."""

    @property
    def live(self) -> Interactive:
        """The open session's harness. If there is none, this raises an error that tells the user what to do."""

    @property
    def busy(self) -> bool:
        """Whether a turn, a queued command or the opening of a session is under way."""

    @property
    def activity(self) -> str:
        """A few words for what is under way."""

    @property
    def checklist(self) -> str:
        """The text of the model's checklist."""

    def waiting_messages(self) -> list[tuple[str, bool]]:
        """Return the text of each message that is not yet sent, and whether it steers the current turn."""

    def flags(self) -> dict[str, Any]:
        """Return the options that are settings, which leaves out the model and the session to resume."""

    async def open(self, root: Path, options: dict[str, Any], stack: AsyncExitStack | None = None) -> None:
        """Open a session, and only then close the current one. `stack` is closed with the new session."""

    async def leave(self) -> None:
        """Close the session without opening another."""

    async def compose(self, draft: Draft) -> UserInput:
        """Turn what the user typed into a message, with its files and pastes."""

    async def turn(self, message: UserInput | None, focus: str = "") -> None:
        """Run a turn, and those that follow while a plan is being settled. None asks for a summary instead."""

    def show_events(self) -> None:
        """Draw the events that have arrived, without waiting for the next frame."""


class InputHandler(Protocol):
    """What the window passes the user's input to. `controller.Controller` implements this."""

    notifies: bool
    """Whether the settings allow the bell and desktop notifications."""
    last_session: str | None
    """The id of the latest session that can be resumed."""

    @property
    def busy(self) -> bool:
        """Whether there is work that Escape would interrupt."""

    async def start(self, early: list[Draft]) -> None:
        """Open the first session, and then take up the messages that were sent before it was ready."""

    def submit(self, draft: Draft, *, afterwards: bool) -> None:
        """Take a message or a command. During a turn a message steers it, unless it is for `afterwards`."""

    def interrupt(self) -> None:
        """Stop the current work, and put the waiting messages back in the prompt."""

    def send_to_background(self) -> None:
        """Turn the command that the agent is waiting for into a job."""

    def next_mode(self) -> None:
        """Switch to the next permission mode."""

    def redraw(self) -> None:
        """Draw the activity line, the footer and the context panel again."""

    async def close(self) -> None:
        """Cancel all work and close the session."""


ControllerFactory = Callable[[Screen, "SessionThread"], Awaitable[InputHandler]]
"""Makes the window's controller. The window calls it after its first paint."""
