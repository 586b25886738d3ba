"""The files outside `.git` that would make the user's next `git` command run a program."""

import os
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.workspace.git import run_git
from dynctx.workspace.stamps import same, stamp


class GitHooks:
    """Finds the hooks of one repository. git is asked again only when one of its configuration files has changed."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._stamps: dict[Path, int] = {}
        self._folder = top / ".git/hooks"
        self._included: list[Path] = []

    def folder(self) -> Path:
        """Return the folder from which git runs hooks. It may not exist."""
        if not (self._stamps and all(same(known, stamp(str(file))) for file, known in self._stamps.items())):
            self._read_configuration()
        return self._folder

    def paths(self) -> list[Path]:
        """Return the hooks' folder, the scripts that its links lead to, and the included configuration files."""
        folder = self.folder()
        paths = [folder, *self._included]
        if folder.name == "_":  # husky's hooks in `.husky/_` run the scripts of the same names in `.husky`.
            paths.append(folder.parent)
        with suppress(OSError):
            paths += [hook for hook in folder.iterdir() if hook.is_symlink()]
        paths += [Path(os.path.realpath(path)) for path in paths]
        return [path for path in dict.fromkeys(paths) if path != self._top and path.is_relative_to(self._top)]

    def _read_configuration(self) -> None:
        """Ask git for the hooks' folder and the included files, and stamp each configuration file."""
        files = [self._top / ".git", self._top / ".git/config", Path.home() / ".gitconfig"]
        self._stamps = {file: stamp(str(file)) for file in files if not file.is_dir()}
        self._folder = self._top / ".git/hooks"
        self._included = []
        if not os.path.lexists(self._top / ".git"):
            return
        try:
            fields = os.fsdecode(run_git(self._top, "config", "--list", "--show-origin", "-z")).split("\0")
        except DynctxError:  # git is missing, or can't use this repository, so it runs no hook either.
            return
        for origin, entry in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = entry.partition("\n")
            file = self._top / origin.removeprefix("file:")
            self._stamps.setdefault(file, stamp(str(file)))
            if key == "core.hookspath" and value:
                self._folder = _resolved(value, self._top)
            elif key.startswith(("include.", "includeif.")) and key.endswith(".path"):
                self._included.append(_resolved(value, file.parent))


def _resolved(name: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(name)))  # noqa: PTH111
