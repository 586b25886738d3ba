"""Which of many files a listing or a search must leave out."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from dynctx.policy.rules import Rules
from dynctx.workspace.hidden import HiddenFiles, repository_top


def file_concealer(root: Path, deny: Iterable[str]) -> Callable[[str], bool]:
    """A test on absolute paths that hold no link, for one search. It is quick where no rule reaches."""
    hidden, rules = HiddenFiles(repository_top(root)), Rules(deny, root)
    denies = bool(rules.of_kind("read"))

    @cache
    def conceals(name: str) -> bool:
        if hidden.reaches_by_name(name.rpartition("/")[0]) and hidden.hider(Path(name)):
            return True
        return denies and bool(rules.for_path("read", Path(name)))

    return conceals
