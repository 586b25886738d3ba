"""Finding definitions by name, in one file or in a project. It needs no index: grep names the files to parse."""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dynctx.codebase.grep.manager import GrepIndex
from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.relevance import Relevance
from dynctx.codebase.grep.scope import Scope
from dynctx.codebase.search.documents import content, outlined
from dynctx.codebase.symbols.languages import family_of
from dynctx.codebase.symbols.outline import Definition, Outline, name_parts
from dynctx.workspace.file_kinds import is_aside, is_test

LARGEST_PARSED = 2_000_000

_MOST_PARSED_FILES = 60
_MOST_NEAR_NAMES = 5
_MOST_LINES_FOR_NEAR_NAMES = 20_000
_ABOVE = re.compile(r"\s*(?://|/\*|\*(?:\s|/|$)|#\[|#(?:\s|$)|@\w|template\b)")
"""A line that belongs to the definition below it: a comment, an attribute or a decorator."""
_DOCSTRING = re.compile(r"\s*[rRuU]?(\"\"\"|''')")


@dataclass(frozen=True)
class Source:
    """A parsed file."""

    lines: list[str]
    outline: Outline
    family: str
    """Its group of languages, or "" for one with no grammar."""

    def qualified(self, definition: Definition) -> str:
        """Return a definition's name after those of all that it lies in."""
        if definition.parent < 0 or definition.kind == "section":
            return definition.qualified
        parent = self.outline.definitions[definition.parent]
        own = definition.name if definition.owner == parent.name else definition.qualified
        return own if parent.kind == "module" else f"{self.qualified(parent)}.{own}"

    def named(self, name: str, path: str = "") -> list[Definition]:
        """Return the definitions that a bare or qualified name means. Parts of `path` may qualify it too."""
        if sections := [each for each in self.outline.definitions if each.kind == "section" and each.name == name]:
            return sections
        *qualifiers, own = name_parts(name)
        found = []
        for each in self.outline.definitions:
            if each.name == own:
                enclosing = [outer.name for outer in reversed(self.outline.enclosing(each.line)) if outer is not each]
                remaining = iter([*re.split(r"[/.]", path), *enclosing, each.owner])
                if all(qualifier in remaining for qualifier in qualifiers):
                    found.append(each)
        return self.without_stubs(found)

    def without_stubs(self, definitions: list[Definition]) -> list[Definition]:
        """Leave out overloads and prototypes that have no body, if the same name has one that does."""
        implemented = {each.qualified for each in definitions if not self.is_stub(each)}
        return [each for each in definitions if not (self.is_stub(each) and each.qualified in implemented)]

    def is_stub(self, definition: Definition) -> bool:
        if not definition.is_callable:
            return False
        text = self.text(definition.start, definition.end)
        if self.family == "python":
            return bool(re.search(r"^\s*@(?:\w+\.)?overload\b", text, re.MULTILINE))
        has_body = text.rstrip(" ;,\n").endswith("}") or "=>" in text
        return self.family in ("script", "c") and not has_body

    def first_line(self, definition: Definition) -> int:
        """Return where a definition starts, with the comments and attributes just above it."""
        line = definition.start
        while self.family and line > 1 and _ABOVE.match(self.lines[line - 2]):
            line -= 1
        return line

    def documentation(self, definition: Definition) -> tuple[int, int] | None:
        """Return the first and last line of a definition's docstring, or else of the comment above it."""
        if self.family != "python":
            first = self.first_line(definition)
            return (first, definition.start - 1) if first < definition.start else None
        numbers = iter(range(definition.line, definition.end + 1))
        next((number for number in numbers if self.lines[number - 1].partition("#")[0].rstrip().endswith(":")), None)
        start = next(numbers, None)
        if not start or not (opening := _DOCSTRING.match(self.lines[start - 1])):
            return None
        if opening[1] in self.lines[start - 1][opening.end() :]:
            return start, start
        return start, next((number for number in numbers if opening[1] in self.lines[number - 1]), start)

    def innermost(self, line: int) -> Definition | None:
        """Return the smallest definition that holds a line. A variable of one line does not count."""
        holders = self.outline.enclosing(line)
        return next((each for each in holders if each.kind != "variable" or each.end > each.start), None)

    def near_names(self, name: str) -> list[str]:
        names = {self.qualified(each): each.name for each in self.outline.definitions}
        close = _closest(name_parts(name)[-1], set(names.values()))
        return [full for own in close for full in names if names[full] == own][:_MOST_NEAR_NAMES]

    def text(self, first: int, last: int) -> str:
        return "\n".join(self.lines[first - 1 : last])


class Located(NamedTuple):
    """A definition, and the file that it is in."""

    path: str
    source: Source
    definition: Definition

    @property
    def rank(self) -> tuple[bool, bool, bool, bool]:
        """Sorts the product's own functions and classes before stubs, variables, examples and tests."""
        definition = self.definition
        return is_test(self.path), is_aside(self.path), self.source.is_stub(definition), definition.kind == "variable"

    def is_merged_with(self, other: "Located") -> bool:
        """Return whether both define one name in one scope, as a TypeScript interface and its constant do."""
        scope = (self.path, self.definition.parent, self.definition.qualified)
        return scope == (other.path, other.definition.parent, other.definition.qualified)

    def __str__(self) -> str:
        definition = self.definition
        return f"{self.path}:{definition.start}-{definition.end} {self.source.qualified(definition)}"


def read_source(file: Path) -> Source:
    """Parse a file as it is now. One that is binary, minified or too large has no lines."""
    return parsed_source(file.name, content(str(file.resolve()), LARGEST_PARSED).text)


@lru_cache(128)
def parsed_source(name: str, text: str) -> Source:
    return Source(text.split("\n") if text else [], outlined(name, text), family_of(name))


class ProjectDefinitions:
    """Looks for a name in all of a project's files that `shown` accepts."""

    def __init__(self, root: Path, grep: GrepIndex, shown: Callable[[str], bool]) -> None:
        self._root = root
        self._grep = grep
        self._shown = shown

    def find(self, name: str) -> tuple[list[Located], int]:
        """Return the definitions of a name, the likeliest first, and how many files that hold it were not parsed."""
        *qualifiers, own = name_parts(name)
        ranks = self._files_with(own)
        owners = self._files_with(qualifiers[-1]) if qualifiers else {}
        paths = sorted(ranks, key=lambda path: (owners.get(path, (3,))[0], ranks[path], path))
        found = []
        for path in paths[:_MOST_PARSED_FILES]:
            source = read_source(self._root / path)
            found += [Located(path, source, each) for each in source.named(name, path)]
        return sorted(found, key=lambda each: each.rank), len(paths[_MOST_PARSED_FILES:])

    def near(self, name: str) -> list[Located]:
        """Return definitions whose names are like one that was not found: its owner's members, or any."""
        *qualifiers, own = name_parts(name)
        found = self.find(own)[0] if qualifiers else []
        for owner in self.find(qualifiers[-1])[0][:1] if qualifiers else ():
            members = [each for each in owner.source.outline.definitions if each.owner == qualifiers[-1]]
            for close in _closest(own, {each.name for each in members}):
                found += [Located(owner.path, owner.source, each) for each in members if each.name == close]
        if not found:
            for close in _closest(own, set(self._words_like(own))):
                found += self.find(close)[0][:1]
        return found[:_MOST_NEAR_NAMES]

    def _files_with(self, word: str) -> dict[str, tuple[int, bool]]:
        """Return a sort key for each file that holds a word. Those that seem to define it come first."""
        pattern = Pattern((word,), fixed=True, word=True)
        relevance = Relevance(pattern)
        ranks: dict[str, tuple[int, bool]] = {}
        for path, texts in self._search(pattern):
            rank = (min(map(relevance.of_line, texts)), is_test(path))
            ranks[path] = min(rank, ranks.get(path, rank))
        return ranks

    def _words_like(self, name: str) -> Iterator[str]:
        """Yield the words that begin or end as `name` does. One slip leaves one of its halves whole."""
        half = max(3, len(name) // 2)
        expression = rf"\b{re.escape(name[:half])}\w*|\w*{re.escape(name[-half:])}\b"
        words = re.compile(expression, re.IGNORECASE)
        lines = 0
        for _, texts in self._search(Pattern((name[:half], name[-half:]), fixed=True, ignore_case=True)):
            yield from words.findall("\n".join(text[:300] for text in texts))
            lines += len(texts)
            if lines > _MOST_LINES_FOR_NEAR_NAMES:
                return

    def _search(self, pattern: Pattern) -> Iterator[tuple[str, list[str]]]:
        with closing(iter(self._grep.search(pattern, Scope(self._root, hidden=True)))) as search:
            for found_path, _, texts in search:
                path = found_path.removeprefix("./")
                if family_of(path) and self._shown(path):
                    yield path, list(texts)


def _closest(name: str, names: set[str]) -> list[str]:
    by_lower_case = {each.lower(): each for each in sorted(names)}
    return [
        by_lower_case[each] for each in difflib.get_close_matches(name.lower(), by_lower_case, _MOST_NEAR_NAMES, 0.7)
    ]
