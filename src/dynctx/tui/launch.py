"""This module puts the window and its controller together, and runs them in a terminal."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynctx.tui.ports import InputHandler, Screen
from dynctx.tui.session_thread import SessionThread

if TYPE_CHECKING:
    from dynctx.tui.app import Dynctx
    from dynctx.tui.controller import Controller

_SWITCH_SECONDS = 0.001


def launch(root: Path, options: Mapping[str, Any], prompt: str) -> tuple[int, str | None]:
    """Run the UI until the user leaves. Return the exit code, and the id of a session that can be resumed."""
    os.environ.setdefault("ESCDELAY", "25")  # Read when Textual is imported.
    gc.disable()  # Until the imports are done: see `controller._resume_garbage_collection`.
    app = build_app(root, options, prompt)
    sys.setswitchinterval(_SWITCH_SECONDS)  # A key press waits this long, many times over, for the session's thread.

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()

    asyncio.run(run())
    last_session = app.controller.last_session if app.controller else None
    return app.return_code or 0, last_session


def build_app(root: Path, options: Mapping[str, Any], prompt: str = "") -> "Dynctx":
    """Return the app, ready to run. `options` are those of `Harness`, and `prompt` is the first message."""
    from dynctx.tui.app import Dynctx

    async def make_controller(screen: Screen, thread: SessionThread) -> InputHandler:
        controller_class = await thread.call(_import_controller)
        return controller_class(screen, thread, options)

    return Dynctx(root, make_controller, prompt)


def _import_controller() -> "type[Controller]":
    """Import the controller and the whole harness behind it. That is slow, so it must not run on the UI's thread."""
    from dynctx.tui.controller import Controller

    return Controller
