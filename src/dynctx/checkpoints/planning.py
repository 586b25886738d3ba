"""Deciding what an undo does to each path, from the snapshots before the turn, after it, and now.

A path is touched only if all three know its content, or that it was absent. Any other change is listed with a reason.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from dynctx.checkpoints import snapshots
from dynctx.checkpoints.ignoring import CACHES, is_generated
from dynctx.checkpoints.records import (
    MTIME_NS,
    SIZE,
    Snapshot,
    Stamp,
    Unsaved,
    current_stamp,
    folders_of,
    parents,
    untouched_since,
)
from dynctx.checkpoints.reversal import Reversal

_MOST_NAMED_IN_A_FOLDER = 5


def differing(old: Snapshot, new: Snapshot) -> set[str]:
    """Return the paths, saved or not, of which two snapshots say different things."""
    saved = {path for path, _ in old.files.items() ^ new.files.items()}
    return saved | {path for path, _ in old.unsaved.items() ^ new.unsaved.items()}


@dataclass
class Planner:
    """Works out what undoing one turn would do. It changes nothing."""

    root: Path
    before: Snapshot
    after: Snapshot | None
    """None if the turn was killed, or its last snapshot failed."""
    now: Snapshot
    ended: float
    """When the turn's last event was recorded. Without `after`, whatever is newer may be the user's work."""
    blob_sizes: Callable[[Sequence[str]], list[int]]

    def reversal(self) -> Reversal:
        """Return the paths to restore, the paths to delete, and why any other changed path stays."""
        after = self.after or self.now
        changed = sorted(path for path in differing(self.before, after) if self._has_changed(path, after))
        reasons = {path: reason for path in changed if (reason := self._why_it_stays(path, after))}
        lost = self._lost(changed)
        novel = self._with_new_content([path for path in changed if path not in reasons])
        reasons |= self._merged_into(novel, lost)
        reasons |= self._only_copies(novel, changed, lost)
        while blocked := self._blocked(changed, reasons):
            reasons |= blocked
        paths = [path for path in changed if path not in reasons]
        return Reversal(
            restored=[path for path in paths if path in self.before.files],
            deleted=[path for path in paths if path not in self.before.files],
            changed_since=[path for path in paths if after.state(path) != self.now.state(path)],
            reasons=self._grouped(reasons),
            lost=lost,
            branches=(self.before.remarks.branch, self.now.remarks.branch),
            may_hold_lost=[path for path in novel if lost and path not in reasons],
        )

    def folders_to_make(self, reversal: Reversal) -> dict[str, int | None]:
        """Return the folders that must exist afterwards, with the permissions that a missing one is to get."""
        wanted = folders_of(reversal.restored)
        if self.after:
            deleted = set(reversal.deleted)
            for folder in self.before.remarks.folders.keys() - self.after.folders:
                way = [folder, *parents(folder)]
                if all(step in deleted or self.now.state(step) is None for step in way):
                    wanted.update(way)
        return {folder: self.before.remarks.folders.get(folder) for folder in wanted}

    def folders_to_remove(self, reversal: Reversal) -> set[str]:
        """Return the folders that go if they are empty afterwards: the turn's own, and those in a file's place."""
        made = self.after.folders if self.after else folders_of(reversal.deleted)
        folders = {folder for folder in made - self.before.folders if self.before.state(f"{folder}/") is None}
        restored = set(reversal.restored)
        return folders | {each for each in self.now.folders if not restored.isdisjoint((each, *parents(each)))}

    def _has_changed(self, path: str, after: Snapshot) -> bool:
        """Return whether the turn changed a path, and it is still different. Being saved or not is no change."""
        was = self.before.state(path)
        if was == after.state(path) or was == self.now.state(path) or not set(path.split("/")).isdisjoint(CACHES):
            return False
        if path.endswith("/"):
            folder = path.rstrip("/")
            seen_both_times = path in self.before.unsaved and path in after.unsaved
            return seen_both_times or (folder in self.before.folders) != (folder in after.folders)
        if not isinstance(was, Unsaved):
            return True
        stamp = current_stamp(self.root / path)
        if stamp is None:
            # One that was made while the snapshot was being taken, and is gone again, was a temporary file.
            return not was.stamp or self._is_older(was.stamp)
        if was.stamp:
            return stamp != was.stamp
        return not self._is_older(stamp)

    def _why_it_stays(self, path: str, after: Snapshot) -> str | None:
        """Return why a changed path can't be put back, or None if it can."""
        was = self.before.state(path)
        exists = os.path.lexists(self.root / path)
        if path.rstrip("/").rpartition("/")[2] == ".git":
            if was is None:
                return "stays: a repository's history is never deleted"
            return "can't be restored: a repository's history is not saved"
        if isinstance(was, Unsaved):
            cause = f"no earlier copy was saved, as it was {_cause(was.stamp)}"
            return f"stays as it is: {cause}" if exists else f"is gone and can't be restored: {cause}"
        for state in (self.now.state(path), after.state(path)):
            if isinstance(state, Unsaved):
                return f"stays as it is: it could not be saved, as it is {_cause(state.stamp)}"
        if not self.after and not untouched_since(self.root, path, self.ended):
            return "stays as it is: the turn's end was not saved, so this may be your own work"
        return None

    def _lost(self, changed: list[str]) -> list[str]:
        """Find the unsaved files that the turn removed or rewrote, other than generated ones and those only moved."""
        present = {current_stamp(self.root / path) for path in changed}
        unsaved = (path for path in changed if path in self.before.unsaved)
        return [path for path in unsaved if self.before.unsaved[path] not in present and not is_generated(path)]

    def _with_new_content(self, paths: list[str]) -> dict[str, Stamp]:
        """Return the stamp of each file whose present content no saved file had before the turn."""
        saved_blobs = {file.blob for file in self.before.files.values()}
        found = {}
        for path in paths:
            file = self.now.files.get(path)
            stamp = current_stamp(self.root / path)
            if file and file.blob not in saved_blobs and stamp and stamp[SIZE]:
                found[path] = stamp
        return found

    def _merged_into(self, novel: dict[str, Stamp], lost: list[str]) -> dict[str, str]:
        """Find the older files that have just the size of a lost file, or have grown by just that much."""
        by_size = self._by_size(lost)
        if not by_size:
            return {}
        older = [path for path in novel if path in self.before.files]
        earlier_sizes = self.blob_sizes([self.before.files[path].blob for path in older])
        found = {}
        for path, earlier_size in zip(older, earlier_sizes, strict=True):
            size = novel[path][SIZE]
            if origin := by_size.get(size) or by_size.get(size - earlier_size):
                found[path] = f"stays as it is: it may be the only copy of {origin}"
        return found

    def _by_size(self, lost: list[str]) -> dict[int, str]:
        """Return the lost files by their earlier size, where that is known and not zero."""
        stamps = {path: self.before.unsaved[path] for path in lost}
        return {stamp[SIZE]: path for path, stamp in stamps.items() if stamp and stamp[SIZE]}

    def _only_copies(self, novel: dict[str, Stamp], changed: list[str], lost: list[str]) -> dict[str, str]:
        """Find the files that may be a moved or new copy of something that was never saved."""
        origins = {stamp: path for path in changed if (stamp := self.before.unsaved.get(path))}
        removed = next((path for path in lost if current_stamp(self.root / path) is None), None)
        by_size = self._by_size(lost)
        found = {}
        for path, stamp in novel.items():
            is_new = path not in self.before.files
            origin = origins.get(stamp)
            if is_new:
                origin = origin or by_size.get(stamp[SIZE]) or removed
            if origin:
                found[path] = f"stays as it is: it may be the only copy of {origin}"
            elif path in self.before.remarks.moved_in or (is_new and self._is_older(stamp)):
                found[path] = "stays as it is: it was moved here, and may be the only copy"
        return found

    def _blocked(self, changed: list[str], reasons: Collection[str]) -> dict[str, str]:
        """Find what must stay because other paths do: files whose place is taken, and copies of unrestored files."""
        paths = [path for path in changed if path not in reasons]
        going = {path for path in paths if path not in self.before.files}
        staying = {path for path in (*self.now.files, *self.now.unsaved) if path not in going}
        occupied = folders_of(staying)
        unrestored = {self.before.files[path].blob: path for path in reasons if path in self.before.files}
        found = {}
        for path in paths:
            if path in going:
                if origin := unrestored.get(self.now.files[path].blob):
                    found[path] = f"stays as it is: it may be the only copy of {origin}"
            elif path in occupied or not staying.isdisjoint(parents(path)):
                found[path] = "can't be restored: something else is in its place"
        return found

    def _grouped(self, reasons: dict[str, str]) -> dict[str, str]:
        """Name a folder that has no saved file, such as a build's, in the place of its many paths."""
        holding = folders_of([*self.before.files, *self.now.files])
        groups = defaultdict(list)
        for path in reasons:
            unsaved_folders = [folder for folder in parents(path) if folder not in holding]
            groups[f"{unsaved_folders[-1]}/" if unsaved_folders else path].append(path)
        grouped = {}
        for name, paths in groups.items():
            if len(paths) > _MOST_NAMED_IN_A_FOLDER:
                grouped[name] = f"can't be restored: {len(paths):,} files changed there, and none of them is saved"
            else:
                grouped |= {path: reasons[path] for path in paths}
        return grouped

    def _is_older(self, stamp: Stamp) -> bool:
        """Return whether a file was last written before the turn."""
        return stamp[MTIME_NS] < self.before.remarks.time * 1e9


def _cause(stamp: Stamp) -> str:
    """Return the likely reason why a file with this stamp was not saved."""
    if stamp and stamp[SIZE] > snapshots.LARGEST_FILE:
        return f"over {snapshots.LARGEST_FILE / 1e6:g} MB"
    return "ignored, hidden or unreadable"
