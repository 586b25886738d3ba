"""Changing many files so that all of the changes happen, or none.

New contents are first written beside their places, which is where a full disk or a read-only folder shows. Then each
old file is renamed aside and each new one into place. Nothing is deleted before `finish`, so `roll_back` can always
put things as they were. The steps are logged before the first is taken, so another process can do either after a kill.
"""

import errno
import json
import os
import secrets
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dynctx.checkpoints.ignoring import TEMPORARY_PREFIX
from dynctx.checkpoints.records import EXECUTABLE_MODE, LINK_MODE, Saved, Stamp, current_stamp, parents
from dynctx.errors import DynctxError
from dynctx.store.atomic import write_atomically


@dataclass
class Steps:
    """The changes that a swap makes, as they are stored in its log. Paths are relative to the project."""

    session: str
    checkpoint: int
    asides: dict[str, str]
    """Each file that is to go, with the name that it has meanwhile."""
    staged: dict[str, str]
    """Each file that is to come, with the name under which it is written."""
    removed_folders: dict[str, int]
    made_folders: dict[str, int | None]
    stamps: dict[str, list[int]] | None = None
    """The stamp of each staged file. It is None until all are written, and until then the project is unchanged."""
    version: int = 1


class Swap:
    """One change of many files. Call `stage` and `apply`, and then either `finish` or `roll_back`."""

    def __init__(self, root: Path, log: Path, steps: Steps) -> None:
        self._root = root
        self._log = log
        self.steps = steps

    @classmethod
    def pending(cls, root: Path, log: Path) -> "Swap | None":
        """Return the swap that was begun and neither finished nor rolled back, if there is one."""
        return cls(root, log, Steps(**json.loads(log.read_bytes()))) if log.exists() else None

    def stage(self, files: Mapping[str, Saved], contents: Iterable[bytes]) -> None:
        """Write the new contents under their temporary names. `contents` is in the order of `files`."""
        self._write_log()
        stamps = {}
        for (path, file), content in zip(files.items(), contents, strict=True):
            temporary = self._root / self.steps.staged[path]
            try:
                _write(temporary, file, content, self._root / path)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self._root / path)) from error
            stamps[path] = list(current_stamp(temporary) or ())
        self.steps.stamps = stamps
        self._write_log()

    def apply(self, expected: Mapping[str, Stamp | None]) -> None:
        """Put the staged files in place. `expected` has the stamps that the old files had when they were saved."""
        root = self._root
        steps = self.steps
        for path, aside in steps.asides.items():
            (root / path).rename(root / aside)
            if current_stamp(root / aside) != expected[path]:
                raise DynctxError(f"{path} changed just now")
        for folder in sorted(steps.removed_folders, reverse=True):
            with suppress(OSError):  # It is not empty. If it is in a file's place, that file fails below.
                (root / folder).rmdir()
        for folder in sorted(steps.made_folders):
            (root / folder).mkdir()
        for path, temporary in steps.staged.items():
            if os.path.lexists(root / path):
                raise FileExistsError(errno.EEXIST, "Something else is in its place", str(root / path))
            (root / temporary).rename(root / path)

    def finish(self) -> None:
        """Delete the old files, and give the new folders their permissions."""
        for aside in self.steps.asides.values():
            with suppress(OSError):
                (self._root / aside).unlink()
        for folder, mode in sorted(self.steps.made_folders.items(), reverse=True):
            if mode is not None:
                with suppress(OSError):
                    (self._root / folder).chmod(mode)
        self._log.unlink()

    def roll_back(self) -> None:
        """Put everything as it was, however far the swap got. It is safe to repeat, and spares later edits."""
        root = self._root
        steps = self.steps
        for path, temporary in steps.staged.items():
            if os.path.lexists(root / temporary):
                (root / temporary).unlink()
            elif self._is_placed(path):
                (root / path).unlink()
        if steps.stamps is not None:
            self._put_back_old_files()
        self._log.unlink(missing_ok=True)

    def _is_placed(self, path: str) -> bool:
        """Return whether the file at `path` is the staged one, and nobody has written to it."""
        steps = self.steps
        if path in steps.asides and not os.path.lexists(self._root / steps.asides[path]):
            return False
        return steps.stamps is not None and current_stamp(self._root / path) == tuple(steps.stamps[path])

    def _put_back_old_files(self) -> None:
        """Restore the old folders, and rename each old file back into its place."""
        root = self._root
        steps = self.steps
        for folder in sorted(steps.made_folders, reverse=True):
            if _is_folder(root, folder):
                with suppress(OSError):  # The user has put something there since.
                    (root / folder).rmdir()
        remade = [folder for folder in sorted(steps.removed_folders) if not os.path.lexists(root / folder)]
        for folder in remade:
            with suppress(OSError):
                (root / folder).mkdir()
        for path, aside in steps.asides.items():
            if not os.path.lexists(root / aside):
                continue
            place = root / path
            if os.path.lexists(place) or not place.parent.is_dir():
                # The user has changed the place since a kill. Both versions stay.
                place = (root / aside).with_name(f"{place.name[:200]}.before-undo-{secrets.token_hex(2)}")
            (root / aside).rename(place)
        for folder in reversed(remade):
            with suppress(OSError):
                (root / folder).chmod(steps.removed_folders[folder])

    def _write_log(self) -> None:
        write_atomically(self._log, json.dumps(vars(self.steps)).encode(), 0o600)


def plan_steps(
    root: Path,
    session: str,
    checkpoint: int,
    *,
    going: Collection[str],
    coming: Collection[str],
    unwanted_folders: Collection[str],
    wanted_folders: Mapping[str, int | None],
) -> Steps:
    """Choose the temporary names, and the folders that have to be made and removed."""
    removed = {
        folder: stat.S_IMODE((root / folder).lstat().st_mode)
        for folder in unwanted_folders
        if folder not in wanted_folders and _is_folder(root, folder)
    }
    made = {folder: mode for folder, mode in wanted_folders.items() if not _is_folder(root, folder)}

    def temporary(path: str) -> str:
        """Name a file in the nearest folder that lasts, so that it is on the same file system as `path`."""
        folder = next((each for each in parents(path) if each not in removed and each not in made), ".")
        return f"{folder}/{TEMPORARY_PREFIX}{secrets.token_hex(8)}"

    asides = {path: temporary(path) for path in going}
    staged = {path: temporary(path) for path in coming}
    return Steps(session, checkpoint, asides, staged, removed, made)


def _is_folder(root: Path, folder: str) -> bool:
    """Return whether it is a real folder, reached through no link."""
    return all(
        os.path.isdir(root / step) and not os.path.islink(root / step)  # noqa: PTH112, PTH114
        for step in (folder, *parents(folder))
    )


def _write(temporary: Path, file: Saved, content: bytes, replaced: Path) -> None:
    """Create `temporary` with a saved file's content and permissions, and the owner of the file it will replace."""
    if file.git_mode == LINK_MODE:
        os.symlink(content, temporary)  # noqa: PTH211
        return
    mode = 0o777 if file.git_mode == EXECUTABLE_MODE else 0o666
    if file.permissions is not None:
        mode = 0o600
    with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
        with suppress(OSError):  # There is no old file, or we may not give the new one away.
            owner = replaced.lstat()
            os.fchown(stream.fileno(), owner.st_uid, owner.st_gid)
        stream.write(content)
        stream.flush()
        if file.permissions is not None:
            os.fchmod(stream.fileno(), file.permissions)
        os.fsync(stream.fileno())
