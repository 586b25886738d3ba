"""Which files a search covers, and answering that without a walk."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from dynctx.workspace.ripgrep import Ripgrep
from dynctx.workspace.tree import Snapshot
from dynctx.workspace.walk import BOTH, DOTTED, PLAIN, VIEW_FLAGS

_PIECE = re.compile(
    r"(?:(?<=/)|^)\*\*/|(?<=/)\*\*$|\*(?!\*)|\[(?:[a-zA-Z0-9]|a-z|A-Z|[01]-9)+\]|\{[\w.,-]+\}|[\w./+@=~-]"
)
_WILD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_MOST_STARS = 6


@dataclass(frozen=True)
class Scope:
    """The files that a search covers, in terms of ripgrep's arguments. `names` are the globs of an ad hoc file type."""

    cwd: Path
    paths: tuple[str, ...] = (".",)
    globs: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    hidden: bool = False
    """Whether to cover dotfiles too. `.git` is still left out."""
    no_ignore: bool = False

    def flags(self) -> list[str]:
        """Return ripgrep's flags for this scope, without the paths."""
        flags = [f"--glob={glob}" for glob in self.globs] + [f"--type={name}" for name in self.types]
        for name in self.names:
            flags += [f"--type-add=wanted:{name}", "--type=wanted"]
        flags += VIEW_FLAGS[self.view]
        if self.no_ignore:
            flags.append("--no-ignore")
        return flags

    @property
    def narrows(self) -> bool:
        """Whether it covers only files of certain types or names."""
        return bool(self.types or self.names or any(not glob.startswith("!") for glob in self.globs))

    @property
    def view(self) -> int:
        return DOTTED if self.hidden else PLAIN


class Unmodelled(Exception):
    """Only ripgrep's own walk can tell what this scope covers."""


class Sieve:
    """Tests paths of the tree against a scope, without a walk. It is valid until the tree's layout changes."""

    def __init__(self, scope: Scope, root: Path, state: Snapshot) -> None:
        if scope.no_ignore or len(scope.paths) != 1:
            raise Unmodelled
        self._view = scope.view
        self._partial = state.partial
        self._cwd = _folder(root, scope.cwd)
        self.folder = _folder(root, scope.cwd / scope.paths[0])
        if self.folder not in state.folders or not self._partial.get(self.folder[:-1], BOTH) & self._view:
            raise Unmodelled
        self._printed_prefix = scope.paths[0].removesuffix("/") + "/"
        if scope.globs and self._cwd + self._printed_prefix.removeprefix("./") != self.folder:
            raise Unmodelled  # ripgrep matches globs against the path as it was written.
        self._globs = [(glob.startswith("!"), *_glob(glob.removeprefix("!"))) for glob in reversed(scope.globs)]
        self._has_wanted = not all(excludes for excludes, _, _ in self._globs)
        names = [*scope.names, *(name for kind in scope.types for name in _type_globs(kind))]
        self._names = re.compile("|".join(map(_regex, names)), re.DOTALL) if names else None
        wanted = [glob for glob in scope.globs if not glob.startswith("!")] or names
        # A quick first test: a wanted path ends in the text after some glob's last wildcard.
        self._endings = tuple(re.split(r"[*\]}/]", glob)[-1] for glob in wanted)
        self._entered: dict[str, bool] = {self.folder: True}
        widens = self._has_wanted or (self._names and self._view == PLAIN)
        self.extra = list(self._brought_back(state)) if widens else []
        """Files that the scope covers although its view lacks them."""

    def keep(self, paths: Iterable[str]) -> list[str]:
        """Return those of `paths` that the scope covers."""
        folder = self.folder
        view = self._view
        partial = self._partial
        if self._endings:
            paths = [path for path in paths if path.endswith(self._endings)]
        if folder:
            paths = [path for path in paths if path.startswith(folder)]
        kept = [path for path in paths if partial.get(path, BOTH) & view]
        return list(filter(self._passes, kept)) if self._globs or self._names else kept

    def spelt(self, path: str) -> str:
        """Return `path` as ripgrep's walk would print it."""
        return self._printed_prefix + path[len(self.folder) :]

    def _passes(self, path: str) -> bool:
        """Return whether the globs and file types include a file."""
        folder, slash, name = path.rpartition("/")
        wanted = self._glob_verdict(path, is_folder=False)
        if wanted is None:
            wanted = not self._has_wanted and (not self._names or bool(self._names.fullmatch(name)))
        return wanted and self._enters(folder + slash)

    def _enters(self, folder: str) -> bool:
        """Return whether no glob excludes the folder or one above it."""
        if (known := self._entered.get(folder)) is None:
            known = self._glob_verdict(folder[:-1], is_folder=True) is not False
            if known:
                parent = folder[: folder.rfind("/", 0, -1) + 1]
                known = self._enters(parent)
            self._entered[folder] = known
        return known

    def _glob_verdict(self, path: str, *, is_folder: bool) -> bool | None:
        """Return whether the last matching glob includes the path, or None if no glob matches."""
        for excludes, regex, folders_only in self._globs:
            if (is_folder or not folders_only) and regex.fullmatch(path, len(self._cwd)):
                return not excludes
        return None

    def _brought_back(self, state: Snapshot) -> Iterator[str]:
        """Yield the files outside the view that ripgrep searches anyway.

        A glob brings back the ignored entries that it matches, and a file type brings back the dotfiles.
        """
        for path, views in state.partial.items():
            if views & self._view or not (path.endswith(self._endings) and path.startswith(self.folder)):
                continue
            folder, slash, name = path.rpartition("/")
            if not state.partial.get(folder, BOTH) & self._view:
                continue
            if state.is_folder(folder + slash, name):
                if self._glob_verdict(path, is_folder=True):
                    raise Unmodelled
            elif state.is_file(folder + slash, name) and self._passes(path):
                by_type = views & DOTTED and self._names
                if by_type or self._glob_verdict(path, is_folder=False):
                    yield path


def _folder(root: Path, place: Path) -> str:
    """Return `place` as the tree writes a folder.

    A path with `..` or a link in it gives a key that the tree lacks, and so is left to ripgrep.
    """
    text = os.path.join(place, "")  # noqa: PTH118
    prefix = os.path.join(root, "")  # noqa: PTH118
    if not text.startswith(prefix):
        raise Unmodelled
    return text[len(prefix) :]


@lru_cache(256)
def _glob(glob: str) -> tuple[re.Pattern[str], bool]:
    """Compile a glob in gitignore's syntax. Return its regex, and whether it matches folders only."""
    body = glob.removesuffix("/")
    body = body.removeprefix("/") if "/" in body else f"**/{body}"
    if body.endswith("/**"):
        body += "/*"
    if not glob.strip("/") or "**/**" in body:
        raise Unmodelled
    return re.compile(_regex(body), re.DOTALL), glob.endswith("/")


def _regex(glob: str) -> str:
    """Translate a glob to a regex. Raise `Unmodelled` for any syntax that we might read differently from ripgrep."""
    pieces = _PIECE.findall(glob)
    if "".join(pieces) != glob or glob.count("*") > _MOST_STARS or re.search(r"\{,|,,|,\}|//", glob):
        raise Unmodelled
    return "".join(map(_translated, pieces))


def _translated(piece: str) -> str:
    if piece[0] == "{":
        return f"(?:{'|'.join(map(re.escape, piece[1:-1].split(',')))})"
    return piece if piece[0] == "[" else _WILD.get(piece) or re.escape(piece)


def _type_globs(name: str) -> list[str]:
    if name not in _types():
        raise Unmodelled
    return _types()[name]


@cache
def _types() -> dict[str, list[str]]:
    """Return the globs of each of ripgrep's file types."""
    rows = (row.decode().strip().partition(": ") for row in Ripgrep(Path("/"), []).raw("--type-list"))
    return {name: globs.split(", ") for name, _, globs in rows}
