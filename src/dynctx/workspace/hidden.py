"""Files that the user has hidden from the agent, in gitignore syntax."""

from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from dynctx.errors import DynctxError
from dynctx.workspace.text import require_text

IGNORE_FILES = (".dynctxignore", ".cursorignore")


class HiddenFiles:
    """A view of the ignore files for one question or one listing: each folder's are looked up once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._rules: dict[Path, list[tuple[Path, GitIgnoreSpec]]] = {}
        self._folders: dict[Path, Path | None] = {root: None}

    def hider(self, path: Path, is_folder: bool = False) -> Path | None:
        """The ignore file that hides `path`, if any does. Links are not followed."""
        if path == self._root or not path.is_relative_to(self._root):
            return None
        if path.parent not in self._folders:
            self._folders[path.parent] = self.hider(path.parent, True)
        if hider := self._folders[path.parent]:
            return hider
        for file, spec in self._rules_in(path.parent):
            verdict = spec.check_file(f"{path.relative_to(file.parent)}{'/' * is_folder}").include
            if verdict is not None:
                return file if verdict else None
        return None

    def _rules_in(self, folder: Path) -> list[tuple[Path, GitIgnoreSpec]]:
        """The ignore files that reach into `folder`, nearest first."""
        if folder not in self._rules:
            files = (file for name in IGNORE_FILES if (file := folder / name).is_file())
            own = [(file, _parsed(_read(file), file)) for file in files]
            self._rules[folder] = own + ([] if folder == self._root else self._rules_in(folder.parent))
        return self._rules[folder]


def _read(file: Path) -> str:
    require_text(file, str(file))
    return file.read_text("utf-8-sig", "surrogateescape")


@lru_cache(64)
def _parsed(text: str, file: Path) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(text.splitlines())
    except ValueError as error:
        raise DynctxError(f"{file}: {error}") from error
