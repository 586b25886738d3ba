"""Allow and deny rules: `shell(git *)`, `edit(docs/**)`, `read(~/notes)`, `NAME(*)`, or a bare command."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from dynctx.errors import DynctxError

_FORM = re.compile(r"([\w-]+)\((.*)\)", re.DOTALL)
_KINDS = {"shell": "shell", "bash": "shell", "read": "read", "edit": "edit", "write": "edit"}


@dataclass(frozen=True)
class Rule:
    text: str
    kind: str
    pattern: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        text = text.strip()
        if text.lower() in _KINDS:
            return cls(text, _KINDS[text.lower()], "*")
        if text.lower() == "mcp":
            return cls(text, "mcp", "*")
        if match := _FORM.fullmatch(text):
            kind = "read" if match[1].lower() == "grep" else _KINDS.get(match[1].lower(), match[1])
            pattern = match[2].strip()
            pattern += "/*" * (kind == "mcp" and not {"/", "*"} & set(pattern) and bool(pattern))
            return cls(text, kind, (re.sub(r":\*$", " *", pattern) if kind == "shell" else pattern) or "*")
        if not text or re.match(r"[\w-]+\(", text):
            raise DynctxError(f"The rule {text!r} is not a command, or of the form TOOL(PATTERN).")
        return cls(text, "shell", text)

    def matches_text(self, text: str) -> bool:
        """Only `*` is special, and a final ` *` matches no arguments too."""
        pattern = re.sub(r"[\[?]", r"[\g<0>]", " ".join(self.pattern.split()))
        return fnmatchcase(text, pattern) or (pattern.endswith(" *") and fnmatchcase(text, pattern[:-2]))

    def may_match(self, start: str) -> bool:
        """Whether a command that begins with the words `start`, and goes on with unknown ones, could match."""
        return f"{self.pattern} ".startswith(f"{start} ")

    def matches_path(self, path: Path, root: Path) -> bool:
        """In gitignore syntax. A pattern that starts with `/` or `~` is absolute; others are in the project."""
        if self.pattern == "*":
            return True
        pattern = re.sub(r"^\./", "/", self.pattern)
        if self.pattern.startswith(("/", "~")):
            pattern, root = str(Path(self.pattern).expanduser()), Path("/")
        return path.is_relative_to(root) and GitIgnoreSpec.from_lines([pattern]).match_file(
            f"{path.relative_to(root)}{'/' * path.is_dir()}"
        )


class Rules:
    def __init__(self, texts: Iterable[str], root: Path) -> None:
        self.all = [Rule.parse(text) for text in texts]
        self._root = root
        for rule in (*self.of_kind("read"), *self.of_kind("edit")):
            try:
                rule.matches_path(root, root)
            except (ValueError, RuntimeError) as error:
                raise DynctxError(f"The rule {rule.text!r} has no valid path pattern: {error}") from error

    def of_kind(self, kind: str) -> list[Rule]:
        return [rule for rule in self.all if rule.kind == kind]

    def for_text(self, kind: str, forms: Sequence[str]) -> Rule | None:
        return next((rule for rule in self.of_kind(kind) if any(map(rule.matches_text, forms))), None)

    def for_path(self, kind: str, path: Path) -> Rule | None:
        return next((rule for rule in self.of_kind(kind) if rule.matches_path(path, self._root)), None)
