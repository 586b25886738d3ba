"""Where a project's checkpoints lie on disk, and who may use them.

DYNCTX_HOME/projects/<name>-<hash>/{checkpoints/, checkpoints.lock}
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from dynctx.config.paths import home, project_folder
from dynctx.store.sessions import SessionFolder


@dataclass(frozen=True)
class CheckpointFolder:
    """The folder that holds one project's checkpoints."""

    path: Path

    @property
    def pending_undo(self) -> Path:
        """Return the path of the log that exists while an undo has begun and not ended."""
        return self.path / "undo.json"

    @property
    def screened(self) -> Path:
        """Return the path of the marker that says the store holds no concealed files.

        It is missing from a store in which an earlier release may have saved credentials.
        """
        return self.path / "info/screened"

    def lock(self) -> BaseFileLock:
        return FileLock(self.path.with_suffix(".lock"))

    def sessions(self) -> list[SessionFolder]:
        return [SessionFolder(path.parent) for path in self.path.parent.glob("sessions/*/journal.jsonl")]

    def last_used(self) -> float:
        """Return when a session of the project was last used or, with none, when the folder last changed."""
        return max((session.last_used() for session in self.sessions()), default=self.path.stat().st_mtime)

    def remove(self) -> None:
        """Delete the store, unless one of the project's sessions is running or an undo has to be settled."""
        with suppress(Timeout), self.lock().acquire(blocking=False):
            if self.pending_undo.exists() or any(map(is_running, self.sessions())):
                return
            # Renamed first, so that a kill can't leave half a store in use.
            discarded = self.path.with_suffix(".discarded")
            shutil.rmtree(discarded, ignore_errors=True)
            self.path.rename(discarded)
            shutil.rmtree(discarded, ignore_errors=True)


def checkpoint_folder(root: Path) -> CheckpointFolder:
    return CheckpointFolder(project_folder(root) / "checkpoints")


def list_checkpoint_folders() -> list[CheckpointFolder]:
    """Return every project's store, also those of projects that no longer exist."""
    return [CheckpointFolder(path) for path in (home() / "projects").glob("*/checkpoints")]


def is_running(session: SessionFolder) -> bool:
    """Return whether some run holds the session's lock."""
    if lock := session.try_lock():
        lock.release()
    return lock is None
