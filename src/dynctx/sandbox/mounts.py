"""What a sandboxed command may see and write, as bubblewrap's arguments. A later mount covers an earlier one."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from dynctx.config.paths import home, user_folder
from dynctx.errors import DynctxError

_CACHES = (
    ".npm .bun/install/cache .yarn/berry/cache .local/share/pnpm/store .cargo/registry .cargo/git go/pkg/mod "
    ".m2/repository .gradle/caches .nuget/packages .conda/pkgs"
).split()
_MOST_GUARDED = 1000  # bubblewrap's time grows with the square of the number of mounts.


@dataclass(frozen=True)
class View:
    """The files as one command sees them."""

    root: Path
    top: Path
    writable: Sequence[Path]
    read_only: Sequence[Path]
    unreadable: Sequence[Path]
    replaced: Mapping[Path, Path]
    """Files that appear with the content of another."""
    lent: Sequence[Path]
    """Folders that can be read although they lie among our own files."""
    scratch: Path
    """The one folder of ours that can be written."""


def mounts(view: View) -> list[str]:
    """Return bubblewrap's arguments. Raises `DynctxError` if there is too much to guard."""
    user = Path.home().resolve()
    temporary = _existing(Path(name) for name in ("/tmp", "/var/tmp", tempfile.gettempdir()))
    with suppress(OSError):
        platformdirs.user_cache_path().mkdir(exist_ok=True)
    caches = _existing([platformdirs.user_cache_path(), *(user / name for name in _CACHES)])
    granted = [view.root, *_existing([*view.writable, view.top / ".git"])]

    # Other sessions' ways to their MCP servers are covered whole, which still works if one has just ended.
    sessions = [socket.parent.resolve() for socket in Path(tempfile.gettempdir()).glob("dynctx-*/socket")]
    ours = [*_existing([home(), user_folder()]), *sessions]
    unseen = [path for path in _existing(view.unreadable) if not any(map(path.is_relative_to, ours))]
    around = [path for path in unseen if _holds_any(path, granted)]
    covered = _outermost(path for path in unseen if path not in around)
    sockets = [
        path for path in _sockets() if not any(map(path.is_relative_to, (view.root, *view.lent, *ours, *unseen)))
    ]

    read_only = _outermost(_existing(view.read_only))
    pinned = _folders_above([*read_only, *covered, *ours], [*granted, *temporary, *caches])
    if len(covered) + len(read_only) + len(pinned) > _MOST_GUARDED:
        raise DynctxError(
            f"The sandbox can guard {_MOST_GUARDED:,} paths, and the deny rules and ignore files match more. "
            "The user can name folders in place of their files, or you can set no_sandbox."
        )
    return [
        *("--ro-bind", "/", "/", "--dev", "/dev"),
        *_each("--ro-bind", pinned),
        *_each("--bind", temporary),
        *_each("--ro-bind", _existing([user, view.top])),
        *_each("--bind", caches),
        *(word for path in around for word in ("--tmpfs", str(path))),
        *_each("--bind", granted),
        *_each("--ro-bind", read_only),
        *(word for path, source in view.replaced.items() for word in ("--ro-bind", str(source), str(path))),
        *(word for path in (*covered, *sockets) for word in _cover(path)),
        *(word for folder in ours for word in ("--tmpfs", str(folder))),
        *_each("--ro-bind", _existing([*view.lent, *_environments_in(unseen)])),
        *_each("--bind", [view.scratch]),
        # Otherwise a write into a covered folder would seem to work, and be lost.
        *(word for path in covered if path.is_dir() for word in ("--remount-ro", str(path))),
    ]


def hiding(hidden: Sequence[Path], kept: Sequence[Path]) -> list[str]:
    """Return bubblewrap's arguments that hide some paths, but for those `kept` in them, and confine nothing else."""
    covered = _outermost(_existing(hidden))
    inside = [path for path in _existing([*kept, *_environments_in(covered)]) if any(map(path.is_relative_to, covered))]
    return [
        "--dev-bind",
        "/",
        "/",
        *(word for path in covered for word in _cover(path)),
        *_each("--bind", inside),
        "--",
    ]


def _environments_in(folders: Sequence[Path]) -> list[Path]:
    """Hiding a folder must not take away the Python that is on the PATH."""
    tops = (Path(entry).parent for entry in os.get_exec_path())
    return [top for top in tops if any(map(top.is_relative_to, folders)) and (top / "pyvenv.cfg").is_file()]


def _folders_above(paths: Iterable[Path], tops: Sequence[Path]) -> list[Path]:
    """Return the writable folders on the way to `paths`, so that no guarded file is moved away with its folder.

    A folder that is a mount point anywhere in the sandbox can't be renamed. These mounts are made first and then
    covered, so they are never crossed, and moving a file from one folder to another still works.
    """
    above = {folder for path in paths for folder in path.parents}
    return sorted(folder for folder in above if any(folder != top and folder.is_relative_to(top) for top in tops))


def _outermost(paths: Iterable[Path]) -> list[Path]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))


def _sockets() -> list[Path]:
    """A read-only mount does not stop a connection, and Docker, tmux or D-Bus would run anything that is asked."""
    rows = (row.split(None, 7) for row in Path("/proc/net/unix").read_bytes().splitlines())
    listed = {Path(os.fsdecode(row[7])) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    found = _existing([*listed, *Path("/run").glob("*.sock")])
    return [path for path in found if _is_open_socket(path) and not path.is_relative_to("/dev")]


def _is_open_socket(path: Path) -> bool:
    """One in another user's private folder is out of reach as it is, even for root, and can't be mounted on."""
    with suppress(OSError):
        user = os.getuid()
        groups = {os.getgid(), *os.getgroups()}
        return stat.S_ISSOCK(path.stat().st_mode) and all(
            each.st_mode & (0o100 if each.st_uid == user else 0o010 if each.st_gid in groups else 0o001)
            for each in map(os.stat, path.parents)
        )
    return False


def _holds_any(folder: Path, paths: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _cover(path: Path) -> tuple[str, ...]:
    return ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))


def _each(flag: str, paths: Iterable[Path]) -> Iterator[str]:
    return (word for path in paths for word in (flag, str(path), str(path)))


def _existing(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(path.resolve() for path in paths if os.path.exists(path) and path != Path("/")))  # noqa: PTH110
