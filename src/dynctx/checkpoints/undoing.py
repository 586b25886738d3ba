"""Undo as a transaction over the files and the journal.

The journal's rewind event is the commit. A swap of files that has it is finished, and any other is rolled back.
An undo or a redo is saved as a turn of its own, and the next one in the other direction reverses that. So each brings
back whatever the one before it overwrote.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from dynctx.checkpoints.planning import Planner, differing
from dynctx.checkpoints.records import current_stamp
from dynctx.checkpoints.reversal import Reversal
from dynctx.checkpoints.snapshots import Snapshots
from dynctx.checkpoints.swap import Swap, plan_steps
from dynctx.errors import DynctxError
from dynctx.events import Checkpoint, Rewound
from dynctx.store.journal import read_journal

PRESENT = 0
"""The number under which the files are saved just to be compared. Turns count from 1."""


def snapshot_name(session: str, number: int, side: str = "before") -> str:
    """Return the name of the snapshot taken `before` or `after` a session's turn."""
    return f"{session}/{number}-{side}"


class Undoer:
    """Reverses the turns of one session. Methods block, and need `git.locked()`."""

    def __init__(self, snapshots: Snapshots, session: str) -> None:
        self._snapshots = snapshots
        self._session = session

    def preview(self, number: int, ended: float) -> Reversal:
        """Return what going back to checkpoint `number` would do. `ended` is the time of that turn's last event."""
        _, reversal = self._plan(number, ended)
        return reversal

    def reverse(self, number: int, ended: float, agreed: Reversal, as_turn: int, record: Callable[[], None]) -> None:
        """Do all that `preview` showed and call `record` to write the journal, or raise with nothing changed.

        The undo is saved as the turn `as_turn`, so that it can be reversed too.
        """
        snapshots = self._snapshots
        paths = [*agreed.restored, *agreed.deleted]
        expected = {path: current_stamp(snapshots.root / path) for path in paths}
        try:
            planner, reversal = self._plan(number, ended)
            if not planner or reversal != agreed:
                raise DynctxError("the files have changed again")
            files = {path: planner.before.files[path] for path in agreed.restored}
            swap = self._swap(planner, agreed, as_turn)
            swap.stage(files, snapshots.git.blobs([file.blob for file in files.values()]))
            snapshots.copy(self._name(PRESENT), self._name(as_turn))
            swap.apply(expected)
            snapshots.take(self._name(as_turn, "after"), agreed.restored, without=planner.now.unsaved)
            record()
        except (DynctxError, OSError) as error:
            if not self._has_rewind(as_turn):
                raise DynctxError(
                    f"Nothing was changed: {self._cause(error)}. Try again once that is mended."
                ) from error
        finally:
            settle(snapshots)

    def _plan(self, number: int, ended: float) -> tuple[Planner | None, Reversal]:
        """Plan the way back to checkpoint `number`. If that turn was undone and redone, it is the redo that goes."""
        rewinds = _rewinds(self._snapshots, self._session)
        planner = self._planner(number, ended)
        if not planner:
            return None, Reversal(saved=False)
        of_turn = planner.reversal()
        if number in rewinds:
            return planner, replace(of_turn, reverses="undo")
        taken_back_by = {target: rewind for rewind, target in rewinds.items()}
        undo = taken_back_by.get(number)
        if undo not in taken_back_by or not (redo_planner := self._planner(taken_back_by[undo], ended)):
            return planner, of_turn
        of_redo = redo_planner.reversal()
        # What the turn changed and the redo did not is still listed.
        left = dict.fromkeys([*of_turn.restored, *of_turn.deleted], "stays as it is: the redo did not change it")
        left |= of_turn.reasons
        touched = {*of_redo.restored, *of_redo.deleted}
        return redo_planner, replace(
            of_redo,
            reverses="redo",
            reasons={path: reason for path, reason in left.items() if path not in touched} | of_redo.reasons,
            lost=of_turn.lost,
            may_hold_lost=[path for path in of_turn.may_hold_lost if path in touched],
        )

    def _planner(self, number: int, ended: float) -> Planner | None:
        """Save the files as they are now, and return a planner for the turn, or None if it has no snapshot."""
        snapshots = self._snapshots
        names = snapshots.names(self._session)
        if self._name(number) not in names:
            return None
        before = snapshots.load(self._name(number))
        after = snapshots.load(self._name(number, "after")) if self._name(number, "after") in names else None
        # Whatever might be overwritten or deleted is saved, even if it is ignored by now.
        at_stake = set(before.files).union(before.remarks.exceptions)
        if after:
            at_stake = {path for path in differing(before, after) if path in before.files or path in after.files}
        # What the turn did not save stays unsaved: a rule that only its session had may have concealed it.
        snapshots.take(self._name(PRESENT), at_stake, without=(after or before).unsaved)
        return Planner(snapshots.root, before, after, snapshots.load(self._name(PRESENT)), ended, snapshots.git.sizes)

    def _swap(self, planner: Planner, reversal: Reversal, as_turn: int) -> Swap:
        root = self._snapshots.root
        steps = plan_steps(
            root,
            self._session,
            as_turn,
            going=[path for path in (*reversal.restored, *reversal.deleted) if path in planner.now.files],
            coming=reversal.restored,
            unwanted_folders=planner.folders_to_remove(reversal),
            wanted_folders=planner.folders_to_make(reversal),
        )
        return Swap(root, self._snapshots.git.folder.pending_undo, steps)

    def _has_rewind(self, number: int) -> bool:
        return number in _rewinds(self._snapshots, self._session)

    def _cause(self, error: DynctxError | OSError) -> str:
        if isinstance(error, OSError) and error.filename:
            return f"{str(error.filename).removeprefix(f'{self._snapshots.root}/')}: {error.strerror}"
        return str(error).rstrip(".")

    def _name(self, number: int, side: str = "before") -> str:
        return snapshot_name(self._session, number, side)


def settle(snapshots: Snapshots) -> str | None:
    """Finish or roll back an undo that has not ended. Return what to tell the user, if there was one."""
    swap = Swap.pending(snapshots.root, snapshots.git.folder.pending_undo)
    if not swap:
        return None
    session = swap.steps.session
    number = swap.steps.checkpoint
    if number in _rewinds(snapshots, session):
        swap.finish()
        return "An undo had been cut short. It is now finished."
    try:
        swap.roll_back()
    except OSError as error:
        raise DynctxError(
            f"An undo is half done and can't be rolled back: {error}. Mend that, and run `dynctx undo`."
        ) from error
    with suppress(DynctxError):  # The disk may be full. The next checkpoint with this number replaces them.
        snapshots.forget(snapshot_name(session, number, side) for side in ("before", "after"))
    return "An undo had been cut short. The files are again as they were before it."


def _rewinds(snapshots: Snapshots, session: str) -> dict[int, int]:
    """Return the checkpoint of each undo and redo in the session's journal, with the one that it went back to."""
    for folder in snapshots.git.folder.sessions():
        if folder.id == session:
            return {
                first.number: second.checkpoint
                for first, second in pairwise(read_journal(folder.journal))
                if isinstance(first, Checkpoint) and isinstance(second, Rewound)
            }
    return {}
