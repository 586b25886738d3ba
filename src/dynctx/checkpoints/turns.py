"""A session's checkpoints: the files before and after each turn, and what it takes to reverse one."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from dynctx.checkpoints.snapshots import LARGEST_FILE, Snapshots
from dynctx.errors import DynctxError
from dynctx.store.sessions import list_sessions

_T = TypeVar("_T")


@dataclass(frozen=True)
class Reversal:
    """What going back to a checkpoint would do to the files."""

    restored: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    changed_since: list[str] = field(default_factory=list)
    """Those of the above that were changed again after the turn. That change would be discarded."""
    unsaved: list[str] = field(default_factory=list)
    """Files that the turn changed and that stay as they are, as one side was ignored, too large or elsewhere."""
    saved: bool = True
    """False if the turn has no checkpoint of the files."""


class Checkpoints:
    """The work is done in order on one thread, so saving overlaps the model's first answer."""

    def __init__(self, root: Path, session: str, retention_days: float, warn: Callable[[str], None]) -> None:
        self._snapshots = Snapshots(root)
        self._session = session
        self._retention_days = retention_days
        self._warn = warn
        self._worker = ThreadPoolExecutor(1, "dynctx-checkpoints")
        self._saving: Future[None] | None = None
        self._number = 0
        self._touched = False
        self._extra: set[str] = set()
        self._problem = ""

    def begin(self, number: int) -> None:
        self._number, self._touched = number, False
        self._saving = self._submit(partial(self._snapshots.take, self._name(number), frozenset(self._extra)))

    async def saved(self) -> None:
        """Wait for the checkpoint, before anything that may change a file."""
        saving, self._saving, self._touched = self._saving, None, True
        try:
            if saving:
                await asyncio.shield(asyncio.wrap_future(saving))
        except (DynctxError, OSError) as error:
            self._number = 0
            if self._problem != str(error):
                self._problem = str(error)
                self._warn(f"Undo won't restore this turn's files: {error}.")

    async def cover(self, file: Path) -> None:
        """Before a tool writes `file`, which may be an ignored one."""
        if self._number and file.is_relative_to(root := self._snapshots.root):
            path = file.relative_to(root)
            if ".git" not in (part.lower() for part in path.parts):
                self._extra.add(str(path))
                await self._do(partial(self._snapshots.add, self._name(self._number), str(path)))

    def end(self) -> None:
        """If no tool could change a file, whatever changed meanwhile was the user's doing."""
        before, after = self._name(self._number), self._name(self._number, "after")
        if self._number and self._touched:
            self._submit(partial(self._snapshots.take, after, frozenset(self._extra)))
        elif self._number:
            self._submit(partial(self._snapshots.copy, before, after))
        self._number = 0

    async def reversal(self, number: int) -> Reversal:
        return await self._do(partial(self._reversal, number, self._name(0)))

    async def reverse(self, number: int, agreed: Reversal, as_turn: int) -> None:
        """It is saved as a turn of its own, so that it can be reversed too."""

        def work() -> None:
            now = self._name(as_turn)
            if self._reversal(number, now) != agreed:
                raise DynctxError("The files have changed again, so nothing was done. Try once more.")
            if agreed.saved:
                self._snapshots.restore(self._name(number), now, {*agreed.restored, *agreed.deleted})
                self._snapshots.take(self._name(as_turn, "after"), agreed.restored)

        await self._do(work)

    async def patch(self) -> str:
        """All that has changed since the first checkpoint."""

        def work() -> str:
            numbers = {int(name.split("/")[1].split("-")[0]) for name in self._snapshots.names(self._session)} - {0}
            if not numbers:
                return ""
            self._snapshots.take(self._name(0), self._extra)
            return self._snapshots.patch(self._name(min(numbers)), self._name(0)).decode(errors="replace")

        return await self._do(work)

    async def close(self) -> None:
        if self._snapshots.git.store.exists():
            self._submit(self._expire)
        await asyncio.to_thread(self._worker.shutdown)

    def _reversal(self, number: int, now: str) -> Reversal:
        snapshots, before, after = self._snapshots, self._name(number), self._name(number, "after")
        names = snapshots.names(self._session)
        if before not in names:
            return Reversal(saved=False)
        snapshots.take(now, self._extra)
        differing = snapshots.changes(before, now)
        # A turn that was killed has no end, so any change may be the user's.
        by_turn = snapshots.changes(before, after) if after in names else differing
        since = snapshots.changes(after, now) if after in names else differing
        then, present = snapshots.remarks(before), snapshots.remarks(now)
        paths = sorted(by_turn.keys() & differing.keys())
        deleted = [path for path in paths if differing[path] == "A" and not then.lacks(path)]
        if older := [path for path in deleted if os.lstat(snapshots.root / path).st_mtime < then.time]:
            # Older than the turn, so it was moved here. If that was from where we save nothing, this is its only copy.
            saved, held = set(snapshots.contents(before).values()), snapshots.contents(now)
            deleted = sorted({*deleted} - {path for path in older if held[path] not in saved})
        going = set(deleted)
        restored = [
            path for path in paths if differing[path] in "MT" or (differing[path] == "D" and self._is_free(path, going))
        ]
        unsaved = {*paths} - {*restored} - going
        unsaved |= {path for path in {*present.left_out} - {*then.left_out} if self._is_large(path)}
        unsaved |= {path for path in {*then.left_out} - {*paths} if not os.path.lexists(snapshots.root / path)} - {
            *snapshots.contents(before)
        }
        return Reversal(restored, deleted, [p for p in paths if p in since and p not in unsaved], sorted(unsaved))

    def _is_free(self, path: str, going: set[str]) -> bool:
        """Whether writing it replaces nothing but files that are saved and will be deleted."""
        root = self._snapshots.root
        file = root / path
        ways = (step for step in file.parents if step != root and step.is_relative_to(root))
        blockers = [step for step in ways if step.is_symlink() or step.is_file()]
        if file.is_dir() and not blockers:
            blockers = [each for each in file.rglob("*") if each.is_symlink() or not each.is_dir()]
        elif os.path.lexists(file) and not blockers:
            blockers = [file]
        return all(str(each.relative_to(root)) in going for each in blockers)

    def _is_large(self, path: str) -> bool:
        return (file := self._snapshots.root / path).is_file() and file.stat().st_size > LARGEST_FILE

    def _expire(self) -> None:
        deadline = time.time() - self._retention_days * 86400
        live = {each.id for each in list_sessions(self._snapshots.root) if each.last_used() > deadline}
        self._snapshots.forget(name for name in self._snapshots.names() if name.partition("/")[0] not in live)

    def _name(self, number: int, side: str = "before") -> str:
        return f"{self._session}/{number}-{side}"

    def _submit(self, work: Callable[[], _T]) -> Future[_T]:
        def locked() -> _T:
            with self._snapshots.git.locked():
                return work()

        return self._worker.submit(locked)

    async def _do(self, work: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(self._submit(work))
