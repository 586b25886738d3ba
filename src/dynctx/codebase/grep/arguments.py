"""Reading ripgrep's command line, to see whether the index can name the files that need searching."""

import getopt
import os
import re
from dataclasses import dataclass
from pathlib import Path

from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.scope import Scope

# Any flag that is not here may change which files or lines count, and so leaves the search to ripgrep alone.
_SHORT = "e:g:t:iSsFwx." + "nNHIlcoqp0bA:B:C:m:M:r:j:"
_LONG = (
    "regexp= glob= type= ignore-case smart-case case-sensitive fixed-strings word-regexp line-regexp hidden crlf "
    "line-number no-line-number with-filename no-filename files-with-matches count count-matches only-matching quiet "
    "pretty null byte-offset after-context= before-context= context= max-count= max-columns= max-columns-preview "
    "replace= threads= color= colors= heading no-heading column vimgrep trim no-messages no-config"
).split()
_NAMES = {"-e": "--regexp", "-g": "--glob", "-t": "--type", "-F": "--fixed-strings", "-.": "--hidden"}
_MAY_IGNORE_CASE = {"-i", "-S", "--ignore-case", "--smart-case"}
_BYTES_BESIDE_A_NAME = 9
"""An argument also takes a pointer and a NUL."""


@dataclass(frozen=True)
class Arguments:
    """A ripgrep command line that the index can help with."""

    pattern: Pattern
    """A pattern that matches at least what ripgrep will."""
    scope: Scope
    flags: list[str]
    """The command line with its patterns, but without its paths."""
    names_no_path: bool
    """Whether the command line gave no path to search."""

    def limited_to(self, files: list[str]) -> list[str] | None:
        """Return a command line that searches only `files`, or None if it can't name them."""
        if self.names_no_path:
            files = [name.removeprefix("./") for name in files]
        if "-" in files or sum(len(name) + _BYTES_BESIDE_A_NAME for name in files) > os.sysconf("SC_ARG_MAX") // 2:
            return None
        return ["--with-filename", *self.flags, "--", *(files or [os.devnull])]


def understood(words: list[str], cwd: Path) -> Arguments | None:
    """Parse ripgrep's arguments. Return None if anything in them must be left to ripgrep alone."""
    try:
        options, rest = getopt.gnu_getopt(words, _SHORT, _LONG)
    except getopt.GetoptError:
        return None
    given = {word.partition("=")[0] for word in words}
    abbreviated = any(flag.startswith("--") and flag not in given for flag, _ in options)
    if abbreviated or any(re.match(r"-\w+=", word) for word in words):  # getopt and ripgrep read these differently.
        return None
    values: dict[str, list[str]] = {}
    flags: list[str] = []
    for flag, value in options:
        values.setdefault(_NAMES.get(flag, flag), []).append(value)
        flags.append(flag)
        if _takes_a_value(flag):
            flags.append(value)
    if "--regexp" not in values and rest:
        values["--regexp"] = [rest.pop(0)]
        flags += ["--regexp", *values["--regexp"]]
    globs = values.get("--glob", [])
    hidden = "--hidden" in values
    if hidden and globs[-1:] != ["!.git"]:
        return None
    texts = tuple(values.get("--regexp", ()))
    ignore_case = not _MAY_IGNORE_CASE.isdisjoint(values)
    if not texts or "-" in rest or "" in rest:
        return None
    scope = Scope(cwd, tuple(rest or "."), tuple(globs), tuple(values.get("--type", ())), hidden=hidden)
    return Arguments(Pattern(texts, ignore_case, "--fixed-strings" in values), scope, flags, names_no_path=not rest)


def _takes_a_value(flag: str) -> bool:
    return f"{flag[2:]}=" in _LONG if flag.startswith("--") else f"{flag[1]}:" in _SHORT
