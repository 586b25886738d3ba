"""Finding every guarded file of a project, often enough to do it before each command.

The tree is listed once, and a folder again only when it has changed. inotify says which have, or else a `stat` of each.
"""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.policy.guards import PROTECTED_NAMES, Guards
from dynctx.policy.history import History
from dynctx.sandbox.box import Sandbox
from dynctx.sandbox.guarded import Guarded
from dynctx.workspace.hidden import IGNORE_FILES, HiddenFiles
from dynctx.workspace.stamps import differing, stamp
from dynctx.workspace.watch import Watch

# People put these in an ignore file to keep noise out of searches, and builds and tests can't run without them.
_DEPENDENCY_NAMES = frozenset("node_modules __pycache__ .venv venv .tox .nox _deps".split())
_DEPENDENCY_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
_MOST_FOLDERS = 200_000
_MOST_WATCHED = 20_000
_ANY_NAME = "\0"


@dataclass
class _Listing:
    """What one folder holds. The paths are absolute."""

    inner: list[str] = field(default_factory=list)
    """The folders to go on into."""
    denied: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    uneditable: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    ignore_files: list[str] = field(default_factory=list)


class Survey:
    """The guarded files of one project, kept up to date."""

    def __init__(self, guards: Guards, *, watch: bool) -> None:
        self._guards = guards
        # A repository that holds the home folder is too large to list, and the project is a small part of it.
        self._start = str(guards.root if Path.home().resolve().is_relative_to(guards.top) else guards.top)
        self._listings: dict[str, _Listing] = {}
        self._stamps: dict[str, int] = {}
        self._rules_seen: dict[str, bytes | None] = {}
        self._has_rules = self._any_rules()
        self._in_tree = _Listing()
        self._wants_watch = watch
        self._history = History(guards)

    @cached_property
    def _watch(self) -> Watch:
        return Watch(Path(self._start), wanted=self._wants_watch)

    def current(self) -> Guarded:
        """Return what is guarded now. Raises `DynctxError` if the project is too large to tell."""
        self._refresh()
        guards = self._guards
        found = self._in_tree
        return Guarded(
            top=guards.top,
            secrets=[path for path in guards.secrets if os.path.lexists(path)],
            denied=[*map(Path, found.denied), *self._outside("read")],
            hidden=[*map(Path, found.hidden)],
            uneditable=[*map(Path, found.uneditable), *self._outside("edit")],
            protected=[
                *map(Path, found.protected),
                *guards.hooks.paths(),
                *guards.hook_scripts,
                *guards.protected_in_added_folders(),
            ],
            hooks_folder=guards.hooks.folder(),
            in_history=self._history.absent() if any(self._rules_seen.values()) or guards.deny.patterns("read") else [],
        )

    def rules_changed(self) -> None:
        """Have the next question list the whole tree again."""
        self._has_rules = self._any_rules()
        self._history.rules_changed()
        self._forget(self._start)

    def _any_rules(self) -> bool:
        return bool(self._guards.deny.patterns("read") or self._guards.deny.patterns("edit"))

    def _outside(self, kind: str) -> list[Path]:
        """Return what the deny rules name outside the listed tree."""
        patterns = (each for each in self._guards.deny.patterns(kind) if not each.base.startswith(f"{self._start}/"))
        return [path for each in patterns for path in each.existing() if not path.is_relative_to(self._start)]

    def _refresh(self) -> None:
        changed = self._changed_folders() if self._listings else [self._start]
        if self._ignore_files_changed():
            self._forget(self._start)
            changed = [self._start]
        if not changed:
            return
        try:
            hidden = self._guards.hidden_files()
            for folder in sorted(changed):
                if folder in self._listings or folder == self._start:
                    self._update(folder, hidden)
        except BaseException:
            self._listings.clear()
            self._stamps.clear()
            raise
        self._gather()

    def _changed_folders(self) -> list[str]:
        if (changes := self._watch.drain()) is None:
            return differing("/", self._stamps)
        changed = set()
        for change in changes:
            if change.is_folder:  # It may have been replaced, or had its permissions changed.
                self._forget(f"{self._start}{change.folder}/{change.name}")
            if change.is_folder or change.came_or_went:
                changed.add(self._start + change.folder)
        return list(changed)

    def _ignore_files_changed(self) -> bool:
        return any(_content(file) != known for file, known in self._rules_seen.items())

    def _update(self, start: str, hidden: HiddenFiles) -> None:
        """List a folder again, and every folder in it that is new."""
        waiting = [start]
        while waiting:
            folder = waiting.pop()
            earlier = self._listings.get(folder, _Listing())
            self._watch.add(folder[len(self._start) :])
            self._stamps[folder] = stamp(folder)
            listing = self._listings[folder] = self._list(folder, hidden)
            kept = set(listing.inner) if listing.ignore_files == earlier.ignore_files else set()
            for gone in set(earlier.inner) - kept:
                self._forget(gone)
            waiting += [inner for inner in listing.inner if inner not in self._listings]
            if len(self._listings) > _MOST_WATCHED:  # The user's editor needs watches too.
                self._watch.close()
            if len(self._listings) > _MOST_FOLDERS:
                raise DynctxError(f"the project has over {_MOST_FOLDERS:,} folders to check for guarded files")

    def _forget(self, folder: str) -> None:
        waiting = [folder]
        while waiting:
            self._stamps.pop(folder := waiting.pop(), None)
            self._watch.remove(folder[len(self._start) :])
            waiting += self._listings.pop(folder, _Listing()).inner

    def _list(self, folder: str, hidden: HiddenFiles) -> _Listing:
        listing = _Listing()
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except PermissionError:  # It may hold anything, and its owner could make it readable again.
            return _Listing(hidden=[folder])
        except OSError:
            return listing
        in_dependencies = not _DEPENDENCY_NAMES.isdisjoint(folder[len(self._start) :].split("/"))
        ignores = not in_dependencies and hidden.reaches_by_name(folder)
        read_only = self._has_rules and self._is_uneditable(folder, is_folder=True)
        if read_only and (folder == self._start or not self._is_uneditable(folder.rpartition("/")[0], is_folder=True)):
            listing.uneditable.append(folder)
        for entry in entries:
            path = entry.path
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name in IGNORE_FILES and not in_dependencies:
                listing.ignore_files.append(path)
            if entry.name.lower() in PROTECTED_NAMES and not in_dependencies:
                listing.protected.append(path)
            if entry.name == ".git":
                continue
            if self._has_rules and self._is_denied(entry):
                listing.denied.append(path)
            elif ignores and entry.name not in _DEPENDENCY_NAMES and self._is_hidden(entry, hidden):
                if not any(os.path.lexists(f"{path}/{mark}") for mark in _DEPENDENCY_MARKS):
                    listing.hidden.append(path)
            elif not is_folder:
                if self._has_rules and not read_only and self._is_uneditable(path, is_folder=entry.is_dir()):
                    listing.uneditable.append(path)
            elif self._has_rules or entry.name not in _DEPENDENCY_NAMES:
                listing.inner.append(path)
        return listing

    def _is_denied(self, entry: os.DirEntry[str]) -> bool:
        denied = self._guards.deny.for_path("read", entry.path, entry.is_dir())
        return bool(denied) and not self._guards.root.is_relative_to(entry.path)

    def _is_hidden(self, entry: os.DirEntry[str], hidden: HiddenFiles) -> bool:
        hider = hidden.hider(Path(entry.path), entry.is_dir())
        return bool(hider) and not self._guards.root.is_relative_to(entry.path)

    def _is_uneditable(self, path: str, *, is_folder: bool) -> bool:
        """A folder is so if whatever could be put in it would be."""
        return bool(self._guards.deny.for_path("edit", f"{path}/{_ANY_NAME}" if is_folder else path, False))

    def _gather(self) -> None:
        found = self._in_tree = _Listing()
        for listing in self._listings.values():
            found.denied += listing.denied
            found.hidden += listing.hidden
            found.uneditable += listing.uneditable
            found.protected += listing.protected
            found.ignore_files += listing.ignore_files
        above = (folder for folder in Path(self._start).parents if folder.is_relative_to(self._guards.top))
        files = [*found.ignore_files, *(str(folder / name) for folder in above for name in IGNORE_FILES)]
        rules_seen = {file: _content(file) for file in files}
        if rules_seen != self._rules_seen:
            self._history.rules_changed()
        self._rules_seen = rules_seen


def guarded_sandbox(root: Path, settings: Settings) -> Sandbox:
    """Return a sandbox for commands that run outside any session."""
    return Sandbox(root, settings, Survey(Guards(root, settings), watch=False).current)


def _content(file: str) -> bytes | None:
    try:
        return Path(file).read_bytes() if os.path.isfile(file) else None  # noqa: PTH113
    except OSError:
        return None
