"""Which of many files a listing or a search must leave out."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from dynctx.policy.rules import Rules
from dynctx.workspace.hidden import HiddenFiles, repository_top


def concealer(root: Path, rules: Rules) -> Callable[[str | Path], bool]:
    """A test on absolute paths that hold no link, for one search or listing. It is quick where no rule reaches."""
    hidden, denies = HiddenFiles(repository_top(root)), bool(rules.of_kind("read"))

    hidden.reach(repository_top(root))  # A misnamed ignore file is refused, where the quick test would miss it.

    @cache
    def conceals(name: str) -> bool:
        if hidden.reaches_by_name(name.rpartition("/")[0]) and hidden.hider(Path(name), os.path.isdir(name)):  # noqa: PTH112
            return True
        return denies and bool(rules.for_path("read", Path(name)))

    return lambda path: conceals(str(path))
