"""Where the other tools keep their files."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dynctx.config.settings import Settings
from dynctx.workspace.hidden import repository_top
from dynctx.workspace.instructions import folders_down_to

ANYWHERE = Path("/")
_DEEPEST = 6
_MOST_FILES = 1000
_UNREAD = {
    "claude": ("output-styles", "plugins/installed_plugins.json"),
    "cursor": ("hooks.json", "skills"),
    "codex": ("hooks.json", "rules", "agents"),
}


class Place(NamedTuple):
    """A tool's folder, such as a project's `.claude` or the user's `~/.codex`."""

    folder: Path
    within: Path
    """Where its links may lead. A cloned repository must not be able to have the user's other files sent."""

    @property
    def is_users(self) -> bool:
        return self.within == ANYWHERE


def user_folder_of(tool: str) -> Path:
    """Return the user's own folder of `claude`, `cursor` or `codex`."""
    variable = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}.get(tool, "")
    return Path(os.environ.get(variable) or Path.home() / f".{tool}").expanduser()


def managed_folder() -> Path:
    """Return where an organisation puts Claude Code's files for everyone on a machine."""
    return Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


def places(tool: str, root: Path, settings: Settings) -> list[Place]:
    """Return a tool's folders that exist and apply: the user's, then the repository's from its top down."""
    if not settings.other_tools:
        return []
    top = repository_top(root)
    own = user_folder_of(tool)
    found = [] if settings.isolated else [Place(own, ANYWHERE)]
    found += [Place(folder / f".{tool}", top) for folder in folders_down_to(root, top) if folder / f".{tool}" != own]
    return [place for place in found if os.path.isdir(place.folder)]  # noqa: PTH112


def unread_files(root: Path, settings: Settings) -> list[Path]:
    """Return the files and folders that change what another tool does, and that dynctx does not read."""
    candidates = (
        place.folder / name
        for tool, names in _UNREAD.items()
        for place in places(tool, root, settings)
        for name in names
    )
    return [path for path in candidates if os.path.exists(path)]  # noqa: PTH110


def markdown_files(folder: Path) -> Iterator[Path]:
    """Yield the Markdown files in a folder and below, in order, also through links."""
    count = 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders.sort()
        if len(Path(parent).relative_to(folder).parts) >= _DEEPEST:
            folders.clear()
        for name in sorted(names):
            if name.lower().endswith((".md", ".mdc")) and not name.startswith("."):
                yield Path(parent, name)
        count += 1 + len(names)
        if count > _MOST_FILES:
            return


def shown(path: Path, root: Path) -> str:
    """Return a path as the user knows it: from the project, or from `~`."""
    if path.is_relative_to(root) or (path.is_relative_to(repository_top(root)) and root != Path.home()):
        return os.path.relpath(path, root)
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
