"""`terminals`: the agent's shell, its jobs and the user's own terminals are live logs in `$CTX/terminals`."""

from pathlib import Path
from typing import Any

from dynctx.events import Event, KeptOut, RunStarted
from dynctx.ledger.estimate import estimate_file_tokens
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.strategies.outputs import clip_file
from dynctx.terminals.recordings import last_command, recordings_folder, share_recordings

INSTRUCTIONS = "$CTX/terminals/ has live logs of your shell, your jobs and the user's terminals."


class _Watcher(BuiltIn):
    """Follows how far the logs have grown. The agent's own shell is left out, as the model has seen its results."""

    name = "terminals"

    def __init__(self) -> None:
        self._sizes: dict[Path, int] = {}
        self._source: Path | None = None

    def recordings(self) -> list[Path]:
        """Return the logs of the user's terminals, linked into `$CTX`."""
        self._source = self._source or recordings_folder(self.session.root)
        if self.session.settings.isolated or not self._source.exists():
            return []
        return share_recordings(self.session.root, self.session.context.folder(self.name))

    def growth(self, log: Path) -> tuple[int, int]:
        """Return a log's size at the last look, or 0 if it has been trimmed since, and its size now."""
        size = log.stat().st_size
        before = self._sizes.get(log, 0)
        self._sizes[log] = size
        return (before if before <= size else 0), size


class Terminals(_Watcher):
    """Points the model to the logs, and to the user's last command."""

    _new_run = False

    def control(self) -> Strategy:
        return NewLines()

    def get_instructions(self) -> str:
        return INSTRUCTIONS

    def observe(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._new_run = True

    async def start(self) -> None:
        self.session.project.shell.log = self.session.context.folder(self.name) / "shell.log"

    async def before_step(self) -> None:
        recordings = self.recordings()
        if self._new_run and recordings and (last := last_command(recordings[-1])):
            place = f"{self.session.files.display_path(recordings[-1])} lines {last.first_line}-{last.last_line}"
            self.session.note(self.name, f"The user's last command, at {place}: {last.footer}", topic="last command")
        self._new_run = False
        tokens = 0
        for log in recordings:
            before, size = self.growth(log)
            if size > before:
                tokens += estimate_file_tokens(log, size - before)
        for job in self.session.jobs.all:
            unshown = job.log.received - job.shown - self._sizes.get(job.log.path, 0)
            if unshown > 0:
                self._sizes[job.log.path] = job.log.received - job.shown
                tokens += estimate_file_tokens(job.log.path, unshown)
        if tokens:
            self.session.emit(KeptOut(source=self.name, tokens=tokens))


class NewLines(_Watcher):
    """Adds what the terminals have printed to each request, as the control for `Terminals`.

    The text is clipped as a long result is.
    """

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return False

    async def start(self) -> None:
        self.session.jobs.point_to_logs = False

    async def before_step(self) -> None:
        limit = self.session.limits.inline_chars
        for log in self.recordings():
            before, size = self.growth(log)
            if size > before:
                text = f"New in the user's terminal {log.stem}:\n{clip_file(log, limit // 2, before)}"
                self.session.note(self.name, text, topic=log.name)
        for job in self.session.jobs.all:
            text, skipped = job.take_unseen(limit)
            if text.strip():
                cut = f"[{skipped:,} bytes cut]\n" if skipped else ""
                self.session.note(self.name, f"New output of {job.name}:\n{cut}{text}")
