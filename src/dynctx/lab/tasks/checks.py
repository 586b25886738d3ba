"""Runs a task's setup and its check, with the tests that the agent was not shown."""

import asyncio
import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from pathlib import Path

from pydantic import BaseModel

from dynctx.config.paths import project_folder
from dynctx.config.settings import Settings
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import git, lay_out
from dynctx.policy.project_settings import project_settings
from dynctx.policy.survey import guarded_sandbox
from dynctx.shell.bash import Shell
from dynctx.store.capped import CappedFile
from dynctx.store.secrets import Secrets
from dynctx.workspace.git import run_git

SETUP_FAILED = "Its setup failed."
NOT_STARTED = ("Exit code 126", "Exit code 127")
"""How the reason begins when the shell could not start a command."""

_LOG_BYTES = 1_000_000

Files = dict[str, tuple[bytes, int] | None]
"""The content and the mode of files, by their paths in a tree. None stands for a file that must not be there."""


class Verdict(BaseModel):
    """Says whether a run passed a check or a judge, and why."""

    passed: bool
    reason: str
    cost: float | None = 0.0


def hidden_tests(task: Task) -> Files:
    """Return the files that the check takes from a later commit."""
    files: Files = dict.fromkeys(task.test_files)
    if task.tests_from and files:
        entries = git(task.repo, "--literal-pathspecs", "ls-tree", "-z", task.tests_from, "--", *files)
        for entry in filter(None, entries.split("\0")):
            details, _, path = entry.partition("\t")
            mode, kind, name = details.split()
            if kind == "blob":
                files[path] = (run_git(task.repo, "cat-file", "blob", name), int(mode, 8) & 0o777 or 0o644)
    return files


def put_files(root: Path, files: Mapping[str, tuple[bytes, int] | None]) -> None:
    """Write files over whatever the agent made of them, so that it can't alter its own check."""
    for path, saved in files.items():
        file = root / path
        with suppress(OSError):  # Then the check fails, as it should.
            if file.parent.resolve() != file.parent:  # A link would lead the write out of the tree.
                continue
            file.unlink(missing_ok=True)
            if saved:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(saved[0])
                file.chmod(saved[1])


def check_untouched(task: Task, without: Collection[Path] = ()) -> Verdict:
    """Run a task's setup and check on a tree that no agent has worked on. The check is sandboxed where that can be."""
    settings = project_settings(Path.cwd(), {})[0]
    with tempfile.TemporaryDirectory(prefix="dynctx-check-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve() / (Path(task.repo).resolve().name or "project")
        log = root.with_name(f"{root.name}.log")
        lay_out(task, root, without)
        try:
            if task.setup and not (setup := asyncio.run(run_command(task.setup, task, root, log, None))).passed:
                return Verdict(passed=False, reason=f"{SETUP_FAILED} {setup.reason}")
            put_files(root, hidden_tests(task))
            with closing(guarded_sandbox(root, settings)) as sandbox:
                sandbox_settings = None if sandbox.problem else settings
            return asyncio.run(run_command(task.check or "true", task, root, log, sandbox_settings))
        finally:
            shutil.rmtree(project_folder(root), ignore_errors=True)


async def run_command(text: str, task: Task, root: Path, log: Path, sandbox_settings: Settings | None) -> Verdict:
    """Run a task's setup or check, and return whether it succeeded in time.

    A check runs what the agent wrote, so it is sandboxed if the agent was.
    """
    keys = Secrets(os.environ)
    sandbox = guarded_sandbox(root, sandbox_settings) if sandbox_settings else None
    shell = Shell(
        root, project_folder(root) / "shell", secrets.token_hex(4), keys.withheld_from(os.environ, ()), keys.redact
    )
    try:
        command = await shell.start(text, CappedFile(log, _LOG_BYTES), sandbox)
        in_time = await shell.wait(command, task.timeout)
    finally:
        await shell.close()
        if sandbox:
            sandbox.close()
    ending = f"Exit code {command.exit_code}." if in_time else f"Killed after {task.timeout:g} s."
    return Verdict(passed=in_time and not command.exit_code, reason=f"{ending} {log.read_text('utf-8')[-300:]}".strip())
