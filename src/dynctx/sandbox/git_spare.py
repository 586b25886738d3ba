"""A spare copy of a `.git` folder. Objects never change, so theirs are hard links and take no room."""

import filecmp
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.workspace.git import run_git
from dynctx.workspace.stamps import differing, stamp

OURS = "dynctx"
"""The folder in `.git` that holds the spare copies."""

_NOT_COPIED = re.compile(rf"{OURS}|.*\.lock|hooks|commondir|(.*/)?(objects/(\w+/)?tmp_\w+|lfs/(tmp|incomplete))")
_NEVER_REMOVED_BY_GIT = re.compile(
    r"modules|lfs|(modules/(?!.*/(refs|logs|worktrees)/).+/)?(HEAD|index|packed-refs|refs|logs|objects)"
)
_OBJECT = re.compile(r"(modules/.+/)?objects/([0-9a-f]{2}/[0-9a-f]+|pack/.*\.(pack|idx))")


class Spare:
    """Follows `folder` into `copy`, and tells damage from git's own work."""

    def __init__(self, folder: Path, copy: Path) -> None:
        self._folder = folder
        self._copy = copy
        self._stamps: dict[str, int] = {}
        """Of each folder, and of each file that is not an object, by its path in `.git`."""

    def update(self) -> None:
        """Make the copy equal to the folder as it is now."""
        try:
            for name in sorted(differing(str(self._folder), self._stamps)) if self._stamps else [""]:
                self._follow(name)
        except OSError:
            self._stamps.clear()
            raise

    def is_needed(self) -> bool:
        """Whether something has gone or been spoilt since the last update that git itself would have kept."""
        if not self._copy.is_dir() or not (changed := differing(str(self._folder), self._stamps)):
            return False
        folders = (name for name in changed if (self._copy / name).is_dir())
        gone = [name for folder in folders for name in self._missing_from(folder)]
        if any(map(_NEVER_REMOVED_BY_GIT.fullmatch, gone)):
            return True
        objects = filter(None, map(_OBJECT.fullmatch, gone))
        if not all(map(self._has_its_history, {match[1] or "" for match in objects})):
            return True
        if self._has_lost_a_branch([name for name in gone if name.startswith("refs/")]):
            return True
        # Listing a folder again is no change, and an index is rewritten by any `git status`.
        rewritten = [name for name in changed if name != "index" and (self._copy / name).is_file()]
        return (bool(gone or rewritten) and not self._has_its_head()) or not self._has_an_index()

    def restore(self) -> list[str]:
        """Put back every file, and return the paths in `.git` that had been changed or removed.

        What a command added stays, and what it overwrote is kept in `.git/dynctx/`.
        """
        restored = []
        for parent, _, files in os.walk(self._copy):
            folder = self._folder / Path(parent).relative_to(self._copy)
            if folder != self._folder and (folder.is_symlink() or not folder.is_dir()):
                self._set_aside(folder)
                folder.mkdir()
            folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
            for name in files:
                path = str((folder / name).relative_to(self._folder))
                if _is_object(path):
                    with suppress(FileExistsError):
                        os.link(f"{parent}/{name}", folder / name)
                        restored.append(path)
                elif not _is_same(Path(parent, name), folder / name):
                    self._set_aside(folder / name)
                    shutil.copy2(f"{parent}/{name}", folder / name)
                    restored.append(path)
        return restored

    def _follow(self, name: str) -> None:
        source = self._folder / name
        target = self._copy / name
        self._stamps.pop(name, None)
        try:
            mode = (source.lstat() if name else source.stat()).st_mode
            if stat.S_ISDIR(mode):
                self._follow_folder(name)
            elif not stat.S_ISREG(mode):
                _remove(target)
            elif _is_object(name):
                os.link(source, target)
            else:
                self._stamps[name] = stamp(str(source))
                _remove(target)
                shutil.copy2(source, target)
        except (FileNotFoundError, NotADirectoryError):
            _remove(target)

    def _follow_folder(self, name: str) -> None:
        source = self._folder / name
        target = self._copy / name
        self._stamps[name] = stamp(str(source))
        if not target.is_dir():
            _remove(target)
            target.mkdir(parents=True)
        present = {each.name for each in source.iterdir()}
        copied = {each.name for each in target.iterdir()}
        for entry in copied - present:
            _remove(target / entry)
        for entry in present - copied:
            if not _NOT_COPIED.fullmatch(inner := f"{name}/{entry}".lstrip("/")):
                self._follow(inner)

    def _missing_from(self, folder: str) -> list[str]:
        present = set()
        if not folder or not (self._folder / folder).is_symlink():
            with suppress(OSError), os.scandir(self._folder / folder) as entries:
                present = {entry.name for entry in entries if not entry.is_symlink()}
        return [f"{folder}/{entry}".lstrip("/") for entry in set(os.listdir(self._copy / folder)) - present]  # noqa: PTH208

    def _has_its_history(self, module: str) -> bool:
        """`git gc` removes objects too, but keeps all that the earlier branches and tags lead to."""
        try:
            tips = _git(self._copy / module, "rev-parse", "--all")
            _git(self._folder / module, "rev-list", "--objects", "--quiet", "--indexed-objects", "--stdin", given=tips)
        except DynctxError:
            return False
        return True

    def _has_lost_a_branch(self, gone: list[str]) -> bool:
        """When git removes a branch's file, it either packs the branch or removes its log too."""
        logs = {name: log for name in gone if (log := self._folder / "logs" / name).is_file()}
        if not logs:
            return False
        try:
            tips = _git(self._folder, "for-each-ref", "--format=%(objectname) %(refname)").splitlines()
        except DynctxError:
            return True
        last_entries = ((name, log.read_bytes().splitlines()[-1:]) for name, log in logs.items())
        return any(last[0].split()[1] + b" " + os.fsencode(name) not in tips for name, last in last_entries if last)

    def _has_its_head(self) -> bool:
        """HEAD must lead to a commit, unless it did not before, or the earlier branch was left for a new orphan."""
        if _is_commit(self._folder, "HEAD"):
            return True
        if not _succeeds(self._folder, "symbolic-ref", "HEAD"):
            return not (_is_commit(self._copy, "HEAD") or _succeeds(self._copy, "symbolic-ref", "HEAD"))
        if not _is_commit(self._copy, "HEAD"):
            return True
        earlier = _git(self._copy, "rev-parse", "--symbolic-full-name", "HEAD").strip()
        return earlier == b"HEAD" or _is_commit(self._folder, os.fsdecode(earlier))

    def _has_an_index(self) -> bool:
        if not (self._copy / "index").exists():
            return True
        if not (index := self._folder / "index").is_file():
            return False
        with index.open("rb") as file:
            return file.read(4) == b"DIRC"

    def _set_aside(self, path: Path) -> None:
        if os.path.lexists(path):
            place = self._folder / OURS / "replaced" / path.relative_to(self._folder)
            _remove(place)
            place.parent.mkdir(parents=True, exist_ok=True)
            path.rename(place)


def _is_object(name: str) -> bool:
    """Git LFS keeps its files under `objects` too."""
    parts = name.split("/")
    return "objects" in parts[:-1] and not {"refs", "logs", "info"}.intersection(parts)


def _is_same(copy: Path, file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and filecmp.cmp(copy, file, shallow=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def _git(folder: Path, *words: str, given: bytes = b"") -> bytes:
    variables = {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(folder), "GIT_NO_LAZY_FETCH": "1"}
    return run_git("/", *words, variables=variables, given=given)


def _succeeds(folder: Path, *words: str) -> bool:
    try:
        _git(folder, *words)
    except DynctxError:
        return False
    return True


def _is_commit(folder: Path, name: str) -> bool:
    return _succeeds(folder, "rev-parse", "--verify", f"{name}^{{commit}}")
