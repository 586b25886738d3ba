"""A shell that keeps its folder, variables and functions from one command to the next.

Each command is a fresh bash that loads the state which the last one saved. So `exit`, `set -e` and a
timeout can't take the shell down, and each command has its own pipe and its own processes.

Sandboxed commands save their state apart. Otherwise one could define a function for an approved command to run.
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from dynctx.config.paths import private_folder
from dynctx.errors import DynctxError
from dynctx.sandbox.box import Sandbox
from dynctx.shell import processes
from dynctx.shell.capture import Capture
from dynctx.shell.logs import closing_line, next_section, opening_lines
from dynctx.store.capped import CappedFile

_DRIVER = (
    '. "$@"; set --; eval "$__dynctx_command"; '
    '{ __dynctx_status=$?; __dynctx_save; } 2>/dev/null; builtin exit "$__dynctx_status"'
)
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
_NO_HANGUP = "trap '' HUP; "  # Or what a job leaves running would die with its shell.
_TERMINAL_SIZE = (50, 200)  # Rows and columns.
_LATE_OUTPUT_SECONDS = 0.1


@dataclass
class Command:
    """A command that was started, and may have ended."""

    number: int
    text: str
    process: asyncio.subprocess.Process
    capture: Capture
    began: float
    sandbox: Sandbox | None
    detached: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the user sends it to the background."""

    @property
    def exit_code(self) -> int | None:
        """Return the exit code as a shell reports it, which for a fatal signal is 128 plus its number."""
        code = self.process.returncode
        return code if code is None or code >= 0 else 128 - code


class Shell:
    """Runs commands in bash, and carries the folder, variables and functions from each to the next.

    `name` identifies this shell's processes, also those left by an earlier run that was killed.
    """

    def __init__(
        self, root: Path, scratch: Path, name: str, environment: Mapping[str, str], redact: Callable[[str], str]
    ) -> None:
        self.folder = root
        self._root = root
        self.scratch = scratch
        """A folder for the shell's own files, which sandboxed commands can read."""
        self._marker = f"DYNCTX_SHELL_{name.replace('-', '_')}"
        self._inherited = environment
        self._environment = {**environment, **_UNATTENDED}
        self.redact = redact
        self.log: Path | None = None
        """Where foreground commands are logged, if anywhere."""
        self.replaces_another = False
        """Whether the session had a shell before it was resumed, and the model has not been told of this one."""
        self.readable: list[Path] = []
        """Folders of ours that a sandboxed command may read."""
        self._bash = shutil.which("bash")
        self._count = 0
        self._commands: list[Command] = []
        self._foreground: Command | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        processes.clean_up(scratch, self._marker)

    def put_on_path(self, folder: Path) -> None:
        """Put a folder first on PATH, and let the sandbox read it. Call this before the first command."""
        self.readable.append(folder)
        self._environment["PATH"] = f"{folder}{os.pathsep}{self._environment.get('PATH', os.defpath)}"

    def start_with(self, script: Path) -> None:
        """Have the first command run a script in `scratch`, whose variables it then passes on to the rest."""
        self._environment["BASH_ENV"] = str(script)

    def supervise(self) -> dict[str, str]:
        """Return the environment to give another process, so that it too ends with the session."""
        self._watchdog = self._watchdog or self._start_watchdog()
        return {**self._inherited, self._marker: "helper"}

    async def start(self, text: str, file: CappedFile, sandbox: Sandbox | None, *, terminal: bool = False) -> Command:
        """Start a command, with its output going to `file`, which is closed when the output ends.

        On a `terminal` it can be typed to, and programs print as they go.
        """
        ours, theirs = os.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
        capture = Capture(ours, file, self.redact)
        try:
            return await self._spawn(text, capture, theirs, sandbox, terminal=terminal)
        finally:
            os.close(theirs)

    async def wait(self, command: Command, timeout: float) -> bool:
        """Wait for a foreground command and take over its state. Return False if it had to be killed.

        If it leaves something running that holds the pipe, its capture is still open afterwards. So it is if
        the command has been detached, and is still running.
        """
        in_time = True
        with self._logging(command):
            try:
                self._foreground = command
                await asyncio.wait_for(_ended_or_detached(command), timeout)
            except TimeoutError:
                in_time = False
                await self.stop(command)
            except asyncio.CancelledError:
                self._kill(command)  # Not in a thread: a cancelled task may not get to wait for one.
                command.capture.drain()
                command.capture.close()
                raise
            finally:
                self._foreground = None
                if command.exit_code is not None or not command.detached.is_set():
                    self._take_state(command)
            command.capture.drain()
            with suppress(TimeoutError):
                await asyncio.wait_for(command.capture.ended.wait(), _LATE_OUTPUT_SECONDS)
            command.capture.flush()
        return in_time

    def detach(self) -> bool:
        """Stop waiting for the foreground command, and leave it running. Return whether there was one."""
        if self._foreground:
            self._foreground.detached.set()
        return self._foreground is not None

    async def run_program(self, words: list[str], text: str, sandbox: Sandbox | None, timeout: float) -> str | None:
        """Run a program of the project's on `text`, apart from the shell's state. Return None if it did not finish."""
        wrapper = sandbox.wrapper([], self._state_folder(sandbox), terminal=False) if sandbox else ()
        try:
            process = await asyncio.create_subprocess_exec(
                *wrapper,
                *words,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=self._root,
                env=self.supervise() | _UNATTENDED,
                start_new_session=True,
            )
        except OSError:
            return None
        try:
            output, _ = await asyncio.wait_for(process.communicate(text.encode(errors="replace")), timeout)
            return output.decode(errors="replace")
        except TimeoutError:
            return None
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

    async def stop(self, command: Command) -> None:
        """End a command and everything that it started."""
        await asyncio.to_thread(self._kill, command)
        await command.process.wait()
        command.capture.drain()
        command.capture.close()

    async def close(self) -> None:
        """End every process that the shell started, and delete its saved state."""
        processes.clean_up(self.scratch, self._marker)
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
        for command in self._commands:
            command.capture.drain()
            command.capture.close()
            await command.process.wait()

    async def _spawn(
        self, text: str, capture: Capture, output: int, sandbox: Sandbox | None, *, terminal: bool
    ) -> Command:
        """Start a bash that loads the saved state, runs `text` and writes to the descriptor `output`."""
        if "\0" in text:
            raise DynctxError("A command can't contain a NUL character.")
        if not (bash := self._bash):
            raise DynctxError("bash is not installed, or not on PATH.")
        self._watchdog = self._watchdog or self._start_watchdog()
        self._count += 1
        number = str(self._count)
        script = self.scratch / f"{number}.command"
        script.write_text(text, "utf-8")
        if not self.folder.is_dir():
            self.folder = self._root
        saved = self._state_folder(sandbox)
        state = next((file for file in (saved / "state", self.scratch / "state") if file.is_file()), None)
        environment = self._environment
        if state:  # It has every variable that bash can name, less those unset.
            environment = {name: value for name, value in environment.items() if not name.isidentifier()}
        wrapper = sandbox.wrapper([*self.readable, self.scratch], saved, terminal=terminal) if sandbox else ()
        driver = _NO_HANGUP + _DRIVER if terminal else _DRIVER
        process = await asyncio.create_subprocess_exec(
            *wrapper,
            *(bash, "--norc", "-c", driver, "bash", Path(__file__).with_name("prelude.bash")),
            *(script, state or "", saved / number, self.folder),
            stdin=output if terminal else subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=self.folder,
            env={**environment, "PWD": str(self.folder), self._marker: number},
            start_new_session=True,
        )
        command = Command(self._count, text, process, capture, time.time(), sandbox)
        self._commands = [*filter(_may_be_running, self._commands), command]
        sessions = {running.process.pid: running.began for running in self._commands}
        (self.scratch / processes.SESSIONS_FILE).write_text(json.dumps(sessions))
        return command

    @contextmanager
    def _logging(self, command: Command) -> Iterator[None]:
        """Copy the command and its output to the log, if there is one, while the block runs."""
        if not self.log:
            yield
            return
        section = next_section(self.log, command.capture.file.quota)
        section.write(self.redact(opening_lines(command.text, self.folder)).encode(errors="replace"))
        section.write(command.capture.file.path.read_bytes())  # What it printed while it was being started.
        command.capture.listener = section.write
        try:
            yield
        finally:
            command.capture.listener = None
            section.write(closing_line(command.exit_code, section))
            section.close()

    def _start_watchdog(self) -> subprocess.Popen[bytes]:
        """Start a process that sleeps until ours dies, however it dies, and then cleans up."""
        cleaner = [sys.executable, "-P", processes.__file__, str(private_folder(self.scratch)), self._marker]
        return subprocess.Popen(
            ["/bin/sh", "-c", 'read _; exec "$@"', "dynctx-watchdog", *cleaner],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=self._environment,
            start_new_session=True,
        )

    def _kill(self, command: Command) -> None:
        processes.end_processes({command.process.pid: command.began}, self._marker, str(command.number))

    def _state_folder(self, sandbox: Sandbox | None) -> Path:
        return private_folder(self.scratch / "sandbox") if sandbox else self.scratch

    def _take_state(self, command: Command) -> None:
        """Make the state that a command saved the shell's own, if it is whole, and delete the command's files."""
        base = self._state_folder(command.sandbox) / str(command.number)
        with suppress(OSError):
            ending = base.with_suffix(".folder")
            folder = ending.read_bytes() if ending.is_file() and not ending.is_symlink() else b""
            if folder.endswith(b"\0"):  # Written last, so the state is whole.
                base.with_suffix(".state").replace(base.with_name("state"))
                self.folder = Path(os.fsdecode(folder.partition(b"\0")[0]))
        for file in (self.scratch / f"{command.number}.command", *map(base.with_suffix, (".folder", ".state"))):
            with suppress(OSError):
                file.unlink()


async def _ended_or_detached(command: Command) -> None:
    waits = [asyncio.create_task(command.process.wait()), asyncio.create_task(command.detached.wait())]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in waits:
            task.cancel()


def _may_be_running(command: Command) -> bool:
    """Return whether the command, or something that it started, may still be running."""
    if command.process.returncode is None or not command.capture.ended.is_set():
        return True
    try:
        os.killpg(command.process.pid, 0)
    except OSError:
        return False
    return True
