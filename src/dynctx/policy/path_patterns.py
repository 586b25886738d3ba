"""The path in a `read` or `edit` rule: gitignore syntax, with `{a,b}`, `~` and `..`."""

import glob
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import bracex
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

_WILDCARD = re.compile(r"(?<!\\)[*?\[]")
_MOST_ALTERNATIVES = 200
# A Mac's disk usually ignores letter case, so `.ENV` opens `.env` there.
_FLAGS = re.DOTALL | (re.IGNORECASE if sys.platform == "darwin" else 0)


@dataclass(frozen=True)
class PathPattern:
    """A gitignore line, and the folder that it is written for."""

    base: str
    """An absolute path that ends in a slash."""
    line: str
    regex: re.Pattern[str]

    def matches(self, path: str) -> bool:
        """`path` is absolute, and ends in a slash if it is a folder's."""
        return path.startswith(self.base) and bool(self.regex.search(path[len(self.base) :]))

    def existing(self) -> list[Path]:
        """Return what it matches on disk, as far as that is known without walking a whole tree."""
        line = re.sub(r"(/\*\*?)+$", "", self.line.rstrip("/"))
        if not self.line.startswith("/"):
            return []
        if not line:
            return [Path(self.base)]
        wildcards = re.sub(r"\\(.)", lambda match: glob.escape(match[1]), line[1:])
        found = glob.glob(wildcards, root_dir=self.base, include_hidden=True)  # noqa: PTH207
        return [Path(self.base, name) for name in found]


def path_patterns(pattern: str, root: Path, top: Path) -> list[PathPattern]:
    """Compile a rule's pattern, or raise `ValueError`.

    A relative pattern starts at `root`. If it has no slash, it matches at any depth below `top`.
    """
    try:
        alternatives = bracex.expand(pattern, keep_escapes=True, limit=_MOST_ALTERNATIVES)
    except bracex.ExpansionLimitException as error:
        raise ValueError(f"its braces give over {_MOST_ALTERNATIVES} patterns") from error
    # The braces may also be part of a name, as in a template's folder.
    placed = (place for each in dict.fromkeys([pattern, *alternatives]) if each for place in _placed(each, root, top))
    compiled = []
    for base, line in dict.fromkeys(placed):
        parsed = GitIgnoreSpecPattern(line)
        if parsed.regex and parsed.include:
            compiled.append(PathPattern(f"{str(base).rstrip('/')}/", line, re.compile(parsed.regex.pattern, _FLAGS)))
    return compiled


def escaped(path: Path) -> str:
    """Return a pattern that matches exactly this path."""
    return re.sub(r"[\\*?\[\]]", r"\\\g<0>", str(path))


def _placed(pattern: str, root: Path, top: Path) -> list[tuple[Path, str]]:
    """Return the folders that a pattern is written for, each with its gitignore line."""
    if pattern == "*":
        return [(Path("/"), "*")]
    if pattern.startswith("~"):
        user, slash, rest = pattern.partition("/")
        pattern = escaped(Path(user).expanduser()) + slash + rest
    elif pattern in (".", "..") or pattern.startswith("../"):
        pattern = f"{escaped(root)}/{pattern}"
    if not pattern.startswith("/"):
        if "/" in pattern.rstrip("/").removeprefix("**/"):
            return [(root, f"/{pattern.removeprefix('./')}")]
        return [(top, pattern)]
    absolute = os.path.normpath(f"/{pattern.lstrip('/')}")
    if pattern.endswith("/"):
        absolute += "/"
    return [(Path("/"), absolute), (Path("/"), _with_links_followed(absolute))]


def _with_links_followed(pattern: str) -> str:
    """A file is judged by where its links lead, and `/tmp` or the home folder may itself be a link."""
    wildcard = _WILDCARD.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start() if wildcard else len(pattern))
    folder = re.sub(r"\\(.)", r"\1", pattern[:cut])
    return escaped(Path(os.path.realpath(folder or "/"))).rstrip("/") + pattern[cut:]
