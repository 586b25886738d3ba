"""The one account of what is out of the agent's sight, and of what it may not change.

The tools ask about one path at a time. The sandbox and the judging of commands need every such file at once,
and get that from `Survey`.
"""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from dynctx.config.hooks import Hook
from dynctx.config.paths import home, user_folder
from dynctx.config.settings import Settings
from dynctx.foreign.hook_output import PROJECT_VARIABLE
from dynctx.policy.credentials import credential_paths
from dynctx.policy.rules import Rule, Rules
from dynctx.workspace.git_hooks import GitHooks
from dynctx.workspace.hidden import IGNORE_FILES, HiddenFiles, as_file_name, repository_top

PROTECTED_NAMES = frozenset({".git", ".dynctx", ".claude", ".cursor", ".codex", ".mcp.json", "mcp.json", *IGNORE_FILES})
"""Writing these changes what the agent may do, or what runs outside it."""
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php")


class Guards:
    """The deny rules, ignore files and credentials that apply in one project."""

    def __init__(self, root: Path, settings: Settings, context: Path | None = None) -> None:
        """`context` is the session's `$CTX`, which stays in sight although it lies among our own files."""
        self.root = root
        self.top = repository_top(root)
        self.deny = Rules(settings.deny, root, self.top)
        self.hooks = GitHooks(self.top)
        self.hook_scripts = [file for hook in settings.hooks for file in _scripts_of(hook, root)]
        """The files that the user's hooks run, outside the sandbox."""
        self.added = added_folders(root, settings)
        self.private = _private_places(root)
        """How the paths start that lie in the project and are not the project's."""
        self.secrets = _secret_paths(root, settings)
        """The credentials and `sandbox_hide`, both as they are named and with their links followed."""
        starts = [f"{path}/" for path in self.secrets]
        self._secret_starts = tuple(starts)
        self._secret_starts_in_project = tuple(start for start in starts if not f"{root}/".startswith(start))
        self._context = context

    def hidden_files(self) -> HiddenFiles:
        """Return a fresh view of the ignore files, for one question or one listing."""
        return HiddenFiles(self.top)

    def is_secret(self, path: Path | str) -> bool:
        """Whether it is a credential or in `sandbox_hide`. A secret folder around the project spares the project."""
        name = f"{path}/"
        if self._context and name.startswith(f"{self._context}/"):
            return False
        return name.startswith(
            self._secret_starts_in_project if name.startswith(f"{self.root}/") else self._secret_starts
        )

    def denying_rule(self, kind: str, path: Path) -> Rule | None:
        """Return the deny rule that forbids a `read` or an `edit`. What may not be read may not be edited."""
        return self.deny.for_path(kind, path) or self.deny.for_path("read", path)

    def is_private(self, path: Path) -> bool:
        return f"{path}/".startswith(self.private)

    def is_protected(self, path: Path) -> bool:
        """Whether writing this path in the repository needs approval even in `auto` mode."""
        if not (top := next(filter(path.is_relative_to, [self.top, *self.added]), None)):
            return False
        if self.is_private(path) or any(part.lower() in PROTECTED_NAMES for part in path.relative_to(top).parts):
            return True
        return any(map(path.is_relative_to, [*self.hooks.paths(), *self.hook_scripts]))

    def protected_in_added_folders(self) -> list[Path]:
        """Return the protected entries at the top of each folder in `add_dir`."""
        return [folder / name for folder in self.added for name in PROTECTED_NAMES if os.path.lexists(folder / name)]

    def concealer(self) -> Callable[[str | Path], bool]:
        """Return a test of whether an absolute path is out of sight, for one search or listing.

        It follows no link, and is quick where no rule reaches.
        """
        hidden = self.hidden_files()
        hidden.reach(self.top)  # A misnamed ignore file is refused here, where the quick test would miss it.

        @cache
        def conceals(name: str) -> bool:
            if self.is_secret(name) or self.deny.for_path("read", name):
                return True
            if not hidden.reaches_by_name(name.rpartition("/")[0]):
                return False
            return bool(hidden.hider(Path(name), os.path.isdir(name)))  # noqa: PTH112

        return lambda path: conceals(str(path))


def _secret_paths(root: Path, settings: Settings) -> list[Path]:
    """An allow rule that names a credential file exactly, as `read(~/.npmrc)` does, brings it back into sight."""
    allowed = (Rule.parse(text) for text in settings.allow)
    released = {_absolute(rule.pattern, root) for rule in allowed if rule.kind == "read" and rule.is_exact}
    named = [path for path in credential_paths() if path not in released]
    named += [_absolute(as_file_name(name), root) for name in settings.sandbox_hide]
    followed = [Path(os.path.realpath(path)) for path in named if os.path.lexists(path)]
    return [path for path in dict.fromkeys([*named, *followed]) if path != Path("/")]


def _absolute(name: str, root: Path) -> Path:
    if name.startswith("~/"):
        return Path.home().resolve() / name[2:]
    return Path(os.path.normpath(root / os.path.expanduser(name)))  # noqa: PTH111


def _private_places(root: Path) -> tuple[str, ...]:
    """A project that holds a home folder has the shell's start-up files and our own files too."""
    starts = [(Path.home().resolve(), "/."), *((folder, "/") for folder in (home(), user_folder()) if folder != root)]
    return tuple(f"{folder}{start}" for folder, start in starts if folder.is_relative_to(root))


def added_folders(root: Path, settings: Settings) -> list[Path]:
    """Return the real paths of the folders in `add_dir`."""
    return [(root / os.path.expanduser(name)).resolve() for name in settings.add_dir]  # noqa: PTH111


def _scripts_of(hook: Hook, root: Path) -> list[Path]:
    """Return the files that a hook's command names as its programs, or as scripts for an interpreter."""
    line = re.sub(rf"\$\{{?{PROJECT_VARIABLE}(:-[^}}]*)?\}}?", ".", re.sub("[\"']", "", hook.command_line))
    files = (Path(hook.folder or root, word) for word in re.findall(r"[^\s;&|()<>\0]+", line))
    scripts = (file for file in files if file.suffix in _SCRIPT_SUFFIXES or os.access(file, os.X_OK))
    return [file.resolve() for file in scripts if os.path.isfile(file)]  # noqa: PTH113
