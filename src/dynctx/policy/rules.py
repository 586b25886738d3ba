"""Rules: `shell(git *)`, `edit(docs/**)`, `read(~/notes)`, `web(*.org)`, `NAME(*)`, or a bare command.

Claude Code's spellings are read too: `Bash(git commit:*)`, `Read(//etc/hosts)`, `Edit(/src/**)` and
`mcp__server__tool`.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.policy.commands import Simple
from dynctx.policy.path_patterns import PathPattern, escaped, path_patterns
from dynctx.workspace.hidden import as_file_name

_FORM = re.compile(r"([\w-]+)(\s*)\((.*)\)", re.DOTALL)
_CLAUDE_MCP = re.compile(r"mcp__(\S+?)(?:__(\S+))?")
_KINDS = {
    "shell": "shell",
    "bash": "shell",
    "read": "read",
    "edit": "edit",
    "write": "edit",
    "multiedit": "edit",
    "notebookedit": "edit",
    "mcp": "mcp",
    "webfetch": "web",
}
# Without brackets, these are the names of commands.
_KINDS_WITH_A_PATTERN = _KINDS | dict.fromkeys(("grep", "glob", "ls", "notebookread"), "read")
_SHORT_OPTIONS = re.compile(r"-([A-Za-z]+)\*?")
# These take whole words after one dash, as in `find -delete`.
_WITHOUT_SHORT_OPTIONS = frozenset("find go java javac gcc g++ clang ffmpeg openssl terraform tofu xcodebuild".split())
_FORCE = {"--force": "-f"}
_RECURSIVE = {"--recursive": "-r", "-R": "-r"}
_SAME_OPTIONS = {
    "git": _FORCE,
    "mv": _FORCE,
    "rm": _FORCE | _RECURSIVE,
    "cp": _FORCE | _RECURSIVE,
    "chmod": {"--recursive": "-R"},
    "chown": {"--recursive": "-R"},
}


@dataclass(frozen=True)
class Rule:
    """One rule, with `text` as the user wrote it."""

    text: str
    kind: str
    pattern: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        text = text.strip()
        if text.lower() in _KINDS:
            return cls(text, _KINDS[text.lower()], "*")
        if match := _CLAUDE_MCP.fullmatch(text.removesuffix("(*)")):
            return cls(text, "mcp", f"{match[1]}/{match[2] or '*'}")
        if match := _FORM.fullmatch(text):
            name, space, pattern = match.groups()
            if name.lower() in _KINDS or not space:
                kind = _KINDS_WITH_A_PATTERN.get(name.lower(), name)
                return cls(text, kind, _plain_pattern(kind, pattern))
        if not text or re.match(r"[\w-]+\(", text):
            raise DynctxError(f"The rule {text!r} is not a command, or of the form TOOL(PATTERN).")
        return cls(text, "shell", _plain_pattern("shell", text))

    @property
    def is_exact(self) -> bool:
        """Whether it names one thing, with no wildcard."""
        return "*" not in self.pattern

    def matches_text(self, text: str) -> bool:
        """Only `*` is special, and a final ` *` matches no arguments too."""
        pattern = " ".join(self.pattern.split())
        return _fits(text, pattern) or (pattern.endswith(" *") and _fits(text, pattern[:-2]))

    def matches_command(self, command: Simple) -> bool:
        """A rule may be written with a command's quotes or without them."""
        return self.matches_text(str(command)) or self.matches_text(command.quoted())

    def forbids_words(self, words: Sequence[str]) -> bool:
        """Return whether, as a deny rule, it covers a command.

        More arguments do not get round a deny rule, and neither does their order from the first option on,
        nor how short options are grouped.
        """
        if self.matches_text(" ".join(words)):
            return True
        wanted = [_unquoted(word) for word in self.pattern.removesuffix(" *").split()]
        start = list(takewhile(lambda word: not word.startswith("-"), wanted))
        if not start or len(words) < len(start) or not all(map(_fits, words, start)):
            return False
        rest = words[len(start) :]
        given = {option for word in rest for option in _single_options(words[0], word)}
        return all(
            any(_fits(word, option) for word in rest) or given.issuperset(_single_options(words[0], option))
            for option in wanted[len(start) :]
        )

    def may_match(self, start: str) -> bool:
        """Whether a command that begins with the words `start`, and goes on with unknown ones, could match."""
        return f"{self.pattern} ".startswith(f"{start} ")

    def path_patterns(self, root: Path, top: Path) -> list[PathPattern]:
        """Compile a `read` or `edit` rule. A pattern with no slash reaches all of `top`."""
        try:
            return [each for spelling in self._spellings() for each in path_patterns(spelling, root, top)]
        except (ValueError, RuntimeError) as error:
            raise DynctxError(f"The rule {self.text!r} has no valid path pattern: {error}") from error

    def written_in(self, folder: Path) -> list[str]:
        """Return rules that mean anywhere what this one means in `folder`, a folder above the project."""
        if self.kind not in ("read", "edit") or "/" not in self.pattern.rstrip("/"):
            return [self.text]
        return [f"{self.kind}({_absolute(spelling, folder)})" for spelling in self._spellings()]

    def _spellings(self) -> list[str]:
        """One leading slash starts an absolute path for us, and a path in the project for Claude Code."""
        if self.text[0].isupper() and re.match(r"/[^/]", self.pattern):
            return [self.pattern, f".{self.pattern}"]
        return [self.pattern]


class Rules:
    """The allow, the ask or the deny rules of a project."""

    def __init__(self, texts: Iterable[str], root: Path, top: Path | None = None) -> None:
        """With `top`, a path pattern with no slash reaches that whole folder, rather than the project alone."""
        self.all: list[Rule] = []
        self._root = root
        self._top = top or root
        self._paths: dict[str, list[tuple[Rule, PathPattern]]] = {"read": [], "edit": []}
        self.add(texts)

    def add(self, texts: Iterable[str]) -> None:
        for rule in map(Rule.parse, texts):
            self.all.append(rule)
            if rule.kind in self._paths:
                self._paths[rule.kind] += [(rule, each) for each in rule.path_patterns(self._root, self._top)]

    def remove(self, texts: Iterable[str]) -> None:
        """Take out one rule for each of these texts."""
        kept = [rule.text for rule in self.all]
        for text in texts:
            if text.strip() in kept:
                kept.remove(text.strip())
        self.all = []
        self._paths = {"read": [], "edit": []}
        self.add(kept)

    def of_kind(self, kind: str) -> list[Rule]:
        return [rule for rule in self.all if rule.kind == kind]

    def patterns(self, kind: str) -> list[PathPattern]:
        return [pattern for _, pattern in self._paths[kind]]

    def for_text(self, kind: str, text: str) -> Rule | None:
        return next((rule for rule in self.of_kind(kind) if rule.matches_text(text)), None)

    def for_command(self, command: Simple) -> Rule | None:
        return next((rule for rule in self.of_kind("shell") if rule.matches_command(command)), None)

    def for_path(self, kind: str, path: Path | str, is_folder: bool | None = None) -> Rule | None:
        """Return the first rule that matches an absolute path, or a folder above it."""
        if not self._paths[kind]:
            return None
        if is_folder is None:
            is_folder = os.path.isdir(path)  # noqa: PTH112
        name = f"{path}/" if is_folder else str(path)
        return next((rule for rule, pattern in self._paths[kind] if pattern.matches(name)), None)


def rule_error(text: str, root: Path) -> str | None:
    """Return why a rule can't be read, or None if it can."""
    try:
        Rules([text], root)
    except DynctxError as error:
        return str(error)
    return None


def _single_options(program: str, word: str) -> list[str]:
    """Split a group such as `-Rf` into its options, each in its usual spelling. Any other word stays whole."""
    options = [word]
    if program not in _WITHOUT_SHORT_OPTIONS and (match := _SHORT_OPTIONS.fullmatch(word)):
        options = [f"-{letter}" for letter in match[1]]
    same = _SAME_OPTIONS.get(program, {})
    return [same.get(option, option) for option in options]


def _plain_pattern(kind: str, pattern: str) -> str:
    pattern = _unquoted(pattern.strip())
    if not pattern:
        return "*"
    if kind == "shell":
        return re.sub(r":\*$", " *", pattern)
    if kind == "web":
        return re.sub(r"^(domain:|https?://)|/\*{0,2}$", "", pattern.lower())
    if kind == "mcp" and "/" not in pattern and "*" not in pattern:
        return f"{pattern}/*"
    if kind in ("read", "edit"):
        return re.sub(r"^\$(?:HOME|\{HOME\})(?=/|$)", "~", as_file_name(pattern))
    return pattern


def _unquoted(text: str) -> str:
    match = re.fullmatch(r"""(["'])([^"']*)\1""", text)
    return match[2] if match else text


def _absolute(pattern: str, folder: Path) -> str:
    if pattern.startswith(("/", "~")):
        return pattern
    return f"{escaped(folder)}/{pattern.removeprefix('./')}"


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))
