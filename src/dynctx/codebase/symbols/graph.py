"""Questions about definitions and their uses. Uses are resolved when asked for, in the files as they are."""

import difflib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

from dynctx.codebase.symbols.imports import DEFAULT
from dynctx.codebase.symbols.languages import family_of, is_code, language_of, suffix_of
from dynctx.codebase.symbols.modules import module_name
from dynctx.codebase.symbols.outline import Definition, Outline
from dynctx.codebase.symbols.resolve import Project, Resolver, Symbol
from dynctx.codebase.symbols.uses import Use
from dynctx.errors import DynctxError
from dynctx.workspace.file_kinds import is_test

SECONDS = 20.0
"""The time that one question may spend on resolving uses."""
_MOST_REACHED = 300
_MOST_GUESSED_CALLEES = 3
_MOST_SIMILAR_NAMES = 5
_LEAST_SIMILARITY = 0.75
_LONGEST_LINE = 200
_CONSTRUCTORS = ("__init__", "__new__", "constructor", "initialize", "__construct")


class Sources(Project, Protocol):
    """What the graph needs from the index, beyond what the resolver needs."""

    def paths(self) -> list[str]: ...

    def lines(self, path: str) -> list[str]: ...

    def problem(self, path: str) -> str:
        """Return why a file could not be read or parsed in full, or an empty string."""

    def names_near(self, name: str) -> list[str]:
        """Return defined names that `name` may be a misspelling of."""


class _Link(Enum):
    """How a use is tied to a definition: resolved, through an overridden method, or by its name alone."""

    SURE = auto()
    BY_DISPATCH = auto()
    BY_NAME = auto()


@dataclass(frozen=True)
class Place:
    """A definition, or a use and the definition that it lies in."""

    path: str
    line: int
    name: str
    symbol: str
    """The name with its class."""
    kind: str
    end: int
    text: str
    of: str = ""
    """The definition that was asked about, as `path:line name`."""
    guess: bool = False
    """Whether it is linked by its name alone."""
    depth: int = 0
    test: bool = False


class Graph:
    """Answers one question about symbols. Afterwards `notes` say what may be missing.

    `mentions` returns the files that hold a word, and `shown` says whether a file may appear in the answer.
    """

    def __init__(self, sources: Sources, mentions: Callable[[str], list[str]], shown: Callable[[str], bool]) -> None:
        self._sources = sources
        self._shown = shown
        self._mentions: Callable[[str], list[str]] = lambda word: [path for path in mentions(word) if shown(path)]
        self._resolver = Resolver(sources)
        self._deadline = time.monotonic() + SECONDS
        self._uses: dict[tuple[str, str], list[tuple[Use, list[Symbol], bool]]] = {}
        self._gaps: dict[str, set[str]] = {}
        self._notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        gaps = [
            f"May be incomplete: {_files_holding(paths)} the name but {problem}."
            for problem, paths in self._gaps.items()
        ]
        return list(dict.fromkeys(self._notes + gaps))

    def definitions(self, name: str) -> list[Place]:
        """Return the definitions of `name`."""
        return [self._definition_place(each) for each in self._lookup(name)]

    def references(self, name: str, *, calls_only: bool) -> list[Place]:
        """Return the uses of each definition of `name`, with the certain ones first."""
        found = []
        targets = self._lookup(name)
        for target in targets:
            links = (each for each in self._uses_of(target) if each[1].is_call or not calls_only)
            uses = (self._use_place(path, use, target, link is not _Link.SURE) for path, use, link in links)
            found += sorted(set(uses), key=lambda each: (each.guess, each.test, each.path, each.line))
        if targets and not found:
            self._notes.append(
                f"{_label(targets[0])} has no {'callers' if calls_only else 'uses'} in the code that was parsed."
            )
        return found

    def callees(self, name: str) -> list[Place]:
        """Return the project's definitions that each definition of `name` calls."""
        found: dict[tuple[Symbol, Symbol], bool] = {}
        callers = self._lookup(name)
        for caller in callers:
            path, definition = caller
            self._note_gap(path)
            parsed = self._sources.parsed(path)
            for use in parsed.calls_in(definition.start, definition.end) if parsed else ():
                targets, guess = self._resolver.targets(path, use)
                targets = [each for each in targets if self._shown(each.path)]
                if guess and len(targets) > _MOST_GUESSED_CALLEES:
                    self._notes.append(f"{use.name} on line {use.line} may be any of {len(targets)} definitions.")
                    continue
                for target in targets:
                    found[caller, target] = found.get((caller, target), True) and guess
        if callers and not found:
            self._notes.append(f"{_label(callers[0])} calls nothing that the project defines.")
        places = (
            replace(self._definition_place(target), of=_label(caller), guess=guess)
            for (caller, target), guess in found.items()
        )
        return sorted(places, key=lambda each: (each.of, each.guess, each.path, each.line))

    def blast(self, name: str) -> list[Place]:
        """Return what a change to a definition or a file may reach: its users, their users, and so on.

        A guess is followed only if no other definition has that name.
        """
        outline = self._sources.outline(name) if self._shown(name) else Outline([], [])
        starts = [Symbol(name, each) for each in outline.definitions] or self._lookup(name)
        reached: dict[Symbol, Place] = {}
        waiting = [(each, each, 1, False) for each in starts]
        for target, origin, depth, doubtful in waiting:
            is_unique = len(self._sources.named(target.definition.name)) == 1
            for path, use, link in self._uses_of(target):
                user = Symbol(path, self._enclosing(path, use.line))
                guess = doubtful or link is not _Link.SURE
                is_import = any(each.line == use.line for each in self._sources.outline(path).imports)
                already_reached = user in reached and (guess or not reached[user].guess)
                if is_import or user in starts or already_reached:
                    continue
                follow = is_unique or link is not _Link.BY_NAME
                if not follow:
                    self._notes.append("Guesses by a name that several definitions have were not followed further.")
                if follow or depth == 1:
                    place = (
                        self._definition_place(user)
                        if user.definition.line
                        else self._use_place(path, use, target, guess)
                    )
                    reached[user] = replace(place, of=_label(origin), guess=guess, depth=depth)
                if follow and user.definition.line:
                    waiting.append((user, origin, depth + 1, guess))
            if len(reached) >= _MOST_REACHED:
                self._notes.append(f"Stopped after {len(reached)} definitions, {depth} steps out. It reaches more.")
                break
        if starts and not reached:
            self._notes.append(f"Nothing in the code that was parsed uses {name}.")
        return sorted(
            reached.values(), key=lambda each: (each.of, each.test, each.guess, each.depth, each.path, each.line)
        )

    def outline(self, path: str) -> list[Place]:
        """Return the definitions of one file, each with its nesting depth."""
        if path not in self._sources.paths() or not self._shown(path):
            raise DynctxError(f"{path or '.'} is no file of the index. outline takes one source file.")
        outline = self._sources.outline(path)
        problem = _problem(self._sources, path) if outline.problem or not outline.definitions else ""
        if problem:
            self._notes.append(f"{path} {problem}.")
        elif not outline.definitions:
            self._notes.append(f"{path} defines nothing.")
        return [
            replace(self._definition_place(Symbol(path, each)), depth=depth)
            for each, depth in zip(outline.definitions, outline.depths(), strict=True)
        ]

    def _lookup(self, asked: str) -> list[Symbol]:
        """Return the definitions meant by `name`, `Class.name`, `module.name` or `path:name`, with tests last."""
        where, _, name = re.sub(r"::|\.?#|->|\\", ".", asked.strip().removesuffix("()")).rpartition(":")
        *outer, last = name.lstrip(".").split(".")
        found = self._sources.named(".".join([*outer[-1:], last]))
        if outer and not found:
            found = [each for each in self._sources.named(last) if outer[-1] in re.split(r"[/.]", each.path)]
        ending = f"/{where.removeprefix('./')}" if where else ""
        found = [each for each in found if self._shown(each.path) and f"/{each.path}".endswith(ending)]
        found = [each for each in found if each.definition.kind not in ("extension", "constructor")] or found
        if not found:
            self._note_not_found(asked, last)
        return sorted(found, key=lambda each: (is_test(each.path), each.path, each.definition.line))

    def _note_not_found(self, asked: str, name: str) -> None:
        """Note that `asked` has no definition, with similar names and the files that mention its last part, `name`."""
        note = f"No definition of {asked} was found."
        close = difflib.get_close_matches(name, self._sources.names_near(name), _MOST_SIMILAR_NAMES, _LEAST_SIMILARITY)
        similar = [
            each for each in close if each != asked and any(self._shown(path) for path, _ in self._sources.named(each))
        ]
        if similar:
            note += f" Similar: {', '.join(similar)}."
        self._notes.append(note)
        holders = self._mentions(name) if name else []
        if holders:
            self._notes.append(f"{_files_holding(set(holders))} the name: grep shows where.")
        for path in holders:
            self._note_gap(path)

    def _uses_of(self, target: Symbol) -> Iterator[tuple[str, Use, _Link]]:
        """Yield each use of `target`, with its file and how certain it is.

        A call of a method that it overrides may reach it too. If it is a constructor, so does a call of its class.
        """
        home, definition = target
        outline = self._sources.outline(home)
        classes = (
            [Symbol(home, outline.definitions[definition.parent])]
            if definition.owner and definition.parent >= 0
            else []
        )
        constructs = definition.name in _CONSTRUCTORS or definition.kind == "constructor"
        ancestors = [] if constructs else [each for cls in classes for each in self._resolver.ancestors(cls)]
        above = {(each.path, each.definition.name) for each in ancestors}
        for path, name in self._local_names(target):
            for use, symbols, guess in self._resolved(path, name):
                if target in symbols:
                    yield path, use, _Link.BY_NAME if guess else _Link.SURE
                elif any((each.path, each.definition.owner) in above for each in symbols):
                    yield path, use, _Link.BY_DISPATCH
                elif (
                    definition.owner
                    and family_of(home) == "go"
                    and any(each.definition.parent >= 0 for each in symbols)
                ):
                    yield path, use, _Link.BY_DISPATCH  # A call through an interface, which a Go type need not name.
        if constructs:
            for cls in classes:
                yield from (each for each in self._uses_of(cls) if each[1].is_call)

    def _local_names(self, target: Symbol) -> Iterator[tuple[str, str]]:
        """Yield each file that may use `target`, with the name that it has there. Imports may rename it."""
        home, definition = target
        names = [definition.name]
        family = family_of(home)
        for name in names:
            for path in self._mentions(name):
                self._note_gap(path)
                if family_of(path) != family:
                    continue
                yield path, name
                if definition.owner:  # A member can't be imported.
                    continue
                for each in self._sources.outline(path).imports:
                    if each.name == name and each.local == DEFAULT:
                        yield from self._default_imports(path)
                    elif each.name == name and each.local not in names:
                        names.append(each.local)

    def _default_imports(self, module: str) -> Iterator[tuple[str, str]]:
        """Yield each file that imports the default export of `module`, with the name that it gives it."""
        for path in self._mentions(module_name(module) or "index"):
            for each in self._sources.outline(path).imports:
                if (
                    each.name in (DEFAULT, "")
                    and each.module
                    and module in self._sources.modules.find("script", each.module, path)
                ):
                    yield path, each.local

    def _resolved(self, path: str, name: str) -> list[tuple[Use, list[Symbol], bool]]:
        """Return each use of `name` in a file, with its possible definitions and whether they are a guess."""
        if (path, name) not in self._uses:
            if time.monotonic() > self._deadline:
                self._notes.append(
                    f"Stopped after {SECONDS:g} s: some files were not looked at. grep finds every mention."
                )
                return []
            parsed = self._sources.parsed(path)
            self._uses[path, name] = [
                (use, *self._resolver.targets(path, use)) for use in (parsed.uses_of(name) if parsed else ())
            ]
        return self._uses[path, name]

    def _note_gap(self, path: str) -> None:
        """Record a gap in the answer if this code file could not be parsed in full."""
        if is_code(path) and (problem := _problem(self._sources, path)):
            self._gaps.setdefault(problem, set()).add(path)

    def _enclosing(self, path: str, line: int) -> Definition:
        """Return the innermost definition around a line, preferring one that is no variable, or else the module."""
        top = Definition("<module>", "module", 0, 0, 0, -1, "", (), "")
        around = self._sources.outline(path).enclosing(line)
        return next((each for each in around if each.kind != "variable"), None) or next(iter(around), top)

    def _definition_place(self, symbol: Symbol) -> Place:
        path, definition = symbol
        return Place(
            path,
            definition.line,
            definition.name,
            definition.qualified,
            definition.kind,
            definition.end,
            self._line(path, definition.line),
            test=self._in_a_test(path, definition.line),
        )

    def _use_place(self, path: str, use: Use, target: Symbol, guess: bool) -> Place:
        around = self._enclosing(path, use.line)
        text = self._line(path, use.line)
        kind = "call" if use.is_call else "use"
        return Place(
            path,
            use.line,
            around.name,
            around.qualified,
            kind,
            use.line,
            text,
            _label(target),
            guess,
            test=is_test(path),
        )

    def _in_a_test(self, path: str, line: int) -> bool:
        """Return whether the line is in a test file, or in a Rust test module."""
        around = self._sources.outline(path).enclosing(line) if family_of(path) == "rust" else []
        return is_test(path) or any(each.kind == "module" and each.name in ("test", "tests") for each in around)

    def _line(self, path: str, number: int) -> str:
        return "".join(self._sources.lines(path)[number - 1 : number]).strip()[:_LONGEST_LINE]


def _problem(sources: Sources, path: str) -> str:
    """Return why a file's symbols may be missing, or an empty string."""
    if problem := sources.problem(path):
        return problem
    return "" if language_of(path) else f"is in a language with no grammar (.{suffix_of(path)})"


def _label(symbol: Symbol) -> str:
    return f"{symbol.path}:{symbol.definition.line} {symbol.definition.qualified}"


def _files_holding(paths: set[str]) -> str:
    """Return the start of a sentence, such as "a.py (one of 3 such files) holds"."""
    others = f" (one of {len(paths):,} such files)" if len(paths) > 1 else ""
    return f"{min(paths)}{others} holds"
