"""Saving the project's files under a name, and reading such a snapshot back."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from dynctx.checkpoints.git import Git
from dynctx.checkpoints.ignoring import TEMPORARY_PREFIX, outer_rules, tracked
from dynctx.checkpoints.records import (
    MTIME_NS,
    Remarks,
    Saved,
    Snapshot,
    Unsaved,
    current_stamp,
    stamp_of,
    untouched_since,
)
from dynctx.checkpoints.survey import Survey
from dynctx.config.paths import home
from dynctx.errors import DynctxError
from dynctx.store.checkpoints import checkpoint_folder
from dynctx.workspace.git import run_git

LARGEST_FILE = 50_000_000
MOST_FILES = 200_000
MOST_BYTES = 3_000_000_000

Concealer = Callable[[], Callable[[str], bool]]
"""Makes a fresh test of whether the file at an absolute path must be kept out of the store."""

_ATTEMPTS = 5
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Snapshots:
    """Saves and reads the named snapshots of one project. Its methods block, and need `git.locked()`."""

    def __init__(self, root: Path, concealer: Concealer = lambda: lambda _: False) -> None:
        self.root = root
        self.concealer = concealer
        self.git = Git(checkpoint_folder(root), root)

    def names(self, prefix: str = "") -> list[str]:
        """Return the snapshots' names: all of them, or those of the session `prefix`."""
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", f"refs/saved/{prefix}").split()

    def forget(self, names: Iterable[str]) -> None:
        """Remove these names. The saved content stays until the store is pruned."""
        records = []
        for name in names:
            records += [f"delete {_ref(name)}", ""]  # The empty record stands for the ref's old value: any.
        self.git("update-ref", "-z", "--stdin", given=records)

    def take(self, name: str, also: Collection[str] = (), without: Collection[str] = ()) -> None:
        """Save all that is not ignored, with `also` and whatever has been saved before, and note the rest.

        A file that is concealed, too large or unreadable is never saved, nor is one in `without`.
        """
        if not self.root.is_dir():
            raise DynctxError(f"{self.root} no longer exists")
        remarks = Remarks(time=time.time(), branch=_branch_of(self.root))
        new = self._new_files(self._excludes())
        known = set(self.git.records("ls-files", "-z"))
        found = {*known, *new, *also, *tracked(self.root)}.difference(without)
        if len(found) > MOST_FILES:
            raise DynctxError(f"the project has over {MOST_FILES:,} files that are not ignored")
        files = self._savable(found)
        if sum(status.st_size for status in files.values()) > MOST_BYTES:
            raise DynctxError(f"the project has over {MOST_BYTES / 1e9:g} GB that are not ignored")
        files = self._index(files, known)
        plain, executable = self._usual_modes()
        for path, status in files.items():
            if stat.S_ISREG(status.st_mode) and stat.S_IMODE(status.st_mode) not in (plain, executable):
                remarks.modes[path] = stat.S_IMODE(status.st_mode)
        Survey(self.root, files.keys(), remarks, executable).run()
        self._commit(name, self.git("write-tree"), remarks)

    def copy(self, name: str, new: str) -> None:
        self.git("update-ref", _ref(new), _ref(name))

    def cover(self, name: str, path: str) -> None:
        """Add what the snapshot should know of a file that a tool is about to write.

        A file that it left out is saved only if it is still as it was then. Later bytes must not pass for earlier.
        """
        snapshot = self.load(name, path)
        remarks = snapshot.remarks
        was = snapshot.state(path)
        stamp = current_stamp(self.root / path)
        if isinstance(was, Unsaved):
            files = self._savable([path])
            if was.stamp:
                same = stamp == was.stamp and all(status.st_ctime < remarks.time for status in files.values())
            else:
                same = untouched_since(self.root, path, remarks.time)
            if same and (files or stamp is None):
                remarks.exceptions.append(path)
                if files:
                    remarks.modes[path] = stat.S_IMODE(files[path].st_mode)
                self.amend(name, remarks, add=files)
        elif stamp and path not in remarks.moved_in:
            is_old = was is None and stamp[MTIME_NS] < remarks.time * 1e9
            if (is_old or stamp in remarks.stamps.values()) and not self._holds_content_of(name, path):
                remarks.moved_in.append(path)
                self.amend(name, remarks)

    def amend(self, name: str, remarks: Remarks, *, add: Collection[str] = (), remove: Collection[str] = ()) -> None:
        """Give a snapshot other remarks, add files as they are now, and remove others."""
        self.git("read-tree", _ref(name), spare=True)
        if add:
            self.git("update-index", "-z", "--add", "--stdin", given=add, spare=True)
        if remove:
            self.git("update-index", "-z", "--force-remove", "--stdin", given=remove, spare=True)
        self._commit(name, self.git("write-tree", spare=True), remarks)

    def load(self, name: str, *paths: str) -> Snapshot:
        """Read a snapshot. With `paths`, the other saved files are left out."""
        remarks = Remarks.parse(self.git("log", "-1", "--format=%B", _ref(name)))
        files = {}
        for record in self.git.records("--literal-pathspecs", "ls-tree", "-r", "-z", _ref(name), "--", *paths):
            about, path = record.split("\t", 1)
            mode, _, blob = about.split()
            files[path] = Saved(blob, mode, remarks.modes.get(path))
        return Snapshot(files, remarks)

    def changes(self, old: str, new: str) -> dict[str, str]:
        """Return each file that differs, with git's letter for how: A, D, M or T."""
        records = self.git.records("diff-tree", "-r", "-z", "--name-status", _ref(old), _ref(new))
        return dict(zip(records[1::2], records[::2], strict=True))

    def patch(self, old: str, new: str, *, to_apply: bool = False) -> bytes:
        """Return the diff between two snapshots. With `to_apply`, it is in the form that `git apply` needs."""
        text = self.git("diff-tree", "-r", "-p", "--binary" if to_apply else "--no-prefix", "-M", _ref(old), _ref(new))
        return os.fsencode(text)

    def _holds_content_of(self, name: str, path: str) -> bool:
        """Return whether the snapshot has, under any path, the content that is now at `path`."""
        blob = self.git("hash-object", "--", path).strip()
        return any(file.blob == blob for file in self.load(name).files.values())

    def _savable(self, paths: Iterable[str]) -> dict[str, os.stat_result]:
        """Return the status of each of `paths` that may be saved.

        That is a link or a readable file within the size limit, which is not concealed and not reached through a link.
        """
        conceals = self.concealer()
        plain_folders = {"": True}
        files = {}
        for path in sorted(paths):
            full = f"{self.root}/{path}"
            with suppress(OSError):
                status = os.lstat(full)
                fits = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE and os.access(full, os.R_OK)
                if not (fits or stat.S_ISLNK(status.st_mode)):
                    continue
                if self._is_plain(path.rpartition("/")[0], plain_folders) and not conceals(full):
                    files[path] = status
        return files

    def _index(self, files: dict[str, os.stat_result], known: set[str]) -> dict[str, os.stat_result]:
        """Make the index hold `files`, and return those that it then holds.

        git gives up if a file goes or shrinks while it reads. Each new attempt leaves out the files that have changed
        since they were listed, so temporary files that keep coming and going can't make every attempt fail.
        """
        attempts_left = _ATTEMPTS
        while True:
            try:
                if gone := known.difference(files):
                    self.git("update-index", "-z", "--force-remove", "--stdin", given=gone)
                self.git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", given=files)
                return files
            except DynctxError:
                attempts_left -= 1
                if not attempts_left:
                    raise
            files = {p: status for p, status in files.items() if current_stamp(self.root / p) == stamp_of(status)}

    def _new_files(self, excludes: list[str]) -> list[str]:
        """List the files that the index lacks. git stops at a nested repository, unless the index has a file there."""
        while True:
            found = self.git.records("ls-files", "-z", "--others", *excludes)
            seeds = [f"{path}.dynctx-seed" for path in found if path.endswith("/")]
            if not seeds or set(seeds) <= set(self.git.records("ls-files", "-z")):
                break
            self.git("update-index", "-z", "--index-info", given=(f"100644 {_EMPTY_BLOB}\t{seed}" for seed in seeds))
        return found

    def _excludes(self) -> list[str]:
        """Write the ignore rules that come from outside the project, and return the options for `git ls-files`."""
        rules = list(outer_rules(self.root))
        if home().is_relative_to(self.root):
            rules.append(f"/{home().relative_to(self.root)}/")
        file = self.git.store / "info/outer"
        file.unlink(missing_ok=True)
        file.write_bytes(os.fsencode("\n".join(rules)))
        return ["--exclude-standard", f"--exclude-from={file}", f"--exclude={TEMPORARY_PREFIX}*"]

    def _usual_modes(self) -> tuple[int, int]:
        """Return the permissions that the umask gives a plain file and an executable one, from a file just made."""
        plain = stat.S_IMODE((self.git.store / "info/outer").stat().st_mode)
        execute_bits = (plain & 0o444) >> 2  # For whoever may read it.
        return plain, plain | execute_bits

    def _is_plain(self, folder: str, known: dict[str, bool]) -> bool:
        """Return whether no link lies on the way to a folder."""
        if folder not in known:
            above = self._is_plain(folder.rpartition("/")[0], known)
            known[folder] = above and not os.path.islink(f"{self.root}/{folder}")  # noqa: PTH114
        return known[folder]

    def _commit(self, name: str, tree: str, remarks: Remarks) -> None:
        self.git("update-ref", _ref(name), self.git.commit(tree.strip(), remarks.as_json()))


def _ref(name: str) -> str:
    return f"refs/saved/{name}"


def _branch_of(root: Path) -> str:
    """Return the branch that is checked out, "HEAD" if there is none, or an empty string outside a repository."""
    with suppress(DynctxError):
        return os.fsdecode(run_git(root, "rev-parse", "--abbrev-ref", "HEAD")).strip()
    return ""
