"""Where a project's terminal recordings lie, and how a session sees them."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dynctx.config.paths import private_folder, project_folder

_MOST_SHARED = 10
_SECONDS_PER_DAY = 86400
_FOOTER = re.compile(r"^\[exit code .*\]$", re.MULTILINE)


@dataclass(frozen=True)
class LastCommand:
    """The lines of a log that hold its latest command, and the words that say how it ended."""

    first_line: int
    last_line: int
    footer: str


def recordings_folder(root: Path) -> Path:
    return project_folder(root) / "terminals"


def new_recording(root: Path, retention_days: float) -> Path:
    """Create an empty log with a name of its own, and delete the logs that are past their age."""
    folder = private_folder(recordings_folder(root))
    logs = list(folder.glob("user-*.log"))
    number = max((int(re.findall(r"\d+", log.name)[0]) for log in logs), default=0)
    for log in logs:
        with suppress(FileNotFoundError):
            if time.time() - log.stat().st_mtime > retention_days * _SECONDS_PER_DAY:
                log.unlink()
    while True:
        number += 1
        log = folder / f"user-{number}.log"
        with suppress(FileExistsError):
            log.touch(0o600, exist_ok=False)
            return log


def share_recordings(root: Path, folder: Path) -> list[Path]:
    """Link the latest recordings into `folder`, oldest first. Hard links are live, and ripgrep sees them."""
    shared = []
    with suppress(FileNotFoundError):  # One is being set aside or deleted just now.
        logs = sorted(recordings_folder(root).glob("user-*.log"), key=lambda log: log.stat().st_mtime_ns)
        for log in logs[-_MOST_SHARED:]:
            link = folder / log.name
            if not (link.exists() and link.samefile(log)):
                link.unlink(missing_ok=True)
                os.link(log, link)
            shared.append(link)
    return shared


def last_command(log: Path) -> LastCommand | None:
    """Find the latest command in a log, whether or not it has ended. Return None if there is none."""
    text = log.read_text("utf-8", "replace")
    footers = list(_FOOTER.finditer(text))[-2:]
    end = footers[-1].end() + 1 if footers else 0
    if text.count("\n", end) > 1:  # More than a prompt.
        return LastCommand(
            text.count("\n", 0, end) + 1, text.count("\n"), "it has not ended, or its terminal was closed"
        )
    if not footers:
        return None
    start = footers[0].end() + 1 if len(footers) == 2 else 0
    outcome = footers[-1][0][1:-1]  # Without its brackets.
    return LastCommand(text.count("\n", 0, start) + 1, text.count("\n", 0, end), outcome)


def clear_recordings(root: Path) -> int:
    """Delete a project's recordings, also from the sessions that link them. Return how many there were."""
    logs = list(recordings_folder(root).glob("user-*.log"))
    for log in (*logs, *project_folder(root).glob("sessions/*/ctx/terminals/user-*.log")):
        log.unlink(missing_ok=True)
    return len(logs)
