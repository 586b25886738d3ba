"""Searching a project from Python. It needs no model and no key."""

import gc
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.scope import Scope
from dynctx.codebase.indexes import Answer, Indexes
from dynctx.codebase.search.hits import Hit
from dynctx.errors import DynctxError
from dynctx.policy.project_settings import project_settings

if TYPE_CHECKING:
    from dynctx.codebase.symbols.places import Place

_MANY_OBJECTS = 10_000

_Item = TypeVar("_Item")


class Match(NamedTuple):
    """A matching line, without its line end. `path` is relative to the project."""

    path: str
    line: int
    text: str


class Codebase:
    """A project's indexes, which follow its files until it is closed. Its methods may be called from any thread.

    What an answer may lack, such as vectors or a file that failed to parse, is a warning on the logger `dynctx`.

    Args:
        root: The project folder.
        settings: Any setting, such as `grep_index="never"`. These win over files and variables.
    """

    def __init__(self, root: str | os.PathLike[str] = ".", **settings: Any) -> None:
        self._root = Path(root).resolve()
        if not self._root.is_dir():
            raise DynctxError(f"{self._root} is not a folder.")
        self._indexes = Indexes(self._root, project_settings(self._root, settings)[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any build and stop following the files."""
        self._indexes.close()

    def index(self, name: str | None = None, *, progress: Callable[[int, int], None] | None = None) -> None:
        """Build or update one index, or all, and wait for that. `progress` is told the files done and their total."""
        for each in self._indexes.named(name).values():
            each.build(progress)

    def grep(
        self,
        pattern: str,
        path: str | os.PathLike[str] | None = None,
        glob: str | Sequence[str] | None = None,
        *,
        ignore_case: bool = False,
        fixed: bool = False,
        word: bool = False,
        hidden: bool = False,
    ) -> list[Match]:
        """Return ripgrep's matches, by path and line. The options are its `-g`, `-i`, `-F`, `-w` and `--hidden`.

        `.git` stays out with `hidden` too. A bad pattern raises `DynctxError`.
        """
        globs = (glob,) if isinstance(glob, str) else tuple(glob or ())
        scope = Scope(self._root, (self._target(path),), globs, hidden=hidden)
        by_file: dict[str, list[Match]] = {}
        with _gc_paused():
            # The files are put in order afterwards, so that this work overlaps with ripgrep's or the helpers'.
            for name, numbers, texts in self._indexes.grep.search(Pattern((pattern,), ignore_case, fixed, word), scope):
                # This builds a `Match` for each line without running any Python code per line.
                rows = zip(repeat(name.removeprefix("./")), numbers, texts)
                by_file.setdefault(name, []).extend(map(tuple.__new__, repeat(Match), rows))
            return list(chain.from_iterable(map(by_file.__getitem__, sorted(by_file))))

    def search(self, query: str, k: int = 10, path: str | os.PathLike[str] | None = None) -> list[Hit]:
        """Return the `k` best hits in `path` for a question, a name or a whole issue. Builds a missing index first."""
        return _log_notes(self._indexes.search(query, k, self._root / path if path else None))

    def symbols(self, kind: str, name: str) -> list["Place"]:
        """Return the places that answer a question about `name`. Builds a missing index first.

        `kind` is def, refs, callers, callees, subclasses, implementations, blast or outline.
        """
        if kind.lower() == "conventions":
            raise DynctxError("Conventions are prose: use the command or the tool.")
        return _log_notes(self._indexes.symbols(kind, name))

    def _target(self, path: str | os.PathLike[str] | None) -> str:
        """Check `path`, and return it as an argument for ripgrep."""
        if path is None:
            return "."
        if not (place := self._root / path).exists():
            raise DynctxError(f"{place} does not exist.")
        if not (place.is_dir() or place.is_file()):
            raise DynctxError(f"{place} is not a regular file.")
        if not place.is_relative_to(self._root):
            return str(place)
        return "." if place == self._root else f"./{place.relative_to(self._root)}"


def _log_notes(answer: Answer[_Item]) -> list[_Item]:
    """Log the answer's notes as warnings, and return its items."""
    for note in answer.notes:
        logging.getLogger("dynctx").warning("%s", note)
    return answer.items


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector. Matches hold no cycles, and walking them would take half of a large search."""
    was_on = gc.isenabled()
    if was_on:
        gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # Thawing puts them in the oldest generation, so the next collection skips them too.
            gc.unfreeze()
        if was_on:
            gc.enable()
