"""Saving the project's files under a name, and putting chosen ones back."""

import json
import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePath

from dynctx.checkpoints.git import Git
from dynctx.checkpoints.ignoring import outer_rules, tracked
from dynctx.errors import DynctxError
from dynctx.places import home, project_folder

LARGEST_FILE = 50_000_000
MOST_FILES = 200_000
MOST_BYTES = 3_000_000_000

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


@dataclass
class Remarks:
    """What a git tree can't say. It is the commit's message, as JSON."""

    left_out: list[str] = field(default_factory=list)
    """Files, and folders ending in a slash, that existed and were not saved. Nothing there is deleted by a restore."""
    exceptions: list[str] = field(default_factory=list)
    """Files among those whose state was saved after all, be it that they did not exist."""
    modes: dict[str, int] = field(default_factory=dict)
    time: float = 0
    version: int = 1

    def lacks(self, name: str) -> bool:
        places = (name, *(f"{folder}/" for folder in PurePath(name).parents))
        return name not in self.exceptions and not set(places).isdisjoint(self.left_out)


class Snapshots:
    """Methods block, and need `git.locked()`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git(project_folder(root) / "checkpoints", root)

    def names(self, prefix: str = "") -> list[str]:
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", f"refs/saved/{prefix}").split()

    def forget(self, names: Iterable[str]) -> None:
        self.git("update-ref", "-z", "--stdin", given=(r for n in names for r in (f"delete refs/saved/{n}", "")))
        self.git("gc", "--auto", "--quiet")

    def take(self, name: str, also: Collection[str] = ()) -> None:
        """All that is not ignored or too large, with `also`, and whatever has been saved before."""
        began, excludes = time.time(), self._excludes()
        plain = stat.S_IMODE((self.git.store / "info/outer").stat().st_mode)  # What a restored file gets anyway.
        usual = (plain, plain | (plain & 0o444) >> 2)
        new, known = self._new_files(excludes), set(self.git.records("ls-files", "-z"))
        found, remarks, size = {*known, *new, *also, *tracked(self.root)}, Remarks(time=began), 0
        kept: list[str] = []
        if len(found) > MOST_FILES:
            raise DynctxError(f"the project has over {MOST_FILES:,} files that are not ignored")
        folders: dict[str, bool] = {"": True}
        for path in sorted(found):
            with suppress(OSError):
                status = os.lstat(full := f"{self.root}/{path}")
                if stat.S_ISDIR(status.st_mode) or not self._is_plain(os.path.dirname(path), folders):  # noqa: PTH120
                    continue
                fits = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE and os.access(full, os.R_OK)
                (kept if fits or stat.S_ISLNK(status.st_mode) else remarks.left_out).append(path)
                size += status.st_size * fits
                if fits and stat.S_IMODE(status.st_mode) not in usual:
                    remarks.modes[path] = stat.S_IMODE(status.st_mode)
        if size > MOST_BYTES:
            raise DynctxError(f"the project has over {MOST_BYTES / 1e9:g} GB that are not ignored")
        self.git("update-index", "-z", "--force-remove", "--stdin", given=known.difference(kept))
        self.git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", given=kept)
        remarks.left_out += self.git.records("ls-files", "-z", "--others", "--ignored", "--directory", *excludes)
        self._commit(name, self.git("write-tree"), remarks)

    def copy(self, name: str, new: str) -> None:
        self.git("update-ref", _ref(new), _ref(name))

    def add(self, name: str, path: str) -> None:
        """Save a file that the snapshot left out, as it is now."""
        remarks = self.remarks(name)
        if not remarks.lacks(path) or self.git.records("--literal-pathspecs", "ls-tree", "-z", _ref(name), "--", path):
            return
        self.git("read-tree", _ref(name), spare=True)
        if (file := self.root / path).is_file():
            self.git("update-index", "-z", "--add", "--stdin", given=[path], spare=True)
            remarks.modes[path] = stat.S_IMODE(file.stat().st_mode)
        remarks.exceptions.append(path)
        self._commit(name, self.git("write-tree", spare=True), remarks)

    def remarks(self, name: str) -> Remarks:
        return Remarks(**json.loads(self.git("log", "-1", "--format=%B", _ref(name))))

    def changes(self, old: str, new: str) -> dict[str, str]:
        """For each file that differs, git's letter for how: A, D, M or T."""
        records = self.git.records("diff-tree", "-r", "-z", "--name-status", _ref(old), _ref(new))
        return dict(zip(records[1::2], records[::2], strict=True))

    def contents(self, name: str) -> dict[str, str]:
        """The hash of each file."""
        records = (record.split("\t", 1) for record in self.git.records("ls-tree", "-r", "-z", _ref(name)))
        return {path: about.rpartition(" ")[2] for about, path in records}

    def patch(self, old: str, new: str, *, to_apply: bool = False) -> bytes:
        text = self.git("diff-tree", "-r", "-p", "--binary" if to_apply else "--no-prefix", "-M", _ref(old), _ref(new))
        return os.fsencode(text)

    def restore(self, name: str, now: str, paths: Collection[str]) -> None:
        """Make `paths` as they were in the snapshot `name`. `now` is one just taken."""
        changes = {path: how for path, how in self.changes(name, now).items() if path in paths}
        for path in (path for path, how in changes.items() if how == "A"):
            (file := self.root / path).unlink(missing_ok=True)
            with suppress(OSError):  # Up to the first that is not empty.
                for folder in file.parents[: len(PurePath(path).parts) - 1]:
                    folder.rmdir()
        written = [path for path, how in changes.items() if how != "A"]
        self.git("read-tree", _ref(name), spare=True)
        self.git("checkout-index", "--force", "-z", "--stdin", given=written, spare=True)
        modes = self.remarks(name).modes
        for path in modes.keys() & written:
            (self.root / path).chmod(modes[path])

    def _new_files(self, excludes: list[str]) -> list[str]:
        """git stops at a nested repository, unless its index already has something in there."""
        while True:
            found = self.git.records("ls-files", "-z", "--others", *excludes)
            seeds = [f"{path}.dynctx-seed" for path in found if path.endswith("/")]
            if not seeds or set(seeds) <= set(self.git.records("ls-files", "-z")):
                break
            self.git("update-index", "-z", "--index-info", given=(f"100644 {_EMPTY_BLOB}\t{seed}" for seed in seeds))
        return found

    def _excludes(self) -> list[str]:
        ours = [f"/{home().relative_to(self.root)}/"] if home().is_relative_to(self.root) else []
        (file := self.git.store / "info/outer").write_bytes(os.fsencode("\n".join([*outer_rules(self.root), *ours])))
        return ["--exclude-standard", f"--exclude-from={file}"]

    def _is_plain(self, folder: str, known: dict[str, bool]) -> bool:
        """Whether no link lies on the way to it."""
        if folder not in known:
            above = self._is_plain(os.path.dirname(folder), known)  # noqa: PTH120
            known[folder] = above and not os.path.islink(f"{self.root}/{folder}")  # noqa: PTH114
        return known[folder]

    def _commit(self, name: str, tree: str, remarks: Remarks) -> None:
        self.git("update-ref", _ref(name), self.git.commit(tree.strip(), json.dumps(asdict(remarks))))


def _ref(name: str) -> str:
    return f"refs/saved/{name}"
