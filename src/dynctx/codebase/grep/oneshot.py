"""Choosing the quickest ripgrep command with a command line's exact output, for a process that searches once."""

import os
from contextlib import suppress
from pathlib import Path

from dynctx.codebase.grep.arguments import Arguments, understood
from dynctx.codebase.grep.manager import index_file, worth_indexing
from dynctx.codebase.grep.plan import plan
from dynctx.errors import DynctxError
from dynctx.workspace.tree import Tree
from dynctx.workspace.workers import cores

_FEWEST_FILES_A_CORE = 25_000
_USUAL_BYTES_A_FILE = 2000
"""The usual size of the index, divided by its number of files."""


def quickest(words: list[str], root: Path, *, always: bool, piped: bool) -> tuple[list[str], bool]:
    """Return the arguments to give ripgrep, and whether the index should be built or merged now.

    Loading the index and sweeping the tree take one core, where ripgrep has them all. Only a large search repays that.
    """
    arguments = understood(words, root)
    file = index_file(root)
    if not arguments or (piped and arguments.names_no_path):
        return words, False
    if not always and (arguments.scope.paths not in ((".",), ("./",)) or arguments.scope.narrows):
        return words, False
    fewest = 0 if always else _FEWEST_FILES_A_CORE * cores()
    if not file.exists():
        return words, always or worth_indexing(root, fewest)
    with suppress(OSError, DynctxError):
        if file.stat().st_size >= fewest * _USUAL_BYTES_A_FILE:
            return _narrowed(words, arguments, root)
    return words, False


def _narrowed(words: list[str], arguments: Arguments, root: Path) -> tuple[list[str], bool]:
    """Do as `quickest` does, using the index to name only the files that may match."""
    from dynctx.codebase.grep.index import Index
    from dynctx.codebase.grep.index_file import Damaged
    from dynctx.codebase.grep.signatures import probes

    if not (planned := plan(arguments.pattern)) or probes(planned.need) is None:
        return words, False
    tree = Tree(root, watch=False)
    try:
        index = Index(tree, index_file(root))
    except Damaged:
        return words, True
    os.utime(index_file(root).parent)  # Unused indexes expire.
    return index.narrowed(arguments, update=False) or words, index.wants_merging
