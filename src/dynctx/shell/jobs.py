"""Commands that go on in the background, each with a log file."""

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.sandbox.box import Sandbox
from dynctx.shell.bash import Command, Shell
from dynctx.shell.logs import closing_line, opening_lines
from dynctx.store.capped import CappedFile
from dynctx.store.context import ContextFolder

_MOST_UNSEEN = 1 << 18
_LONGEST_INPUT = 4000  # A terminal drops what is past 4,096 bytes in a line.
_POLL_SECONDS = 0.02
_QUIET_SECONDS = 0.3
_SETTLE_SECONDS = 2.0


class Job:
    """A background command, with the output that the model has not yet seen.

    Its output begins at byte `start` of the log. An `adopted` job is what a finished command left running, so its exit
    code is unknown.
    """

    def __init__(self, command: Command, log: CappedFile, start: int, *, adopted: bool) -> None:
        self.command = command
        self.log = log
        self.name = log.path.stem
        self.adopted = adopted
        self.reported = adopted
        """Whether the model knows that it has ended."""
        self.shown = start
        """Bytes of its log that the model has had without reading it."""
        self._unseen = bytearray()
        self._unseen_size = 0
        self._taken = ""
        self._awaited: re.Pattern[str] | None = None
        self._last_output = time.monotonic()
        command.capture.throttled = True
        command.capture.listener = self._on_output
        self._on_output(log.path.read_bytes()[self.shown :])  # What it printed while it was being started.
        self.ending = asyncio.create_task(self._end())

    @property
    def running(self) -> bool:
        return not self.ending.done()

    def take_unseen(self, most: int) -> tuple[str, int]:
        """Return up to the last `most` bytes printed since the last call, and how many were skipped before them."""
        self.command.capture.drain()
        self.command.capture.flush()
        tail = bytes(self._unseen[-most:])
        size = self._unseen_size
        if len(tail) < size:  # Start at a whole line.
            tail = tail[tail.find(b"\n", 0, -1) + 1 :]
        self._unseen = bytearray()
        self._unseen_size = 0
        self.shown += len(tail)
        text = tail.decode(errors="ignore")
        self._taken = "" if self._awaited else text
        self._awaited = None
        return text, size - len(tail)

    def send(self, text: str) -> None:
        """Type `text`, and Enter unless it ends with a control key."""
        if self.adopted or self.command.detached.is_set() or not self.running:
            raise DynctxError(f"{self.name} takes no input: only a running job that was started with background does.")
        if len(text.encode()) > _LONGEST_INPUT:
            raise DynctxError(f"A terminal takes {_LONGEST_INPUT:,} bytes at a time. Put longer input in a file.")
        self._last_output = time.monotonic()
        ends_with_control_key = bool(text) and text[-1] < " "
        if not ends_with_control_key:
            text += "\n"
        self.command.capture.type(text.replace("\n", "\r").encode())

    async def wait_for(self, pattern: re.Pattern[str], timeout: float, echo: str = "") -> bool:
        """Wait until the unseen output matches, the job ends or time is up. Return whether it matched.

        `echo` is our own input. The terminal's echo of it does not count as output.
        """
        self._awaited = pattern
        deadline = time.monotonic() + timeout
        searched = -1
        while True:
            over = not self.running or time.monotonic() >= deadline
            if searched != self._unseen_size:
                searched = self._unseen_size
                text = self._unseen.decode(errors="ignore")
                for line in filter(None, echo.splitlines()):
                    text = re.sub(rf"(?m)(?:^|(?<=\s)){re.escape(line)}$", "", text, count=1)
                if pattern.search(text):
                    return True
            if over:
                return False
            await asyncio.sleep(_POLL_SECONDS)

    def has_just_printed(self, pattern: re.Pattern[str]) -> bool:
        """Return whether nothing is new, and the output last taken matches without having been waited for."""
        taken = self._taken
        self._taken = ""
        return not self._unseen_size and bool(pattern.search(taken))

    async def settle(self) -> None:
        """Wait until the job has been quiet for a moment, so that its first answer is in."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while self.running and time.monotonic() < min(deadline, self._last_output + _QUIET_SECONDS):
            await asyncio.sleep(_POLL_SECONDS)

    def _on_output(self, data: bytes) -> None:
        self._unseen += data
        self._unseen_size += len(data)
        del self._unseen[:-_MOST_UNSEEN]
        self._last_output = time.monotonic()

    async def _end(self) -> None:
        """Wait for the job and its output to end, and write the log's closing line."""
        await self.command.process.wait()
        await self.command.capture.ended.wait()
        with suppress(OSError), self.log.path.open("ab") as log:
            log.write(closing_line(None if self.adopted else self.command.exit_code, self.log))


class Jobs:
    """The background jobs of one shell."""

    def __init__(self, shell: Shell, context: ContextFolder, quota: int) -> None:
        self.all: list[Job] = []
        self.point_to_logs = True
        """Whether the model is told where the logs are."""
        self._shell = shell
        self._context = context
        self._quota = quota

    def named(self, name: str) -> Job:
        """Return the job with the number in `name`, which may be `3`, `job-3` or the path of its log."""
        if numbers := re.findall(r"\d+", Path(name).stem):
            for job in self.all:
                if job.name == f"job-{numbers[-1]}":
                    return job
        running = ", ".join(job.name for job in self.all if job.running) or "none"
        raise DynctxError(f"There is no job {name[:50]!r}. Running: {running}.")

    async def start(self, text: str, sandbox: Sandbox | None) -> Job:
        """Start a job on a terminal of its own."""
        log = self._new_log(text)
        start = log.received
        command = await self._shell.start(text, log, sandbox, terminal=True)
        job = Job(command, log, start, adopted=False)
        self.all.append(job)
        return job

    def adopt(self, command: Command) -> Job:
        """Keep the later output of a command that the user has detached, or of what a finished one left running."""
        log = self._new_log(command.text)
        command.capture.switch(log)
        job = Job(command, log, log.received, adopted=command.exit_code is not None)
        self.all.append(job)
        return job

    async def stop(self, job: Job) -> None:
        await self._shell.stop(job.command)
        await job.ending

    async def close(self) -> None:
        await self._shell.close()
        await asyncio.gather(*(job.ending for job in self.all))

    def open_logs(self) -> set[Path]:
        """Return the logs that are still being written."""
        return {job.log.path for job in self.all if job.running}

    def _new_log(self, text: str) -> CappedFile:
        folder = self._context.folder("terminals")
        number = len(self.all) + 1
        while (path := folder / f"job-{number}.log").exists():
            number += 1
        log = CappedFile(path, self._quota)
        log.write(self._shell.redact(opening_lines(text, self._shell.folder)).encode(errors="replace"))
        return log
