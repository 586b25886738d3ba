"""The files that steer ripgrep's walk, and noticing that one has changed."""

import os
import re
from contextlib import closing, suppress
from pathlib import Path

from dynctx.workspace.ripgrep import Ripgrep
from dynctx.workspace.stamps import ABSENT, same, stamp

IGNORE_NAMES = (".gitignore", ".ignore", ".rgignore")
REPOSITORY_NAMES = (".git", ".jj")
RULE_NAMES = frozenset(IGNORE_NAMES + REPOSITORY_NAMES)

_PRESENT = 2
"""The stamp of a `.git` or `.jj` that exists."""
_EXCLUDES_FILE = re.compile(r'^\s*excludesfile\s*=\s*"?\s*(\S+?)\s*"?\s*$', re.IGNORECASE | re.MULTILINE)

Stamps = dict[str, int]


def outer_rules(root: Path) -> Stamps:
    """Stamp the ignore files above `root`, and git's global ones, whether they exist or not."""
    files = [path for folder in root.parents for path in _possible_in(folder)]
    user = Path("~").expanduser()
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or user / ".config") / "git"
    configs = [user / ".gitconfig", settings / "config", Path("/etc/gitconfig")]
    configs += [Path(name) for key in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if (name := os.environ.get(key))]
    found = _stamped([*files, *configs, settings / "ignore"])
    named = (name for config in configs for name in _EXCLUDES_FILE.findall(_text(config)))
    return found | _stamped([root / name.replace("~", str(user)) for name in named])


def inner_rules(folder: Path) -> tuple[Stamps, Stamps]:
    """Stamp a folder's own ignore files.

    The first result has those whose change a watch on the folder reports, and the second those that it would miss.
    """
    watched: list[Path] = []
    unwatched = _excludes(folder) if (folder / ".git").exists() else []
    for file in (folder / name for name in IGNORE_NAMES):
        with suppress(OSError):
            if file.is_symlink() or file.stat().st_nlink > 1:
                unwatched.append(file)
            else:
                watched.append(file)
    return _stamped(watched), _stamped(unwatched)


def changed(rules: Stamps) -> bool:
    """Return whether any of the files differs from its stamp."""
    for path, known in rules.items():
        if known == ABSENT:
            # Most are absent, and `access` says so without the cost of an exception.
            if os.access(path, os.F_OK):
                return True
        elif not same(known, _stamp(path)):
            return True
    return False


def _possible_in(folder: Path) -> list[Path]:
    """Return every path in `folder` that would affect the walk if it existed."""
    paths = [folder / name for name in sorted(RULE_NAMES)]
    if (folder / ".git").exists():
        paths += _excludes(folder)
    return paths


def _excludes(folder: Path) -> list[Path]:
    """Return the repository's exclude file. In a worktree or a submodule, `.git` is a file that leads to it."""
    git = folder / ".git"
    if git.is_file():
        git = folder / _text(git).removeprefix("gitdir:").strip()
        git /= _text(git / "commondir").strip()
    return [git / "info/exclude"]


def _stamped(files: list[Path]) -> Stamps:
    return {str(file): _stamp(str(file)) for file in files}


def _stamp(path: str) -> int:
    """Stamp a file. For a `.git` or `.jj`, only whether it exists matters."""
    found = stamp(path)
    return _PRESENT if found != ABSENT and path.rpartition("/")[2] in REPOSITORY_NAMES else found


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
    except OSError:
        return ""


def all_ignored(folder: Path) -> str:
    """Return an explanation if `folder` has files and ignore rules leave out every one, or else an empty string."""

    def has_files(*flags: str) -> bool:
        with closing(Ripgrep(folder, ["."], flags).files()) as files:
            return next(files, None) is not None

    if has_files() or not has_files("--no-ignore"):
        return ""
    if has_files("--no-ignore-parent"):
        return (
            "Every file here is ignored, by a rule in a folder above. To search them, run `git init` in the project, "
            "or give it a file `.ignore` with the line `!*`."
        )
    return "Every file here is ignored, so none was searched."
