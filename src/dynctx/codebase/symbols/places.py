"""The items of an answer about symbols, and how they are made from definitions and uses."""

from dataclasses import dataclass
from typing import Protocol

from dynctx.codebase.symbols.languages import family_of
from dynctx.codebase.symbols.names import Project
from dynctx.codebase.symbols.outline import Definition
from dynctx.codebase.symbols.values import Symbol
from dynctx.workspace.file_kinds import is_test

LONGEST_LINE = 200
MOST_MENTIONS = 20
"""The most lines that an answer shows for a definition only because they hold its name."""


class Sources(Project, Protocol):
    """What the graph needs from the index, beyond what resolving names needs."""

    def paths(self) -> list[str]: ...

    def lines(self, path: str) -> list[str]: ...

    def problem(self, path: str) -> str:
        """Return why a file could not be read or parsed in full, or an empty string."""

    def names_near(self, name: str) -> list[str]:
        """Return defined names that `name` may be a misspelling of."""


@dataclass(frozen=True)
class Place:
    """A definition, or a use and the definition that it lies in."""

    path: str
    line: int
    name: str
    symbol: str
    """The name with its class."""
    kind: str
    """The kind of a definition. A use is a `call`, any other `use`, or a `mention` that only grep found."""
    end: int
    text: str
    of: str = ""
    """The definition that was asked about, as `path:line name`."""
    guess: bool = False
    """Whether it is linked by its name alone."""
    depth: int = 0
    test: bool = False


def definition_place(sources: Sources, symbol: Symbol) -> Place:
    path, definition = symbol
    return Place(
        path,
        definition.line,
        definition.name,
        definition.qualified,
        definition.kind,
        definition.end,
        _line(sources, path, definition.line),
        test=_in_a_test(sources, path, definition.line),
    )


def use_place(sources: Sources, path: str, line: int, kind: str, target: Symbol, *, guess: bool) -> Place:
    around = enclosing(sources, path, line)
    text = _line(sources, path, line)
    return Place(path, line, around.name, around.qualified, kind, line, text, label(target), guess, test=is_test(path))


def enclosing(sources: Sources, path: str, line: int) -> Definition:
    """Return the innermost definition around a line, preferring one that is no variable, or else the module."""
    top = Definition("<module>", "module", 0, 0, 0, -1, "", (), "")
    around = sources.outline(path).enclosing(line)
    return next((each for each in around if each.kind != "variable"), None) or next(iter(around), top)


def label(symbol: Symbol) -> str:
    return f"{symbol.path}:{symbol.definition.line} {symbol.definition.qualified}"


def _in_a_test(sources: Sources, path: str, line: int) -> bool:
    """Return whether the line is in a test file, or in a Rust test module."""
    around = sources.outline(path).enclosing(line) if family_of(path) == "rust" else []
    return is_test(path) or any(each.kind == "module" and each.name in ("test", "tests") for each in around)


def _line(sources: Sources, path: str, number: int) -> str:
    return "".join(sources.lines(path)[number - 1 : number]).strip()[:LONGEST_LINE]
