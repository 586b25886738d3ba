"""Commands that go on in the background, each with a log file."""

from dataclasses import dataclass
from pathlib import Path

from dynctx.shell.bash import Command, Shell
from dynctx.store.capped import CappedFile
from dynctx.store.context import ContextFolder


@dataclass
class Job:
    command: Command
    log: CappedFile
    reported: bool = False
    """Whether the model knows that it has ended."""

    @property
    def name(self) -> str:
        return self.log.path.stem

    @property
    def running(self) -> bool:
        return self.command.exit_code is None or not self.command.capture.ended.is_set()


class Jobs:
    def __init__(self, shell: Shell, context: ContextFolder, quota: int) -> None:
        self.all: list[Job] = []
        self._shell = shell
        self._context = context
        self._quota = quota

    async def start(self, text: str) -> Job:
        log = self._new_log()
        return self._add(await self._shell.start(text, log), log)

    def adopt(self, command: Command) -> Job:
        """Keep the later output of what a finished command left running."""
        log = self._new_log()
        command.capture.switch(log)
        job = self._add(command, log)
        job.reported = True  # The command's exit code says nothing of what it left running.
        return job

    def open_logs(self) -> set[Path]:
        return {job.log.path for job in self.all if job.running}

    def _add(self, command: Command, log: CappedFile) -> Job:
        command.capture.throttled = True
        self.all.append(job := Job(command, log))
        return job

    def _new_log(self) -> CappedFile:
        folder = self._context.folder("terminals")
        number = len(self.all) + 1
        while (path := folder / f"job-{number}.log").exists():
            number += 1
        return CappedFile(path, self._quota)
