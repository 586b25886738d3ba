"""Running the app in a terminal."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SWITCH_SECONDS = 0.001


def launch(root: Path, options: Mapping[str, Any], prompt: str) -> tuple[int, str | None]:
    """The exit code, and the id of the session if there is one to go back to."""
    os.environ.setdefault("ESCDELAY", "25")  # Read when Textual is imported.
    gc.disable()  # Until the imports are done: see `Controller.start`.
    from dynctx.tui.app import Dynctx

    sys.setswitchinterval(_SWITCH_SECONDS)  # A key press waits this long, many times over, for the session's thread.
    app = Dynctx(root, options, prompt)

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()

    asyncio.run(run())
    return app.return_code or 0, app.controller.last_session if app.controller else None
