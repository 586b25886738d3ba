"""What the user's own repository says should be saved: the files that it tracks, and the rules of folders above."""

import os
import subprocess
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from dynctx.workspace.hidden import repository_top


def tracked(root: Path) -> list[str]:
    """Some may match an ignore rule."""
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
    listed = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True).stdout
    return os.fsdecode(listed).split("\0")[:-1]


def outer_rules(root: Path) -> Iterator[str]:
    """As they would be written in `root`."""
    top = repository_top(root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    for folder, name in [(top, ".git/info/exclude"), *((folder, ".gitignore") for folder in above)]:
        if (file := folder / name).is_file():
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
