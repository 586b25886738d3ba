"""The files of a project, and which of them have changed. Every index follows one `Tree`.

Paths are relative to the root. A folder's ends in a slash, and the root's is empty.
"""

import os
import stat
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dynctx.errors import DynctxError
from dynctx.workspace import ignore_files
from dynctx.workspace.stamps import TICK_NS, UNSETTLED, differing, same, stamp, stamp_of
from dynctx.workspace.walk import BOTH, Walk
from dynctx.workspace.watch import Watch

# An entry's code is one of these kinds, plus the bits of the views that have it (see `walk.py`).
_FILE = 4
_FOLDER = 8
_OTHER = 16

_Entries = dict[str, int]


@dataclass
class Snapshot:
    """Everything that a later process needs to find what has changed. It is plain data, so that it can be stored."""

    files: dict[str, int] = field(default_factory=dict)
    """The stamp of each file that some view has."""
    folders: dict[str, int] = field(default_factory=dict)
    """The stamp of each folder that some view enters."""
    entries: dict[str, _Entries] = field(default_factory=dict)
    """For each folder, the code of each of its entries."""
    partial: dict[str, int] = field(default_factory=dict)
    """Entries that some view lacks, with the views that have them. Folders have no slash here."""
    linked: dict[str, int] = field(default_factory=dict)
    """Files with hard links, and the link count of each. A write under another name brings no event here."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The folders that could not be listed, and why."""
    watched_rules: dict[str, ignore_files.Stamps] = field(default_factory=dict)
    unwatched_rules: dict[str, ignore_files.Stamps] = field(default_factory=dict)
    outer_rules: ignore_files.Stamps = field(default_factory=dict)

    def is_file(self, parent: str, name: str) -> bool:
        return bool(self.entries[parent][name] & _FILE)

    def is_folder(self, parent: str, name: str) -> bool:
        return bool(self.entries[parent][name] & _FOLDER)


@dataclass
class _Suspects:
    """The paths that may have changed, and must be checked."""

    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    subtrees: set[str] = field(default_factory=set)
    """Folders whose rules have changed."""


class Tree:
    """The files of a project, kept up to date by inotify or else by a sweep that stats every path.

    Hold `lock` from `refresh` until you are done with `state`.
    """

    def __init__(self, root: Path, *, watch: bool = True, no_ignore: bool = False) -> None:
        self.root = root
        self.lock = threading.RLock()
        self.state = Snapshot()
        self.layout = 0
        """A counter that rises whenever an entry may have come, gone or changed views."""
        self._prefix = f"{root}/"
        self._wants_watch = watch
        self._flags = ["--no-ignore"] if no_ignore else []
        self._watch: Watch | None = None
        self._inode = 0
        self._unsettled: set[str] = set()
        self._suspects = _Suspects()
        self._must_sweep = True
        self._followers: list[set[str]] = []

    @property
    def watching(self) -> bool:
        return bool(self._watch and self._watch.working)

    def follow(self) -> set[str]:
        """Return a set to which each file that comes, changes or goes will be added. The caller empties it."""
        self._followers.append(set())
        return self._followers[-1]

    def unfollow(self, follower: set[str]) -> None:
        self._followers = [other for other in self._followers if other is not follower]

    def seed(self, snapshot: dict[str, Any]) -> bool:
        """Start from an earlier process's snapshot, to save the walk. Return False if already started."""
        if self.state.folders:
            return False
        self._must_sweep = True
        self.state = Snapshot(**snapshot | {"files": dict(snapshot["files"])})
        self._report(self.state.files)
        if self.state.outer_rules.keys() != ignore_files.outer_rules(self.root).keys():
            self._suspects.subtrees.add("")
        return True

    def refresh(self) -> None:
        """Bring `state` up to date with every change that was made before the call."""
        with self.lock:
            try:
                self._catch_up(self._ensure_watch())
            except BaseException:
                self._report(self.state.files)  # The events were only half applied, so start over.
                if self._watch:
                    self._watch.close()
                self.state = Snapshot()
                self._unsettled = set()
                self._watch = None
                raise

    def settle(self) -> None:
        """Refresh, and do so again a moment later if some files were too new to have a reliable stamp."""
        self.refresh()
        if self._unsettled:
            time.sleep(TICK_NS / 1e9)
            self.refresh()

    def audit(self) -> None:
        """Look for changes that bring no event (see docs/grep.md), without holding up `refresh`."""
        with self.lock:
            files = dict(self.state.files)
            folders = dict(self.state.folders)
        changed_files = differing(self._prefix, files)
        changed_folders = differing(self._prefix, folders)
        with self.lock:
            self._suspects.files.update(changed_files)
            self._suspects.folders.update(changed_folders)

    def close(self) -> None:
        with self.lock:
            self._wants_watch = False
            if self._watch:
                self._watch.close()

    def _ensure_watch(self) -> Watch:
        """Return the watch, first making a new one if there is none or the root folder was replaced."""
        try:
            inode = os.stat(self._prefix).st_ino
        except OSError as error:
            raise DynctxError(f"{self.root}: {error.strerror}.") from error
        if self._watch is None or inode != self._inode:
            if self._watch:
                self._watch.close()
            self._watch = Watch(self.root, wanted=self._wants_watch)
            self._inode = inode
            self._must_sweep = True
            for folder in self.state.folders:
                self._watch.add(folder)
        return self._watch

    def _catch_up(self, watch: Watch) -> None:
        """Collect the paths that may have changed, from events or by a sweep, and check them."""
        suspects = self._suspects
        self._suspects = _Suspects()
        if not self._read_events(watch, suspects) or self._must_sweep:
            self._sweep(suspects)
        if not self.state.folders or ignore_files.changed(self.state.outer_rules):
            suspects.subtrees.add("")
        suspects.subtrees.update(name for name, own in self.state.unwatched_rules.items() if ignore_files.changed(own))
        linked = set(self.state.linked)
        self._check_suspects(watch, suspects)
        if watch.working and not linked.issuperset(self.state.linked):
            self._check_suspects(watch, self._sweep(_Suspects()))  # A new hard link brings no event for the older name.
        self._must_sweep = False

    def _read_events(self, watch: Watch, suspects: _Suspects) -> bool:
        """Add the paths that the queued events name to `suspects`. Return False if events may have been missed."""
        if (changes := watch.drain()) is None:
            return False
        for folder, name, is_folder, came_or_went in changes:
            if folder not in self.state.folders:
                continue
            suspects.files.add(folder + name)
            if name in ignore_files.RULE_NAMES:
                suspects.subtrees.add(folder)
            if is_folder and f"{folder}{name}/" in self.state.folders:
                self._drop(watch, folder, name)
            if is_folder or came_or_went:
                suspects.folders.add(folder)
        return True

    def _sweep(self, suspects: _Suspects) -> _Suspects:
        """Stat every known path, add those that differ to `suspects`, and return `suspects`."""
        suspects.files.update(differing(self._prefix, self.state.files))
        suspects.folders.update(differing(self._prefix, self.state.folders))
        suspects.subtrees.update(name for name, own in self.state.watched_rules.items() if ignore_files.changed(own))
        return suspects

    def _check_suspects(self, watch: Watch, suspects: _Suspects) -> None:
        """List the suspect folders again until no new ones appear, then stamp the suspect files."""
        files = suspects.files
        folders = suspects.folders
        subtrees = suspects.subtrees
        while folders or subtrees:
            subtrees = self._relist(watch, folders, subtrees)
            folders = set()
        for path in files.union(self._unsettled, self.state.linked):
            if path in self.state.files:
                self._restamp(path, touched=path in files)

    def _relist(self, watch: Watch, folders: set[str], subtrees: set[str]) -> set[str]:
        """Update the entries of `folders` and of everything under `subtrees`. Return the subtrees for the next round.

        A folder must be watched and stamped before the walk that counts for it, so new folders need another round.
        """
        state = self.state
        self.layout += 1
        if "" in subtrees:
            state.outer_rules = ignore_files.outer_rules(self.root)
            self._add_folder("")
        beneath = tuple(subtrees)
        forced = {folder for folder in state.folders if folder.startswith(beneath)} if beneath else set()
        listings = {
            name: self._watch_and_list(watch, name) for name in sorted(folders | forced) if name in state.folders
        }
        again = set()
        to_walk = set()
        for folder, (_, kinds) in listings.items():
            known = state.entries[folder]
            if folder in forced:
                self._note_rules(folder, kinds)
            elif any(kinds.get(name, 0) != known.get(name, 0) & ~BOTH for name in ignore_files.RULE_NAMES):
                again.add(folder)
            all_known = all(known.get(name, 0) & ~BOTH == kind for name, kind in kinds.items())
            if folder in forced or state.folders[folder] == UNSETTLED or not all_known:
                to_walk.add(folder)
        walk = Walk(self.root, self._skippable_folders(to_walk), self._flags) if to_walk else None
        for folder, (before, kinds) in listings.items():
            if folder in state.folders:
                self._apply(watch, folder, kinds, walk if folder in to_walk else None, again)
                state.folders[folder] = before if before == stamp(self._prefix + folder) else UNSETTLED
        return again

    def _watch_and_list(self, watch: Watch, folder: str) -> tuple[int, _Entries]:
        """Watch a folder, then return its stamp and the kinds of its entries."""
        watch.add(folder)
        return stamp(self._prefix + folder), self._kinds(folder)

    def _kinds(self, folder: str) -> _Entries:
        """List a folder, and return the kind of each entry."""
        self.state.unreadable.pop(folder, None)
        try:
            with os.scandir(self._prefix + folder) as entries:
                return {entry.name: _kind(entry) for entry in entries}
        except PermissionError as error:
            self.state.unreadable[folder] = error.strerror or ""
        except OSError:
            pass  # It has gone, and its parent will say so.
        return {}

    def _note_rules(self, folder: str, kinds: _Entries) -> None:
        """Record the stamps of the folder's own ignore files."""
        own = ({}, {}) if ignore_files.RULE_NAMES.isdisjoint(kinds) else ignore_files.inner_rules(self.root / folder)
        for table, stamps in zip((self.state.watched_rules, self.state.unwatched_rules), own, strict=True):
            table.pop(folder, None)
            if stamps:
                table[folder] = stamps

    def _skippable_folders(self, folders: set[str]) -> list[str]:
        """Return the known folders that a walk to `folders` can skip: those that branch off the way there."""
        on_the_way = {""}
        for folder in folders:
            on_the_way.update(folder[: end + 1] for end, character in enumerate(folder) if character == "/")
        skippable = []
        for folder in on_the_way:
            children = (f"{folder}{name}/" for name, code in self.state.entries[folder].items() if code & _FOLDER)
            skippable += [child for child in children if child not in on_the_way and child in self.state.folders]
        return skippable

    def _apply(self, watch: Watch, folder: str, kinds: _Entries, walk: Walk | None, again: set[str]) -> None:
        """Make a folder's known entries match its listing, `kinds`, and add its new subfolders to `again`.

        Without a `walk`, entries are only removed.
        """
        state = self.state
        known = state.entries[folder]
        for name in [name for name, code in known.items() if kinds.get(name) != code & ~BOTH]:
            self._drop(watch, folder, name)
        if walk is None:
            return
        reaching = state.partial.get(folder[:-1], BOTH)
        for name, kind in kinds.items():
            path = folder + name
            views = walk.folder_views(path) & reaching if kind == _FOLDER else walk.file_views(path)
            if known.get(name) == kind | views or (name in known and f"{path}/" in walk.left_out):
                continue
            if name in known:
                self._drop(watch, folder, name)
            known[name] = kind | views
            if views != BOTH:
                state.partial[path] = views
            if views and kind == _FILE:
                self._restamp(path, touched=True)
            elif views and kind == _FOLDER:
                self._discover(f"{path}/", views, walk)
                again.add(f"{path}/")

    def _discover(self, top: str, views: int, walk: Walk) -> None:
        """Record a new folder and those under it that some view enters. Their files come in the next round."""
        waiting = [(top, views)]
        while waiting:
            folder, views = waiting.pop()
            self._add_folder(folder)
            for name, kind in self._kinds(folder).items():
                if kind == _FOLDER and (inner := walk.folder_views(folder + name) & views):
                    self.state.entries[folder][name] = _FOLDER | inner
                    if inner != BOTH:
                        self.state.partial[folder + name] = inner
                    waiting.append((f"{folder}{name}/", inner))

    def _add_folder(self, folder: str) -> None:
        self.state.folders.setdefault(folder, UNSETTLED)
        self.state.entries.setdefault(folder, {})

    def _drop(self, watch: Watch, parent: str, name: str) -> None:
        """Forget an entry and everything under it, and report the files to the followers."""
        state = self.state
        waiting = [parent + name]
        del state.entries[parent][name]
        for path in waiting:
            state.partial.pop(path, None)
            if state.files.pop(path, None) is not None:
                state.linked.pop(path, None)
                self._unsettled.discard(path)
                self._report([path])
            elif (folder := path + "/") in state.folders:
                watch.remove(folder)
                waiting += [folder + name for name in state.entries.pop(folder)]
                for table in (state.folders, state.unreadable, state.watched_rules, state.unwatched_rules):
                    table.pop(folder, None)

    def _restamp(self, path: str, *, touched: bool) -> None:
        """Stamp a file again, and report it if the stamp differs or it is known to have been `touched`."""
        try:
            status = os.lstat(self._prefix + path)
        except OSError:
            now = UNSETTLED
            link_count = 1
        else:
            now = stamp_of(status)
            link_count = status.st_nlink if stat.S_ISREG(status.st_mode) else 1
        if touched or not same(now, self.state.files.get(path)):
            self._report([path])
        self.state.files[path] = now
        if now == UNSETTLED:
            self._unsettled.add(path)
        else:
            self._unsettled.discard(path)
        self.state.linked.pop(path, None)
        if link_count > 1:
            self.state.linked[path] = link_count

    def _report(self, paths: Iterable[str]) -> None:
        for follower in self._followers:
            follower.update(paths)


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_file(follow_symlinks=False):
        return _FILE
    return _FOLDER if entry.is_dir(follow_symlinks=False) else _OTHER
