"""Guarded files that git can show although they are not on the disk: deleted ones, and those of other branches."""

import os
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.policy.guards import Guards
from dynctx.workspace.git import run_git
from dynctx.workspace.stamps import UNSETTLED, stamp

MOST_COMMITS = 1000
_CHANGE_WITH_THE_REFS = ("logs/HEAD", "FETCH_HEAD", "packed-refs", "refs/heads")


class History:
    """Lists the latest commits of all branches again whenever one of them may have moved."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._stamps: list[int] | None = None
        self._names: list[Path] = []
        self._guarded: list[Path] | None = None

    def rules_changed(self) -> None:
        self._guarded = None

    def absent(self) -> list[Path]:
        """Return the files of recent commits that may not be read, and were not on the disk when these were listed."""
        guards = self._guards
        stamps = [stamp(f"{guards.top}/.git/{name}") for name in _CHANGE_WITH_THE_REFS]
        if stamps != self._stamps or UNSETTLED in stamps:
            self._stamps = stamps
            self._guarded = None
            with suppress(DynctxError):  # It is no repository.
                words = ("log", "--all", f"-{MOST_COMMITS}", "--no-renames", "--format=", "--name-only", "-z")
                names = set(os.fsdecode(run_git(guards.top, *words)).split("\0")) - {""}
                self._names = [guards.top / each for each in names if not os.path.lexists(f"{guards.top}/{each}")]
        if self._guarded is None:
            hidden = guards.hidden_files()
            self._guarded = sorted(
                path
                for path in self._names
                if guards.deny.for_path("read", path, is_folder=False) or hidden.hider(path)
            )
        return self._guarded
