"""Taking back the ways to unhide a file that no mount can stop: a mount can't guard a link, or a name not yet used."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from dynctx.config.settings import PROJECT_FILE
from dynctx.sandbox.guarded import Guarded
from dynctx.workspace.hidden import IGNORE_FILES, HiddenFiles

_DISABLED = "# Disabled, as it appeared while a sandboxed command ran: "


def make_folder_within(folder: Path, top: Path) -> bool:
    """Make a folder unless a link would lead it out of `top`, and return whether it is there."""
    if not Path(os.path.realpath(folder)).is_relative_to(top):
        return False
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir()


def guarded_links(guarded: Guarded) -> dict[Path, Path]:
    """Return the guarded paths that are links, each with its target."""
    paths = (*guarded.denied, *guarded.hidden, *guarded.uneditable, *guarded.protected)
    return {path: path.readlink() for path in paths if path.is_symlink()}


def restore_links(links: dict[Path, Path], root: Path) -> list[str]:
    """Put back each link that was removed or replaced. What took its place is kept under another name."""
    repairs = []
    for link, target in links.items():
        if (link.is_symlink() and link.readlink() == target) or not make_folder_within(link.parent, root):
            continue
        with suppress(OSError):
            if os.path.lexists(link):
                _set_aside(link)
            link.symlink_to(target)
            repairs.append(f"The guarded link {link.relative_to(root)} was put back.")
    return repairs


def set_aside_new_top(root: Path, before: Guarded) -> list[str]:
    """A `.git` in the project would cut later sessions off from the settings and ignore files above it."""
    if before.top == root or not os.path.lexists(root / ".git"):
        return []
    above = (folder for folder in root.parents if folder.is_relative_to(before.top))
    if not any((folder / name).exists() for folder in above for name in (PROJECT_FILE, *IGNORE_FILES)):
        return []
    return [f"The new .git would switch off the rules of {before.top}, so it is now {_set_aside(root / '.git').name}."]


def disable_new_exceptions(before: Guarded, after: Guarded) -> list[str]:
    """If a hidden file is hidden no longer, turn the `!` lines of the new ignore files into comments."""
    new = [file for file in after.protected if file.name in IGNORE_FILES and file not in before.protected]
    hidden = HiddenFiles(before.top)
    if not new or all(hidden.hider(path, path.is_dir()) for path in before.hidden):
        return []
    repairs = []
    for file in filter(Path.is_file, new):
        text, count = re.subn(r"(?m)^(?=!)", _DISABLED, "\n".join(file.read_text("utf-8-sig").splitlines()))
        if count:
            file.unlink()  # It may be a link, which must not be written through.
            file.write_text(f"{text}\n", "utf-8")
            repairs.append(f"The ! lines of {file.relative_to(before.top)} would unhide files, so they were disabled.")
    return repairs


def _set_aside(path: Path) -> Path:
    return path.rename(path.with_name(f"{path.name}.set-aside-{secrets.token_hex(3)}"))
