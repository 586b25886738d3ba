"""Taking out of a store what must not be there, and what nobody can go back to. All of it needs `git.locked()`."""

import time

from dynctx.checkpoints.snapshots import Snapshots
from dynctx.store.checkpoints import is_running
from dynctx.store.retention import SECONDS_PER_DAY


def prune(snapshots: Snapshots, retention_days: float, quota: int) -> None:
    """Drop concealed files, and the snapshots of sessions that are gone, too old or, oldest first, over the quota.

    The latest session's snapshots and those of running sessions are not dropped for the quota.
    """
    folder = snapshots.git.folder
    deadline = time.time() - retention_days * SECONDS_PER_DAY
    sessions = sorted(folder.sessions(), key=lambda session: session.last_used(), reverse=True)
    kept = [session for session in sessions if session.last_used() > deadline or is_running(session)]
    forgot = _forget_all_but(snapshots, {session.id for session in kept})
    screen(snapshots, repack=forgot)
    while len(kept) > 1 and _size(snapshots) > quota:
        newer = kept[: len(kept) // 2]
        if _forget_all_but(snapshots, {session.id for session in sessions if session in newer or is_running(session)}):
            _collect_garbage(snapshots, repack=True)
        kept = newer


def screen(snapshots: Snapshots, *, repack: bool = False) -> None:
    """Remove the bytes of every concealed file: one that was hidden later, or that an earlier release saved."""
    git = snapshots.git
    conceals = snapshots.concealer()

    def concealed(path: str) -> bool:
        return conceals(f"{snapshots.root}/{path}")

    if indexed := [path for path in git.records("ls-files", "-z") if concealed(path)]:
        git.folder.screened.unlink(missing_ok=True)
        git("update-index", "-z", "--force-remove", "--stdin", given=indexed)
    # This names each blob once, which is enough to tell whether any snapshot has to be read.
    paths = (line.partition(" ")[2] for line in git("rev-list", "--objects", "--all").splitlines())
    if any(concealed(path) for path in paths if path):
        git.folder.screened.unlink(missing_ok=True)
    if not git.folder.screened.exists():
        repack = True
        for name in snapshots.names():
            snapshot = snapshots.load(name)
            if paths_to_drop := [path for path in snapshot.files if concealed(path)]:
                for path in paths_to_drop:
                    # Sixteen bits of the hash show whether a turn changed the file, and give nothing of it away.
                    snapshot.remarks.stamps[path] = (0, int(snapshot.files[path].blob[:4], 16))
                remarks = snapshot.remarks
                remarks.exceptions = [path for path in remarks.exceptions if path not in paths_to_drop]
                snapshots.amend(name, remarks, remove=paths_to_drop)
    _collect_garbage(snapshots, repack=repack)
    git.folder.screened.touch()


def _forget_all_but(snapshots: Snapshots, sessions: set[str]) -> bool:
    """Forget the snapshots of every other session, and return whether there were any."""
    names = [name for name in snapshots.names() if name.partition("/")[0] not in sessions]
    if names:
        snapshots.forget(names)
    return bool(names)


def _collect_garbage(snapshots: Snapshots, *, repack: bool) -> None:
    """Delete the objects that no snapshot uses. Only a store of an earlier release has packs."""
    git = snapshots.git
    if repack and any((git.store / "objects/pack").glob("*.pack")):
        git("repack", "-a", "-d", "-q")
    git("prune", "--expire=now")


def _size(snapshots: Snapshots) -> int:
    """Return the bytes that the store's objects take on the disk."""
    counts = dict(line.split(": ") for line in snapshots.git("count-objects", "-v").splitlines())
    return (int(counts["size"]) + int(counts["size-pack"])) * 1024
