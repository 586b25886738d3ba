"""A live session's checkpoints: the files before and after each turn that may change one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from dynctx.checkpoints.pruning import prune
from dynctx.checkpoints.reversal import Reversal
from dynctx.checkpoints.snapshots import Snapshots
from dynctx.checkpoints.undoing import PRESENT, Undoer, settle, snapshot_name
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError

_HEAD_START_SECONDS = 1.0
"""How long the turn's first request has to itself, before the files are saved while the model answers."""

_T = TypeVar("_T")


class Checkpoints:
    """Saves the project's files around each turn of a live session, and undoes turns.

    The work is done in order on one thread. A snapshot that fails is reported through `warn`.
    """

    def __init__(self, snapshots: Snapshots, session: str, settings: Settings, warn: Callable[[str], None]) -> None:
        self._snapshots = snapshots
        self._undoer = Undoer(snapshots, session)
        self._session = session
        self._settings = settings
        self._warn = warn
        self._worker = ThreadPoolExecutor(1, "dynctx-checkpoints")
        self._timer: asyncio.TimerHandle | None = None
        self._saving: Future[None] | None = None
        self._number = 0
        """The running turn's checkpoint, or 0 if there is none."""
        self._touched = False
        self._written: set[str] = set()
        """The files that tools have written. They are saved even if they are ignored."""
        self._used = False

    def begin(self, number: int, *, ahead: bool) -> None:
        """Start a turn. With `ahead`, the files are saved before a tool has to wait for that."""
        self._number = number
        self._touched = False
        self._saving = None
        if ahead:
            self._timer = asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._start_saving)

    async def saved(self) -> None:
        """Wait for the turn's first snapshot. Call it before anything that may change a file."""
        if not self._number:
            return
        try:
            await asyncio.shield(asyncio.wrap_future(self._start_saving()))
            self._touched = True
        except (DynctxError, OSError) as error:
            self._number = 0
            self._warn(f"Undo won't restore this turn's files: {_clause(error)}.")

    async def track_file(self, file: Path) -> None:
        """Make sure that the checkpoint covers `file`, even if it is ignored. Call it before a tool writes there."""
        root = self._snapshots.root
        if not self._number or not file.is_relative_to(root):
            return
        path = file.relative_to(root)
        if ".git" in (part.lower() for part in path.parts):
            return
        self._written.add(str(path))
        try:
            await self._run(partial(self._snapshots.cover, self._name(self._number), str(path)))
        except (DynctxError, OSError) as error:
            self._warn(f"Undo may not restore {path}: {_clause(error)}.")

    async def end(self) -> None:
        """Save the files as the turn leaves them, if a tool may have changed one."""
        if self._timer:
            self._timer.cancel()
        number = self._number
        self._number = 0
        if not number or not self._touched:
            return
        try:
            await asyncio.shield(self._take_on_worker(self._name(number, "after")))
        except (DynctxError, OSError) as error:
            self._warn(
                f"The files could not be saved after this turn: {_clause(error)}. "
                "Undo will leave alone whatever changes from now on."
            )

    async def preview(self, number: int, ended: float) -> Reversal:
        """Return what going back to checkpoint `number` would do. `ended` is the time of that turn's last event."""
        return await self._run(partial(self._undoer.preview, number, ended))

    async def reverse(
        self, number: int, ended: float, agreed: Reversal, as_turn: int, record: Callable[[], None]
    ) -> None:
        """Undo a turn with `Undoer.reverse` on the worker thread. `record` is called on the event loop."""
        loop = asyncio.get_running_loop()

        async def record_here() -> None:
            record()

        def record_from_worker() -> None:
            asyncio.run_coroutine_threadsafe(record_here(), loop).result()

        await self._run(partial(self._undoer.reverse, number, ended, agreed, as_turn, record_from_worker))

    async def patch(self) -> str:
        """Return all that has changed since the session's first snapshot."""

        def work() -> str:
            names = self._snapshots.names(self._session)
            numbers = {int(name.split("/")[1].split("-")[0]) for name in names} - {PRESENT}
            if not numbers:
                return ""
            self._snapshots.take(self._name(PRESENT), self._written)
            return self._snapshots.patch(self._name(min(numbers)), self._name(PRESENT)).decode(errors="replace")

        return await self._run(work)

    async def close(self) -> None:
        """End the turn, prune the store if it was used, and stop the worker thread."""
        await self.end()
        if self._used:
            with suppress(DynctxError, OSError):  # The next session tries again.
                await self._run(
                    partial(prune, self._snapshots, self._settings.retention_days, self._settings.total_quota)
                )
        await asyncio.to_thread(self._worker.shutdown)

    def _start_saving(self) -> Future[None]:
        """Start the turn's first snapshot unless that was done already, and return its future."""
        if not self._saving:
            number = self._number

            def work() -> None:
                # An undo that was rolled back may have left snapshots with this number.
                self._snapshots.forget([self._name(number), self._name(number, "after")])
                self._take(self._name(number))

            self._saving = self._submit(work)
        return self._saving

    async def _take_on_worker(self, name: str) -> None:
        await self._run(partial(self._take, name))

    def _take(self, name: str) -> None:
        """Take a snapshot, with a second try for whatever else a busy project may have broken."""
        written = frozenset(self._written)
        try:
            self._snapshots.take(name, written)
        except (DynctxError, OSError):
            self._snapshots.take(name, written)

    def _name(self, number: int, side: str = "before") -> str:
        return snapshot_name(self._session, number, side)

    def _submit(self, work: Callable[[], _T]) -> Future[_T]:
        """Queue `work` to run with the store locked, after any unfinished undo has been settled."""

        def locked() -> _T:
            with self._snapshots.git.locked():
                settle(self._snapshots)
                return work()

        self._used = True
        return self._worker.submit(locked)

    async def _run(self, work: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(self._submit(work))


def _clause(error: Exception) -> str:
    """Return an error's message without its full stop, to be used inside a sentence."""
    return str(error).rstrip(".")
