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
_MOST_REACHED = 300
_CONSTRUCTORS = ("__init__", "__new__", "constructor", "initialize", "__construct")


class Sources(Project, Protocol):
    def paths(self) -> list[str]: ...

    def lines(self, path: str) -> list[str]: ...

    def problem(self, path: str) -> str: ...

    def names_near(self, name: str) -> list[str]: ...


class _Link(Enum):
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
    """Linked by its name alone."""
    depth: int = 0
    test: bool = False


class Graph:
    """For one question. `mentions` gives the files that hold a word. Afterwards `notes` say what may be missing."""

    def __init__(self, sources: Sources, mentions: Callable[[str], list[str]], shown: Callable[[str], bool]) -> None:
        self._sources, self._shown = sources, shown
        self._mentions: Callable[[str], list[str]] = lambda word: [path for path in mentions(word) if shown(path)]
        self._resolver = Resolver(sources)
        self._deadline = time.monotonic() + SECONDS
        self._uses: dict[tuple[str, str], list[tuple[Use, list[Symbol], bool]]] = {}
        self._gaps: dict[str, set[str]] = {}
        self._notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        gaps = [f"May be incomplete: {_some(paths)} the name but {problem}." for problem, paths in self._gaps.items()]
        return list(dict.fromkeys(self._notes + gaps))

    def definitions(self, name: str) -> list[Place]:
        return [self._defined(each) for each in self._asked(name)]

    def references(self, name: str, *, calls_only: bool) -> list[Place]:
        found = []
        for target in (targets := self._asked(name)):
            links = (each for each in self._uses_of(target) if each[1].is_call or not calls_only)
            uses = (self._used(path, use, target, link is not _Link.SURE) for path, use, link in links)
            found += sorted(set(uses), key=lambda each: (each.guess, each.test, each.path, each.line))
        if targets and not found:
            self._notes.append(
                f"{_label(targets[0])} has no {'callers' if calls_only else 'uses'} in the code that was parsed."
            )
        return found

    def callees(self, name: str) -> list[Place]:
        found: dict[tuple[Symbol, Symbol], bool] = {}
        for caller in (callers := self._asked(name)):
            path, own = caller
            self._mind(path)
            parsed = self._sources.parsed(path)
            for use in parsed.calls_in(own.start, own.end) if parsed else ():
                targets, guess = self._resolver.targets(path, use)
                if len(targets := [each for each in targets if self._shown(each.path)]) > 3 and guess:
                    self._notes.append(f"{use.name} on line {use.line} may be any of {len(targets)} definitions.")
                    continue
                for target in targets:
                    found[caller, target] = found.get((caller, target), True) and guess
        if callers and not found:
            self._notes.append(f"{_label(callers[0])} calls nothing that the project defines.")
        places = (
            replace(self._defined(target), of=_label(caller), guess=guess) for (caller, target), guess in found.items()
        )
        return sorted(places, key=lambda each: (each.of, each.guess, each.path, each.line))

    def blast(self, name: str) -> list[Place]:
        """Whatever uses it, and so on outwards. A guess is followed only if no other definition has that name."""
        outline = self._sources.outline(name) if self._shown(name) else Outline([], [])
        starts = [Symbol(name, each) for each in outline.definitions] or self._asked(name)
        reached: dict[Symbol, Place] = {}
        waiting = [(each, each, 1, False) for each in starts]
        for target, origin, depth, doubtful in waiting:
            is_unique = len(self._sources.named(target.definition.name)) == 1
            for path, use, link in self._uses_of(target):
                user, guess = Symbol(path, self._around(path, use.line)), doubtful or link is not _Link.SURE
                is_import = any(each.line == use.line for each in self._sources.outline(path).imports)
                if is_import or user in starts or (user in reached and (guess or not reached[user].guess)):
                    continue
                follow = is_unique or link is not _Link.BY_NAME
                if not follow:
                    self._notes.append("Guesses by a name that several definitions have were not followed further.")
                if follow or depth == 1:
                    place = self._defined(user) if user.definition.line else self._used(path, use, target, guess)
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
        if path not in self._sources.paths() or not self._shown(path):
            raise DynctxError(f"{path or '.'} is no file of the index. outline takes one source file.")
        outline = self._sources.outline(path)
        if problem := _problem(self._sources, path) if outline.problem or not outline.definitions else "":
            self._notes.append(f"{path} {problem}.")
        elif not outline.definitions:
            self._notes.append(f"{path} defines nothing.")
        return [
            replace(self._defined(Symbol(path, each)), depth=depth)
            for each, depth in zip(outline.definitions, outline.depths(), strict=True)
        ]

    def _asked(self, asked: str) -> list[Symbol]:
        """From `name`, `Class.name`, `module.name` or `path:name`."""
        where, _, name = re.sub(r"::|\.?#|->|\\", ".", asked.strip().removesuffix("()")).rpartition(":")
        *outer, last = name.lstrip(".").split(".")
        found = self._sources.named(".".join([*outer[-1:], last]))
        if outer and not found:
            found = [each for each in self._sources.named(last) if outer[-1] in re.split(r"[/.]", each.path)]
        found = [
            each
            for each in found
            if self._shown(each.path) and f"/{each.path}".endswith(where and f"/{where.removeprefix('./')}")
        ]
        found = [each for each in found if each.definition.kind not in ("extension", "constructor")] or found
        if not found:
            near = difflib.get_close_matches(last, self._sources.names_near(last), 5, 0.75)
            near = [
                each
                for each in near
                if each != asked and any(self._shown(path) for path, _ in self._sources.named(each))
            ]
            self._notes.append(f"No definition of {asked} was found." + f" Similar: {', '.join(near)}." * bool(near))
            holders = self._mentions(last) if last else []
            if holders:
                self._notes.append(f"{_some(set(holders))} the name: grep shows where.")
            for path in holders:
                self._mind(path)
        return sorted(found, key=lambda each: (is_test(each.path), each.path, each.definition.line))

    def _uses_of(self, target: Symbol) -> Iterator[tuple[str, Use, _Link]]:
        """A call of the method that it overrides may reach it too, and a call of its class does if it constructs."""
        home, own = target
        outline = self._sources.outline(home)
        classes = [Symbol(home, outline.definitions[own.parent])] if own.owner and own.parent >= 0 else []
        constructs = own.name in _CONSTRUCTORS or own.kind == "constructor"
        above = {
            (each.path, each.definition.name)
            for cls in classes
            for each in self._resolver.ancestors(cls)
            if not constructs
        }
        for path, name in self._spellings(target):
            for use, symbols, guess in self._resolved(path, name):
                if target in symbols:
                    yield path, use, _Link.BY_NAME if guess else _Link.SURE
                elif any((each.path, each.definition.owner) in above for each in symbols):
                    yield path, use, _Link.BY_DISPATCH
                elif own.owner and family_of(home) == "go" and any(each.definition.parent >= 0 for each in symbols):
                    yield path, use, _Link.BY_DISPATCH  # Of an interface, which a Go type need not name.
        for cls in classes if constructs else ():
            yield from (each for each in self._uses_of(cls) if each[1].is_call)

    def _spellings(self, target: Symbol) -> Iterator[tuple[str, str]]:
        """Each file that may use it, and under which name."""
        home, own = target
        names, family = [own.name], family_of(home)
        for name in names:
            for path in self._mentions(name):
                self._mind(path)
                if family_of(path) == family:
                    yield path, name
                    for each in self._sources.outline(path).imports if not own.owner else ():
                        if each.name == name and each.local == DEFAULT:
                            yield from self._default_imports(path)
                        elif each.name == name and each.local not in names:
                            names.append(each.local)

    def _default_imports(self, module: str) -> Iterator[tuple[str, str]]:
        for path in self._mentions(module_name(module) or "index"):
            for each in self._sources.outline(path).imports:
                if (
                    each.name in (DEFAULT, "")
                    and each.module
                    and module in self._sources.modules.find("script", each.module, path)
                ):
                    yield path, each.local

    def _resolved(self, path: str, name: str) -> list[tuple[Use, list[Symbol], bool]]:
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

    def _mind(self, path: str) -> None:
        if is_code(path) and (problem := _problem(self._sources, path)):
            self._gaps.setdefault(problem, set()).add(path)

    def _around(self, path: str, line: int) -> Definition:
        top = Definition("<module>", "module", 0, 0, 0, -1, "", (), "")
        around = self._sources.outline(path).enclosing(line)
        return next((each for each in around if each.kind != "variable"), None) or next(iter(around), top)

    def _defined(self, symbol: Symbol) -> Place:
        path, own = symbol
        return Place(
            path,
            own.line,
            own.name,
            own.qualified,
            own.kind,
            own.end,
            self._line(path, own.line),
            test=self._in_a_test(path, own.line),
        )

    def _used(self, path: str, use: Use, target: Symbol, guess: bool) -> Place:
        around, text = self._around(path, use.line), self._line(path, use.line)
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
        around = self._sources.outline(path).enclosing(line) if family_of(path) == "rust" else []
        return is_test(path) or any(each.kind == "module" and each.name in ("test", "tests") for each in around)

    def _line(self, path: str, number: int) -> str:
        return "".join(self._sources.lines(path)[number - 1 : number]).strip()[:200]


def _problem(sources: Sources, path: str) -> str:
    return sources.problem(path) or (
        "" if language_of(path) else f"is in a language with no grammar (.{suffix_of(path)})"
    )


def _label(symbol: Symbol) -> str:
    return f"{symbol.path}:{symbol.definition.line} {symbol.definition.qualified}"


def _some(paths: set[str]) -> str:
    return f"{min(paths)}{f' (one of {len(paths):,} such files)' * (len(paths) > 1)} holds"
