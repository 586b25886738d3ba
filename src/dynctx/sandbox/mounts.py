"""What a sandboxed command may see and write, as bubblewrap's arguments. A later mount covers an earlier one."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from dynctx.errors import DynctxError
from dynctx.places import home, user_folder
from dynctx.workspace.git import run_git
from dynctx.workspace.hidden import IGNORE_FILES, repository_top

_CACHES = (
    ".npm .bun/install/cache .yarn/berry/cache .local/share/pnpm/store .cargo/registry .cargo/git go/pkg/mod "
    ".m2/repository .gradle/caches .nuget/packages .conda/pkgs"
).split()
_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .config/gh .config/gcloud "
    ".cargo/credentials.toml .cache/huggingface/token .cursor/mcp.json"
).split()
_POLICY_FILES = (".dynctx", ".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", *IGNORE_FILES)
_RUN_BY_GIT = ("config", "config.worktree", "hooks", "commondir")


def mounts(
    root: Path, writable: Sequence[Path], hidden: Sequence[Path], readable: Sequence[Path], scratch: Path
) -> list[str]:
    """`readable` and `scratch` are reached although they lie among our own files; only `scratch` is written."""
    user = Path.home().resolve()
    temporary = _existing(Path(name) for name in ("/tmp", "/var/tmp", tempfile.gettempdir()))
    with suppress(OSError):
        platformdirs.user_cache_path().mkdir(exist_ok=True)
    caches = _existing([platformdirs.user_cache_path(), *(user / name for name in _CACHES)])
    ours = _existing([home(), user_folder()])
    top = repository_top(root)
    granted = [root, *_existing([*writable, top / ".git"])]
    unseen = _existing([*(user / name for name in _CREDENTIALS), *hidden])
    around = [path for path in unseen if _holds_any(path, granted)]
    apart = [path for path in unseen if path not in around]
    secret = [path for path in apart if not any(folder in apart for folder in path.parents)]
    # Other sessions' ways to their MCP servers are covered whole, which still works if one has just ended.
    ours += [socket.parent.resolve() for socket in Path(tempfile.gettempdir()).glob("dynctx-*/socket")]
    sockets = [path for path in _sockets() if not any(map(path.is_relative_to, (root, *readable, *ours, *unseen)))]
    guarded = _existing([*(root / name for name in _POLICY_FILES), *_git_files(top)])
    return [
        *("--ro-bind", "/", "/", "--dev", "/dev"),
        *_each("--bind", temporary),
        *_each("--ro-bind", _existing([user, top])),
        *_each("--bind", caches),
        *(word for path in around for word in _cover(path)),
        *_each("--bind", [*granted, *_folders_above([*guarded, *ours], granted)]),
        *_each("--ro-bind", guarded),
        *(word for path in (*secret, *sockets) for word in _cover(path)),
        *(word for folder in ours for word in ("--tmpfs", str(folder))),
        *_each("--ro-bind", _existing([*readable, *_environments_in(hidden)])),
        *_each("--bind", [scratch]),
    ]


def _environments_in(folders: Sequence[Path]) -> list[Path]:
    """Hiding a folder must not take away the Python that is on the PATH."""
    tops = (Path(entry).parent for entry in os.get_exec_path())
    return [top for top in tops if any(map(top.is_relative_to, folders)) and (top / "pyvenv.cfg").is_file()]


def _git_files(root: Path) -> Iterator[Path]:
    """What would make the user's next `git` command run a program."""
    if not (git := root / ".git").is_dir():
        yield git  # In a worktree it is a file that names the real folder.
        return
    with suppress(OSError):
        (git / "hooks").mkdir(exist_ok=True)
    modules = (config.parent for depth in (1, 2, 3) for config in git.glob(f"modules/{'*/' * depth}config"))
    for folder in (git, *git.glob("worktrees/*"), *modules):
        yield from (folder / name for name in _RUN_BY_GIT)
    if (config := git / "config").is_file() and b"hookspath" in config.read_bytes().lower():
        with suppress(DynctxError):
            if name := os.fsdecode(run_git("/", "config", "--file", str(config), "core.hooksPath")).strip():
                yield root / name


def _folders_above(paths: Iterable[Path], tops: Sequence[Path]) -> list[Path]:
    """A mount point can't be renamed. Without these, a guarded file could be moved away with its folder."""
    above = {folder for path in paths for folder in path.parents}
    return sorted(folder for folder in above if any(folder != top and folder.is_relative_to(top) for top in tops))


def _sockets() -> list[Path]:
    """A read-only mount does not stop a connection, and Docker, tmux or D-Bus would run anything that is asked."""
    rows = (row.split(None, 7) for row in Path("/proc/net/unix").read_bytes().splitlines())
    listed = {Path(os.fsdecode(row[7])) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    found = _existing([*listed, *Path("/run").glob("*.sock")])
    return [path for path in found if _is_open_socket(path) and not path.is_relative_to("/dev")]


def _is_open_socket(path: Path) -> bool:
    """One in another user's private folder is out of reach as it is, even for root, and can't be mounted on."""
    with suppress(OSError):
        user, groups = os.getuid(), {os.getgid(), *os.getgroups()}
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
