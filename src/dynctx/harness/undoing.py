"""Undo and the upkeep of checkpoints where no session is open. Nothing here needs a model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dynctx.checkpoints.pruning import prune, screen
from dynctx.checkpoints.reversal import Reversal
from dynctx.checkpoints.snapshots import Snapshots
from dynctx.checkpoints.undoing import Undoer, settle
from dynctx.context.undo import Turn, Turns
from dynctx.errors import DynctxError
from dynctx.events import SessionStarted
from dynctx.policy.policy import Policy
from dynctx.policy.project_settings import project_settings
from dynctx.store.checkpoints import CheckpointFolder, checkpoint_folder, list_checkpoint_folders
from dynctx.store.context import ContextFolder
from dynctx.store.journal import Journal, read_journal
from dynctx.store.sessions import SessionFolder, list_sessions

_CLOCK_SLACK_SECONDS = 2


@dataclass(frozen=True)
class Undo:
    """An undo or a redo that is ready to be confirmed, with what it would do to the files."""

    turn: Turn
    files: Reversal
    redo: bool


class StoredTurn:
    """A turn in the journal of a session that is not running. `latest_turn` gives one."""

    def __init__(self, root: Path, session: SessionFolder, *, redo: bool) -> None:
        self.session = session
        self._turns = _turns_of(session)
        if not (turn := self._turns.latest(redo=redo)):
            raise DynctxError(f"There is nothing to {'redo' if redo else 'undo'}.")
        self._snapshots = _snapshots(root, session)
        self._undoer = Undoer(self._snapshots, session.id)
        self.undo = Undo(turn, self._preview(turn), redo)

    def take_back(self) -> None:
        """Do what `undo` shows, or raise with nothing changed."""
        turn = self.undo.turn
        files = self.undo.files
        if not (turn.may_have_changed_files and files.saved):
            self._record()
            return
        with self._snapshots.git.locked():
            settle(self._snapshots)
            self._undoer.reverse(turn.checkpoint, turn.ended, files, self._turns.last_checkpoint + 1, self._record)

    def _preview(self, turn: Turn) -> Reversal:
        """Return what taking back the turn would do to the files."""
        if not turn.may_have_changed_files:
            return Reversal()
        if not self._snapshots.git.store.exists():
            return Reversal(saved=False)
        with self._snapshots.git.locked():
            screen(self._snapshots)
            return self._undoer.preview(turn.checkpoint, turn.ended)

    def _record(self) -> None:
        """Write the rewind to the journal, which commits it."""
        with closing(Journal(self.session.journal)) as journal:
            for event in self._turns.rewinding(self.undo.turn, redo=self.undo.redo):
                journal.append(event)


@contextmanager
def latest_turn(root: Path, *, redo: bool) -> Iterator[StoredTurn]:
    """Yield the project's latest turn, or with `redo` its latest undo, and keep its session from running."""
    session = _latest_session(root, redo=redo)
    if not (lock := session.try_lock()):
        raise DynctxError(
            f"Session {session.id} is in use. Wait for it to end, or type /{'redo' if redo else 'undo'} there."
        )
    try:
        yield StoredTurn(root, session, redo=redo)
    finally:
        lock.release()


def settle_undo(root: Path) -> str | None:
    """Finish or roll back an undo that was killed. Return what to tell the user, if there was one."""
    if not checkpoint_folder(root).pending_undo.exists():
        return None
    snapshots = Snapshots(root)
    with snapshots.git.locked():
        return settle(snapshots)


def prune_checkpoints(root: Path) -> None:
    """Drop the snapshots of the project's sessions that no longer exist."""
    folder = checkpoint_folder(root)
    if not folder.path.exists():
        return
    if not (sessions := folder.sessions()):
        folder.remove()
        return
    settings, _ = project_settings(root, {})
    snapshots = _snapshots(root, sessions[0])
    with snapshots.git.locked():
        prune(snapshots, settings.retention_days, settings.total_quota)


def screen_old_stores() -> None:
    """Take credentials and hidden files out of every store that an earlier release wrote, once."""
    for folder in list_checkpoint_folders():
        if not folder.screened.exists():
            with suppress(DynctxError, OSError):  # The next session tries again.
                _screen_store(folder)


def _screen_store(folder: CheckpointFolder) -> None:
    """Screen one store by the rules of its project, which is found from a session's first event."""
    for session in folder.sessions():
        first = next(read_journal(session.journal), None)
        if isinstance(first, SessionStarted) and checkpoint_folder(root := Path(first.cwd)) == folder:
            snapshots = _snapshots(root, session)
            with snapshots.git.locked():
                screen(snapshots)
            return


def _latest_session(root: Path, *, redo: bool) -> SessionFolder:
    """Find the session with the latest turn that stands, or with `redo` the latest undo that no turn has followed."""
    found: SessionFolder | None = None
    found_time = 0.0
    barrier = 0.0
    for session in list_sessions(root):
        if session.last_used() + _CLOCK_SLACK_SECONDS < max(found_time, barrier):
            break
        turns = _turns_of(session)
        barrier = max(barrier, turns.last_unmarked)
        if redo and (standing := turns.latest(redo=False)):
            barrier = max(barrier, standing.began)
        if (turn := turns.latest(redo=redo)) and turn.began > found_time:
            found = session
            found_time = turn.began
    if found and found_time > barrier:
        return found
    if barrier and not redo:
        raise DynctxError("There is nothing to undo: the latest turn here was run without checkpoints.")
    raise DynctxError(f"There is nothing to {'redo' if redo else 'undo'} in {root}.")


def _turns_of(session: SessionFolder) -> Turns:
    """Read a session's turns from its journal."""
    turns = Turns()
    for event in read_journal(session.journal):
        turns.observe(event)
    return turns


def _snapshots(root: Path, session: SessionFolder) -> Snapshots:
    """Open the project's store, which leaves out what the present settings conceal."""
    settings, _ = project_settings(root, {})
    return Snapshots(root, Policy(root, ContextFolder(session.context), settings).concealer)
