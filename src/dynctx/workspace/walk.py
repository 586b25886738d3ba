"""ripgrep's walk, which decides what files count.

It is made in two views: with ripgrep's defaults, and with dotfiles but not `.git`.
"""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dynctx.workspace.ripgrep import Ripgrep

PLAIN, DOTTED = 1, 2
BOTH = PLAIN | DOTTED
VIEW_FLAGS = {PLAIN: (), DOTTED: ("--hidden", "--glob=!.git")}

_IGNORED = re.compile(r"ignoring \./(.*?): Ignore\(IgnoreMatch\(", re.DOTALL)
_NEEDS_NO_ESCAPE = re.compile(r"[\w./+@=-]+", re.ASCII)
_MOST_LEFT_OUT = 2000


@dataclass(frozen=True)
class _View:
    files: set[str]
    ignored: set[str]
    """From ripgrep's log, which alone tells an ignored folder from one that has no file yet."""


class Walk:
    """`passed_by` are folders, each ending in a slash, that the caller will not ask about."""

    def __init__(self, root: Path, passed_by: Iterable[str], flags: list[str]) -> None:
        self.left_out = set(islice(filter(_NEEDS_NO_ESCAPE.fullmatch, passed_by), _MOST_LEFT_OUT))
        globs = [f"--glob=!/{folder}" for folder in self.left_out]
        with ThreadPoolExecutor() as pool:
            self._plain, self._dotted = pool.map(lambda own: _view(root, [*own, *globs, *flags]), VIEW_FLAGS.values())

    def file_views(self, path: str) -> int:
        return PLAIN * (path in self._plain.files) | DOTTED * (path in self._dotted.files)

    def folder_views(self, path: str) -> int:
        """The views that enter the folder, of those that reach it."""
        logged = os.fsencode(path).decode(errors="replace")
        return PLAIN * (logged not in self._plain.ignored) | DOTTED * (logged not in self._dotted.ignored)


def _view(root: Path, flags: list[str]) -> _View:
    names, log = Ripgrep(root, ["."], flags).listing_and_log()
    return _View({name[2:] for name in names}, set(_IGNORED.findall(log)))
