"""ripgrep's walk, which decides what files count.

There are two views of the files: PLAIN has ripgrep's defaults, and DOTTED adds dotfiles but not `.git`.
A set of views is an int with a bit for each.
"""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dynctx.workspace.ripgrep import Ripgrep

PLAIN = 1
DOTTED = 2
BOTH = PLAIN | DOTTED
VIEW_FLAGS = {PLAIN: (), DOTTED: ("--hidden", "--glob=!.git")}

_IGNORED = re.compile(r"ignoring \./(.*?): Ignore\(IgnoreMatch\(", re.DOTALL)
_NEEDS_NO_ESCAPE = re.compile(r"[\w./+@=-]+", re.ASCII)
_MOST_LEFT_OUT = 2000


@dataclass(frozen=True)
class _View:
    files: set[str]
    ignored: set[str]
    """The ignored paths, from ripgrep's log. Only the log tells an ignored folder from one that has no file yet."""


class Walk:
    """One listing of the tree in both views.

    `passed_by` are folders, each ending in a slash, that the caller will not ask about, so the walk may skip them.
    """

    def __init__(self, root: Path, passed_by: Iterable[str], flags: list[str]) -> None:
        self.left_out = set(islice(filter(_NEEDS_NO_ESCAPE.fullmatch, passed_by), _MOST_LEFT_OUT))
        globs = [f"--glob=!/{folder}" for folder in self.left_out]
        with ThreadPoolExecutor() as pool:
            self._plain, self._dotted = pool.map(lambda own: _view(root, [*own, *globs, *flags]), VIEW_FLAGS.values())

    def file_views(self, path: str) -> int:
        """Return the views that have the file."""
        plain = PLAIN if path in self._plain.files else 0
        dotted = DOTTED if path in self._dotted.files else 0
        return plain | dotted

    def folder_views(self, path: str) -> int:
        """Return the views that would enter the folder, if they reach it."""
        logged = os.fsencode(path).decode(errors="replace")
        plain = 0 if logged in self._plain.ignored else PLAIN
        dotted = 0 if logged in self._dotted.ignored else DOTTED
        return plain | dotted


def _view(root: Path, flags: list[str]) -> _View:
    names, log = Ripgrep(root, ["."], flags).listing_and_log()
    return _View({name.removeprefix("./") for name in names}, set(_IGNORED.findall(log)))
