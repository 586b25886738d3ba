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

# An entry's code is one of these kinds, plus the views that have it.
_FILE, _FOLDER, _OTHER = 4, 8, 16

_Entries = dict[str, int]


@dataclass
class Snapshot:
    """All that a later process needs to find what differs. Plain data, to be stored."""

    files: dict[str, int] = field(default_factory=dict)
    folders: dict[str, int] = field(default_factory=dict)
    entries: dict[str, _Entries] = field(default_factory=dict)
    partial: dict[str, int] = field(default_factory=dict)
    """Entries that some view lacks, with the views that have them. Folders have no slash here."""
    linked: dict[str, int] = field(default_factory=dict)
    """Files that can be written under another name, with no event here; and how many names they have."""
    unreadable: dict[str, str] = field(default_factory=dict)
    watched_rules: dict[str, ignore_files.Stamps] = field(default_factory=dict)
    unwatched_rules: dict[str, ignore_files.Stamps] = field(default_factory=dict)
    outer_rules: ignore_files.Stamps = field(default_factory=dict)

    def is_file(self, parent: str, name: str) -> bool:
        return bool(self.entries[parent][name] & _FILE)

    def is_folder(self, parent: str, name: str) -> bool:
        return bool(self.entries[parent][name] & _FOLDER)


@dataclass
class _Doubts:
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    subtrees: set[str] = field(default_factory=set)
    """Folders whose rules have changed."""


class Tree:
    """Hold `lock` from `refresh` until done with `state`."""

    def __init__(self, root: Path, *, watch: bool = True, no_ignore: bool = False) -> None:
        self.root = root
        self.lock = threading.RLock()
        self.state = Snapshot()
        self.layout = 0
        """Rises whenever an entry may have come, gone or changed views."""
        self._prefix = f"{root}/"
        self._wants_watch, self._flags = watch, ["--no-ignore"] * no_ignore
        self._watch: Watch | None = None
        self._inode = 0
        self._unsettled: set[str] = set()
        self._doubts = _Doubts()
        self._must_sweep = True
        self._followers: list[set[str]] = []

    @property
    def watching(self) -> bool:
        return bool(self._watch and self._watch.working)

    def follow(self) -> set[str]:
        """A set that gets each file that came, changed or went. The caller empties it."""
        self._followers.append(set())
        return self._followers[-1]

    def unfollow(self, follower: set[str]) -> None:
        self._followers = [other for other in self._followers if other is not follower]

    def seed(self, snapshot: dict[str, Any]) -> bool:
        """Start from what an earlier process knew, to save the walk. False, and nothing done, once started."""
        if self.state.folders:
            return False
        self._must_sweep = True
        self.state = Snapshot(**snapshot | {"files": dict(snapshot["files"])})
        self._report(self.state.files)
        if self.state.outer_rules.keys() != ignore_files.outer_rules(self.root).keys():
            self._doubts.subtrees.add("")
        return True

    def refresh(self) -> None:
        """Afterwards `state` has every change that was made before the call."""
        with self.lock:
            try:
                self._catch_up(self._start())
            except BaseException:
                self._report(self.state.files)  # Half applied, the events are of no use.
                if self._watch:
                    self._watch.close()
                self.state, self._unsettled, self._watch = Snapshot(), set(), None
                raise

    def settle(self) -> None:
        """`refresh`, and once more a moment later if some files were too new to be told from a further change."""
        self.refresh()
        if self._unsettled:
            time.sleep(TICK_NS / 1e9)
            self.refresh()

    def audit(self) -> None:
        """Look, without holding up `refresh`, for changes that bring no event: see docs/grep.md."""
        with self.lock:
            files, folders = dict(self.state.files), dict(self.state.folders)
        changed = differing(self._prefix, files), differing(self._prefix, folders)
        with self.lock:
            self._doubts.files.update(changed[0])
            self._doubts.folders.update(changed[1])

    def close(self) -> None:
        with self.lock:
            self._wants_watch = False
            if self._watch:
                self._watch.close()

    def _start(self) -> Watch:
        try:
            inode = os.stat(self._prefix).st_ino
        except OSError as error:
            raise DynctxError(f"{self.root}: {error.strerror}.") from error
        if self._watch is None or inode != self._inode:
            if self._watch:
                self._watch.close()
            self._watch, self._inode, self._must_sweep = Watch(self.root, wanted=self._wants_watch), inode, True
            for folder in self.state.folders:
                self._watch.add(folder)
        return self._watch

    def _catch_up(self, watch: Watch) -> None:
        doubts, self._doubts = self._doubts, _Doubts()
        if not self._read_events(watch, doubts) or self._must_sweep:
            self._sweep(doubts)
        if not self.state.folders or ignore_files.changed(self.state.outer_rules):
            doubts.subtrees.add("")
        doubts.subtrees.update(name for name, own in self.state.unwatched_rules.items() if ignore_files.changed(own))
        linked = set(self.state.linked)
        self._settle(watch, doubts)
        if watch.working and not linked.issuperset(self.state.linked):
            self._settle(watch, self._sweep(_Doubts()))  # A new hard link brings no event for the older name.
        self._must_sweep = False

    def _read_events(self, watch: Watch, doubts: _Doubts) -> bool:
        if (changes := watch.drain()) is None:
            return False
        for folder, name, is_folder, came_or_went in changes:
            if folder not in self.state.folders:
                continue
            doubts.files.add(folder + name)
            if name in ignore_files.RULE_NAMES:
                doubts.subtrees.add(folder)
            if is_folder and f"{folder}{name}/" in self.state.folders:
                self._drop(watch, folder, name)
            if is_folder or came_or_went:
                doubts.folders.add(folder)
        return True

    def _sweep(self, doubts: _Doubts) -> _Doubts:
        doubts.files.update(differing(self._prefix, self.state.files))
        doubts.folders.update(differing(self._prefix, self.state.folders))
        doubts.subtrees.update(name for name, own in self.state.watched_rules.items() if ignore_files.changed(own))
        return doubts

    def _settle(self, watch: Watch, doubts: _Doubts) -> None:
        files, folders, subtrees = doubts.files, doubts.folders, doubts.subtrees
        while folders or subtrees:
            folders, subtrees = set(), self._relist(watch, folders, subtrees)
        for path in files.union(self._unsettled, self.state.linked):
            if path in self.state.files:
                self._restamp(path, touched=path in files)

    def _relist(self, watch: Watch, folders: set[str], subtrees: set[str]) -> set[str]:
        """A folder is watched and stamped before the walk that counts for it, so new ones need another round.

        Returns the subtrees of that round.
        """
        state = self.state
        self.layout += 1
        if "" in subtrees:
            state.outer_rules = ignore_files.outer_rules(self.root)
            self._add_folder("")
        beneath = tuple(subtrees)
        forced = {folder for folder in state.folders if folder.startswith(beneath)} if beneath else set()
        looks = {name: self._look(watch, name) for name in sorted(folders | forced) if name in state.folders}
        again, to_walk = set(), set()
        for folder, (_, kinds) in looks.items():
            known = state.entries[folder]
            if folder in forced:
                self._note_rules(folder, kinds)
            elif any(kinds.get(name, 0) != known.get(name, 0) & ~BOTH for name in ignore_files.RULE_NAMES):
                again.add(folder)
            all_known = all(known.get(name, 0) & ~BOTH == kind for name, kind in kinds.items())
            if folder in forced or state.folders[folder] == UNSETTLED or not all_known:
                to_walk.add(folder)
        walk = Walk(self.root, self._beside(to_walk), self._flags) if to_walk else None
        for folder, (before, kinds) in looks.items():
            if folder in state.folders:
                self._apply(watch, folder, kinds, walk if folder in to_walk else None, again)
                state.folders[folder] = before if before == stamp(self._prefix + folder) else UNSETTLED
        return again

    def _look(self, watch: Watch, folder: str) -> tuple[int, _Entries]:
        watch.add(folder)
        return stamp(self._prefix + folder), self._kinds(folder)

    def _kinds(self, folder: str) -> _Entries:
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
        own = ({}, {}) if ignore_files.RULE_NAMES.isdisjoint(kinds) else ignore_files.inner_rules(self.root / folder)
        for table, stamps in zip((self.state.watched_rules, self.state.unwatched_rules), own, strict=True):
            table.pop(folder, None)
            if stamps:
                table[folder] = stamps

    def _beside(self, folders: set[str]) -> list[str]:
        """The known folders that a walk to `folders` passes by."""
        way = {folder[: end + 1] for folder in folders for end, c in enumerate(folder) if c == "/"} | {""}
        near = (
            f"{folder}{name}/" for folder in way for name, code in self.state.entries[folder].items() if code & _FOLDER
        )
        return [folder for folder in near if folder not in way and folder in self.state.folders]

    def _apply(self, watch: Watch, folder: str, kinds: _Entries, walk: Walk | None, again: set[str]) -> None:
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
        try:
            status = os.lstat(self._prefix + path)
        except OSError:
            now, names = UNSETTLED, 1
        else:
            now, names = stamp_of(status), status.st_nlink if stat.S_ISREG(status.st_mode) else 1
        if touched or not same(now, self.state.files.get(path)):
            self._report([path])
        self.state.files[path] = now
        (self._unsettled.add if now == UNSETTLED else self._unsettled.discard)(path)
        self.state.linked.pop(path, None)
        if names > 1:
            self.state.linked[path] = names

    def _report(self, paths: Iterable[str]) -> None:
        for follower in self._followers:
            follower.update(paths)


def _kind(entry: os.DirEntry[str]) -> int:
    return _FILE if entry.is_file(follow_symlinks=False) else _FOLDER if entry.is_dir(follow_symlinks=False) else _OTHER
