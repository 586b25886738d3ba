"""Which files are worth saving: what the user's repository tracks and ignores, and what tools can make again."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.workspace.git import run_git
from dynctx.workspace.hidden import repository_top

CACHES = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
DEPENDENCIES = ("node_modules", ".venv")
TEMPORARY_PREFIX = ".dynctx-undo-"
"""How the names start of the files that an undo keeps in the project while it works."""

_BUILD_FOLDERS = {"build", "dist", "target", "out", "obj", "coverage", "htmlcov", ".next", ".cache", ".tox", ".gradle"}
_BUILD_ENDINGS = (".o", ".a", ".so", ".pyc", ".class", ".log", ".tmp", ".pid", ".swp", ".coverage", "-wal", "-shm")
_LARGEST = 10_000_000


def is_generated(path: str) -> bool:
    """Return whether an unsaved path has the name of something that a program makes, not a person."""
    folders = set(path.split("/")[:-1])
    return path.endswith(_BUILD_ENDINGS) or not folders.isdisjoint({*_BUILD_FOLDERS, *CACHES, *DEPENDENCIES, ".git"})


def tracked(root: Path) -> list[str]:
    """Return the files that the user's repository tracks. Some may match an ignore rule."""
    with suppress(DynctxError):  # It is no repository.
        return os.fsdecode(run_git(root, "ls-files", "-z")).split("\0")[:-1]
    return []


def outer_rules(root: Path) -> Iterator[str]:
    """Yield the ignore rules of the folders above `root`, as they would be written in `root`."""
    top = repository_top(root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    for folder, name in [(top, ".git/info/exclude"), *((folder, ".gitignore") for folder in above)]:
        if (file := folder / name).is_file():
            if file.stat().st_size > _LARGEST:
                raise DynctxError(f"{file} is over {_LARGEST:,} bytes")
            lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
            yield from filter(None, (_rule_for_subfolder(line, root.relative_to(folder).parts) for line in lines))


def _rule_for_subfolder(rule: str, way: tuple[str, ...]) -> str | None:
    """Rewrite an ignore rule for the subfolder reached by `way`, or return None if it can't match there.

    Only a rule with a slash before its end is tied to its folder. Any other stays as it is.
    """
    sign = "!" if rule.startswith("!") else ""
    pattern = rule.removeprefix("!")
    if "/" not in pattern.rstrip("/ ") or rule.startswith("#"):
        return rule
    parts = pattern.removeprefix("/").split("/")
    for step in way:
        if parts[0] == "**":
            break
        if len(parts) < 2 or not fnmatchcase(step, parts.pop(0)):
            return None
    return f"{sign}/{'/'.join(parts)}" if parts[0] else None
