"""Telling the model what the sandbox had to do with a command's output."""

import re
from collections.abc import Sequence
from pathlib import Path

from dynctx.sandbox.guarded import Guarded
from dynctx.text import first_few

_GIT_UNWRITTEN = re.compile(
    r"(?m)^(?:error|warning|fatal): (?:unable to (?:create file|unlink(?: old)?)|failed to remove|cannot create "
    r"directory at) '?(.+?)'?: (?:Read-only file system|Device or resource busy)$"
)
_GIT_CONFIG = re.compile(r"(?m)^error: could not (?:write|lock) config file .*\.git/.*(?:resource busy|Read-only).*$")
_BLOCKED = re.compile(
    r"(?i)read-only file ?system|EROFS|resource busy|network is unreachable|ENETUNREACH|EAI_AGAIN|name resolution"
    r"|resolve host|dns error|couldn't connect|failed to connect|connection refused|cannot connect"
)
_BUSY = re.compile(r"(?i)resource busy|EBUSY")
_MOST_NAMED = 3


def sandbox_hints(output: str, named: Sequence[Path], guarded: Guarded, root: Path) -> list[str]:
    """Return sentences on what the sandbox stopped or covered. `named` has the files that the command names."""

    def listed(paths: Sequence[Path]) -> str:
        names = (str(path.relative_to(root) if path.is_relative_to(root) else path) for path in paths)
        return first_few(list(dict.fromkeys(names)), _MOST_NAMED)

    hints = []
    if unwritten := _GIT_UNWRITTEN.findall(output):
        hints.append(
            f"git stopped halfway, whatever its exit code: it could not write {listed(list(map(Path, unwritten)))}, "
            "which the sandbox guards. The branch, the stash and other files may have changed all the same. Check "
            "`git status` and `git stash list`, and commit nothing that they show for guarded files. "
            "Go back, or finish with no_sandbox."
        )
    if _GIT_CONFIG.search(output):
        hints.append(
            "git's config is read-only in the sandbox, so no upstream, remote or submodule setting was changed. "
            "A branch may still have been made, renamed or deleted. If the setting is needed, use no_sandbox."
        )
    rest = _GIT_CONFIG.sub("", _GIT_UNWRITTEN.sub("", output))
    files = [*guarded.unreadable, *guarded.uneditable, *guarded.protected]
    if _BUSY.search(rest) and (held := [file for file in files if any(map(file.is_relative_to, named))]):
        hints.append(
            f"The sandbox guards {listed(held)}. A guarded file can't be moved, replaced or deleted, and nor can a "
            "folder that holds one. Work on the other files, or ask the user."
        )
    elif _BUSY.search(rest):
        hints.append(
            "In the sandbox, a guarded file and the folders that hold it are busy, and can't be moved or deleted. "
            "If that blocked it, run it again with no_sandbox."
        )
    elif _BLOCKED.search(rest):
        hints.append("If the sandbox blocked it, run it again with no_sandbox.")
    elif "Permission denied" in rest:
        hints.append("Files that the user has denied or hidden can't be read.")
    elif "cannot create special file" in rest:
        hints.append("Files that the user has denied or hidden appear as devices, and are not copied.")
    elif covered := [path for path in guarded.unreadable if any(each.is_relative_to(path) for each in named)]:
        hints.append(
            f"The user has denied or hidden {listed(covered)}. It exists, and appears as a device or as empty."
        )
    return hints
