"""Reading a glob as its writer meant it.

ripgrep's own `--glob` is anchored to its working folder, and brings back every ignored file that it matches.
"""

import re
from pathlib import Path
from typing import NamedTuple

from dynctx.errors import DynctxError

_LONGEST = 4000
_MOST_BRACES = 100
_LEADING_FOLDERS = re.compile(r"(?:[^*?\[{\\]*/)?")


class Try(NamedTuple):
    """One reading of a glob: the folder to search, with ripgrep globs or file-type `names` to filter by."""

    place: Path
    globs: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    ignored: bool = False
    """Whether the files that it finds are git-ignored."""


def glob_scopes(root: Path, target: Path, glob: str) -> list[Try]:
    """Return the readings of `glob`, to be tried in order until one covers a file."""
    if len(glob) > _LONGEST or glob.count("{") > _MOST_BRACES:
        raise DynctxError(f"A glob may have at most {_LONGEST:,} characters and {_MOST_BRACES} pairs of braces.")
    if not glob or glob.startswith("!"):
        return [Try(target, (glob,) if glob else ())]
    leading = _LEADING_FOLDERS.findall(glob)[0]
    as_written = glob[: glob.partition("*")[0].rfind("/") + 1]  # A folder may be called `[id]`.
    if any((base / as_written).is_dir() for base in (target, root)):
        leading = as_written
    rest = glob.removeprefix(leading) or "**"
    folder = next((base / leading for base in (target, root) if (base / leading).is_dir()), None)
    if leading and not folder:
        return [Try(target, (f"**/{glob}",))]
    place = folder if leading and folder else target
    name = "*" if rest == "**" else rest.removeprefix("**/")
    if "/" in name or ":" in name or (leading and name == rest):
        return [Try(place, (f"/{rest}",))]
    # A file type honours the ignore rules. If only ignored files have such a name, they are what was meant.
    return [Try(place, names=(name,)), Try(place, (name,), ignored=True)]
