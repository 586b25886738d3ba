"""Letting sandboxed commands use git, without letting them harm the repository or read hidden files through it.

Hooks and configuration are mounted read-only. The rest of `.git` has to be writable for git to commit, so a spare
copy is kept out of the sandbox's sight, and put back if a command destroys something.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from dynctx.errors import DynctxError
from dynctx.sandbox.git_spare import OURS, Spare
from dynctx.sandbox.repairs import make_folder_within
from dynctx.text import first_few
from dynctx.workspace.git import run_git
from dynctx.workspace.git_hooks import GitHooks
from dynctx.workspace.stamps import same, stamp

_RUN_BY_GIT = ("config", "config.worktree", "hooks", "commondir")
_SUBMODULE = re.compile(r"(modules/.+?)/(?:(?:objects|refs|logs|info|hooks)/.*|[^/]+)")
_MOST_PARTS_NAMED = 8


@dataclass
class GitView:
    """The mounts that one repository needs."""

    read_only: list[Path] = field(default_factory=list)
    unreadable: list[Path] = field(default_factory=list)
    replaced: dict[Path, Path] = field(default_factory=dict)


class Repository:
    """One `.git` folder, for the length of a session. Our files for it lie in `.git/dynctx/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tree = folder.parent
        self._hooks = GitHooks(self._tree)
        self._own = folder / OURS / secrets.token_hex(4)
        self._lock = _lock_of(self._own)
        self._spare = Spare(folder, self._own / "spare")
        self._redirected = os.path.lexists(folder / "commondir")
        self._kept = False
        self._untracked: tuple[list[str], int] | None = None
        """Names that git was found not to track, and the stamp of its index at that time."""

    def prepare(self, unreadable: Sequence[Path], in_history: Sequence[Path]) -> GitView:
        """Get ready for a command. If no spare copy can be made, all of `.git` is read-only to it."""
        try:
            if not self._lock.is_locked:
                self._take_over()
            self._spare.update()
        except OSError:
            self._kept = False
            return GitView(read_only=[self.folder, *self._hooks.paths()], unreadable=[self.folder / OURS])
        self._kept = True
        view = GitView([*self._run_by_git(), *self._hooks.paths()], [self.folder / OURS])
        names = self._names_of(unreadable)
        absent = self._names_of(in_history)
        if names or absent:
            view.replaced = self._instructions_to_pass_over(names, absent)
        if names:
            self._freeze(names)
        return view

    def repair(self) -> list[str]:
        """Clear up after a command, and return a sentence if it had damaged the repository."""
        if not self._redirected:
            with suppress(OSError):  # This file would have git take its configuration from elsewhere.
                (self.folder / "commondir").unlink()
        restored = self._spare.restore() if self._kept and self._spare.is_needed() else None
        self._thaw(self._own)
        if restored is None:
            return []
        text = f"{self.folder} may not be destroyed or replaced from the sandbox, so it was put back as it was"
        if parts := sorted({_part_of(path) for path in restored}):
            text += f": {first_few(parts, _MOST_PARTS_NAMED)}"
        return [f"{text}."]

    def close(self) -> None:
        if self._lock.is_locked:
            shutil.rmtree(self._own, ignore_errors=True)
            self._lock.release()
            with suppress(OSError):  # Another session may be using it.
                self._own.parent.rmdir()

    def _take_over(self) -> None:
        """Make our folder, and finish for any session that was killed in the middle of a command."""
        if (self.folder / OURS).is_symlink():
            raise NotADirectoryError(self.folder / OURS)
        for left in (lock.parent for lock in self.folder.glob(f"{OURS}/*/lock")):
            with suppress(Timeout), _lock_of(left).acquire(blocking=False):
                if not (self.folder / "HEAD").exists():
                    Spare(self.folder, left / "spare").restore()
                self._thaw(left)
                shutil.rmtree(left, ignore_errors=True)
        self._own.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()

    def _run_by_git(self) -> Iterator[Path]:
        """Yield what would make the user's next `git` command run a program."""
        modules = (file.parent for depth in (1, 2, 3) for file in self.folder.glob(f"modules/{'*/' * depth}HEAD"))
        for folder in (self.folder, *(module for module in modules if (module / "config").is_file())):
            make_folder_within(folder / "hooks", self.folder.resolve())
            yield from (folder / name for name in _RUN_BY_GIT)
        for folder in self.folder.glob("worktrees/*"):
            yield from (folder / name for name in _RUN_BY_GIT)

    def _names_of(self, paths: Sequence[Path]) -> list[str]:
        return [str(path.relative_to(self._tree)) for path in paths if path.is_relative_to(self._tree)]

    def _instructions_to_pass_over(self, names: list[str], absent: list[str]) -> dict[Path, Path]:
        """In the sandbox, git ignores the files that it can't read, and shows no diff of their committed versions."""
        if not make_folder_within(self.folder / "info", self.folder.resolve()):
            return {}
        patterns = [re.sub(r"[\\*?\[]", r"\\\g<0>", f"/{name}") for name in (*names, *absent)]
        patterns = [re.sub(r"\s", "?", pattern) for pattern in patterns]
        added = {
            "exclude": patterns[: len(names)],
            "attributes": [f"{pattern}{inside} -diff" for pattern in patterns for inside in ("", "/**")],
        }
        replaced = {}
        for name, lines in added.items():
            if not (file := self.folder / "info" / name).is_symlink():
                file.open("ab").close()
                (self._own / name).write_bytes(file.read_bytes() + os.fsencode("\n".join(["", *lines, ""])))
                replaced[file] = self._own / name
        return replaced

    def _freeze(self, names: list[str]) -> None:
        """Mark the tracked ones `skip-worktree` for now. Otherwise git would take them for changed or deleted."""
        index = stamp(str(self.folder / "index"))
        if self._untracked and self._untracked[0] == names and same(self._untracked[1], index):
            return
        with suppress(DynctxError):  # The user's git holds the index. The mounts still guard the files.
            listed = run_git(self._tree, "--literal-pathspecs", "ls-files", "-t", "-z", "--", *names)
            if tracked := b"".join(row[2:] + b"\0" for row in listed.split(b"\0") if row.startswith(b"H ")):
                with (self._own / "frozen").open("ab") as frozen:
                    frozen.write(tracked)
                run_git(self._tree, "update-index", "--skip-worktree", "-z", "--stdin", given=tracked)
            else:
                self._untracked = (names, index)

    def _thaw(self, own: Path) -> None:
        with suppress(FileNotFoundError, DynctxError):  # If git fails, the list stays for the next try.
            names = map(os.fsdecode, filter(None, (own / "frozen").read_bytes().split(b"\0")))
            still_tracked = run_git(self._tree, "--literal-pathspecs", "ls-files", "-z", "--", *names)
            run_git(self._tree, "update-index", "--no-skip-worktree", "-z", "--stdin", given=still_tracked)
            (own / "frozen").unlink()


def _part_of(path: str) -> str:
    """Name the part of a repository that a file in `.git` belongs to: a submodule, a ref or a top-level entry."""
    if match := _SUBMODULE.fullmatch(path):
        return match[1]
    return path if path.startswith("refs/") else path.partition("/")[0]


def _lock_of(own: Path) -> FileLock:
    return FileLock(own / "lock", thread_local=False)
