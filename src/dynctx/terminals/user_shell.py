"""`!command`: the user's own commands, run beside a session and kept as one of their terminal logs."""

import os
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.shell.bash import Shell
from dynctx.store.capped import CappedFile
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder
from dynctx.terminals.recordings import new_recording

_TIMEOUT_SECONDS = 7 * 24 * 60 * 60  # A week.


class UserShell:
    """Runs the user's own commands. No policy or sandbox applies, and it shares no state with the model's shell."""

    def __init__(self, root: Path, folder: SessionFolder, settings: Settings, secrets: Secrets) -> None:
        self._shell = Shell(root, folder.path / "own-shell", f"{folder.id}-own", os.environ, secrets.redact)
        self._root = root
        self._settings = settings
        self.output = folder.path / "own-output.txt"
        """What the latest command has printed so far."""

    async def run(self, command: str) -> tuple[int | None, Path]:
        """Run a command, and return its exit code and the log that it was added to."""
        log = self._shell.log or new_recording(self._root, self._settings.retention_days)
        self._shell.log = log
        self.output.unlink(missing_ok=True)
        started = await self._shell.start(command, CappedFile(self.output, self._settings.output_quota), None)
        await self._shell.wait(started, _TIMEOUT_SECONDS)
        return started.exit_code, log

    async def close(self) -> None:
        await self._shell.close()
        self.output.unlink(missing_ok=True)
