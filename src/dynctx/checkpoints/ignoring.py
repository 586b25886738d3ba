"""What the user's own repository says should be saved: the files that it tracks, and the rules of folders above."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.workspace.git import run_git
from dynctx.workspace.hidden import repository_top

_LARGEST = 10_000_000


def tracked(root: Path) -> list[str]:
    """Some may match an ignore rule."""
    with suppress(DynctxError):  # It is no repository.
        return os.fsdecode(run_git(root, "ls-files", "-z")).split("\0")[:-1]
    return []


def outer_rules(root: Path) -> Iterator[str]:
    """As they would be written in `root`."""
    top = repository_top(root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    for folder, name in [(top, ".git/info/exclude"), *((folder, ".gitignore") for folder in above)]:
        if (file := folder / name).is_file():
            if file.stat().st_size > _LARGEST:
                raise DynctxError(f"{file} is over {_LARGEST:,} bytes")
            lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
            yield from filter(None, (_moved(line, root.relative_to(folder).parts) for line in lines))


def _moved(rule: str, way: tuple[str, ...]) -> str | None:
    """A rule with a slash before its end is tied to its folder."""
    sign, pattern = "!" * rule.startswith("!"), rule.removeprefix("!")
    if "/" not in pattern.rstrip("/ ") or rule.startswith("#"):
        return rule
    parts = pattern.removeprefix("/").split("/")
    for step in way:
        if parts[0] == "**":
            break
        if len(parts) < 2 or not fnmatchcase(step, parts.pop(0)):
            return None
    return f"{sign}/{'/'.join(parts)}" if parts[0] else None
