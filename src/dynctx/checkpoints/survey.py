"""A walk that notes whatever a snapshot does not save, so that undo never takes such a file for a new one."""

import os
import stat
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from dynctx.checkpoints.ignoring import CACHES, DEPENDENCIES, TEMPORARY_PREFIX
from dynctx.checkpoints.records import Remarks, Stamp, current_stamp, folders_of, stamp_of
from dynctx.config.paths import home

MOST_STAMPS_IN_A_FOLDER = 5_000
MOST_STAMPS = 20_000


class Survey:
    """Fills in the stamps and the folders of `remarks`. It reads no file's content."""

    def __init__(self, root: Path, saved: Set[str], remarks: Remarks, usual_folder_mode: int) -> None:
        self._root = root
        self._saved = saved
        self._remarks = remarks
        self._usual_folder_mode = usual_folder_mode
        self._holding = folders_of(saved)
        self._home = str(home())

    def run(self) -> None:
        """Walk the project, and note every file and folder that is not saved."""
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            for entry in self._entries(prefix, self._remarks.stamps) or ():
                path = prefix + entry.name
                if path in self._saved:
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    _stamp_file(entry, path, self._remarks.stamps)
                elif path in self._holding:
                    waiting.append(f"{path}/")
                    if (mode := self._mode(path)) != self._usual_folder_mode:
                        self._remarks.folders[path] = mode
                else:
                    self._note_unsaved_folder(path)

    def _note_unsaved_folder(self, top: str) -> None:
        """Stamp each file in a folder of which nothing is saved, or only the folder if it has too many."""
        allowance = min(MOST_STAMPS_IN_A_FOLDER, MOST_STAMPS - len(self._remarks.stamps))
        stamps: dict[str, Stamp] = {}
        folders: dict[str, int] = {}
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            if (whole := self._stamp_as_a_whole(folder)) is not None:
                stamps[f"{folder}/"] = whole
                continue
            entries = self._entries(f"{folder}/", stamps)
            if entries is None:
                continue
            allowance -= len(entries)
            if entries and allowance < 0:
                self._remarks.stamps[f"{top}/"] = current_stamp(self._root / top) or ()
                return
            if (mode := self._mode(folder)) != self._usual_folder_mode or not entries:
                folders[folder] = mode
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}/{entry.name}")
                else:
                    _stamp_file(entry, f"{folder}/{entry.name}", stamps)
        self._remarks.stamps |= stamps
        self._remarks.folders |= folders

    def _stamp_as_a_whole(self, folder: str) -> Stamp | None:
        """Return the stamp of a folder that is not to be looked into, or None for any other."""
        name = folder.rpartition("/")[2]
        if name.lower() == ".git":
            # git writes this file once, so it tells a repository that was replaced from one that was used.
            return current_stamp(self._root / folder / "description") or ()
        if name in DEPENDENCIES:
            return current_stamp(self._root / folder) or ()
        if name in CACHES or f"{self._root}/{folder}" == self._home:
            return ()
        return None

    def _entries(self, prefix: str, stamps: dict[str, Stamp]) -> list[os.DirEntry[str]] | None:
        """List a folder. If that can't be done, note it in `stamps` and return None."""
        try:
            with os.scandir(f"{self._root}/{prefix}") as entries:
                return [entry for entry in entries if not entry.name.startswith(TEMPORARY_PREFIX)]
        except OSError as error:
            if not prefix:
                raise
            if not isinstance(error, FileNotFoundError):
                stamps[prefix] = ()
            return None

    def _mode(self, folder: str) -> int:
        with suppress(OSError):
            return stat.S_IMODE(os.lstat(f"{self._root}/{folder}").st_mode)
        return self._usual_folder_mode


def _stamp_file(entry: os.DirEntry[str], path: str, stamps: dict[str, Stamp]) -> None:
    try:
        stamps[path] = stamp_of(entry.stat(follow_symlinks=False))
    except FileNotFoundError:
        pass
    except OSError:
        stamps[path] = ()
