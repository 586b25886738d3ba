"""Where sessions lie on disk, and who may write to one.

DYNCTX_HOME/projects/<name>-<hash>/sessions/<id>/{journal.jsonl, lock, ctx/}
"""

import secrets
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from dynctx.config.paths import home, private_folder, project_folder
from dynctx.errors import DynctxError


@dataclass(frozen=True)
class SessionFolder:
    """The folder that holds one session's journal, lock and context files."""

    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def context(self) -> Path:
        return self.path / "ctx"

    def last_used(self) -> float:
        return self.journal.stat().st_mtime

    def try_lock(self) -> BaseFileLock | None:
        """Take the session's lock, or return None if another run has it. The kernel frees it after a crash."""
        lock = FileLock(self.path / "lock", mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def remove(self) -> bool:
        """Delete the session unless it is running, and return whether it was deleted."""
        if not (lock := self.try_lock()):
            return False
        try:
            shutil.rmtree(self.path)
        finally:
            lock.release()
        return True


def create_session(root: Path) -> SessionFolder:
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    try:
        return SessionFolder(private_folder(project_folder(root) / "sessions" / name))
    except OSError as error:
        raise DynctxError(
            f"Sessions can't be stored in {home()}: {error.strerror}. Set DYNCTX_HOME to a writable folder."
        ) from error


def gateway_session(root: Path, name: str) -> SessionFolder:
    """Return where the ledger of another agent's conversation is kept. It is no session that can be resumed."""
    return SessionFolder(private_folder(project_folder(root) / "gateway") / f"gateway-{name}")


def list_sessions(root: Path | None, *, with_gateway: bool = False) -> list[SessionFolder]:
    """Return a project's sessions, or with None every project's, most recently used first."""
    projects = (home() / "projects").glob("*") if root is None else [project_folder(root)]
    kinds = ("sessions", "gateway") if with_gateway else ("sessions",)
    journals = (path for project in projects for kind in kinds for path in project.glob(f"{kind}/*/journal.jsonl"))
    return sorted((SessionFolder(path.parent) for path in journals), key=SessionFolder.last_used, reverse=True)


def find_session(root: Path, name: str | None, *, with_gateway: bool = False) -> SessionFolder:
    """Return the session whose id starts or ends with `name`, or with None the latest."""
    sessions = list_sessions(root, with_gateway=with_gateway)
    if not sessions:
        raise DynctxError(f"There are no sessions in {root}. Start one with `dynctx run PROMPT`.")
    if name is None:
        return sessions[0]
    found = [s for s in sessions if name and (s.id.startswith(name) or s.id.endswith(name))]
    if len(found) != 1:
        problem = f"{len(found)} sessions match" if found else "No session of this project matches"
        raise DynctxError(f"{problem} {name!r}. `dynctx sessions` lists them.")
    return found[0]
