"""Questions about definitions and their uses. Uses are resolved when asked for, in the files as they are."""

import difflib
import re
from collections.abc import Callable
from dataclasses import replace

from dynctx.codebase.symbols.languages import family_of
from dynctx.codebase.symbols.links import Certainty, Links, Mentions
from dynctx.codebase.symbols.notes import Notes, files_holding, problem
from dynctx.codebase.symbols.outline import Outline, name_parts
from dynctx.codebase.symbols.places import Place, Sources, definition_place, enclosing, label, use_place
from dynctx.codebase.symbols.references import References
from dynctx.codebase.symbols.subtypes import Subtypes
from dynctx.codebase.symbols.values import Symbol
from dynctx.errors import DynctxError
from dynctx.workspace.file_kinds import is_test

_MOST_REACHED = 300
_MOST_GUESSED_CALLEES = 3
_MOST_SIMILAR_NAMES = 5
_LEAST_SIMILARITY = 0.75
_ONLY_DIRECTLY = "What derives from it only through another outside type is not found."


class Graph:
    """Answers one question about symbols. Afterwards `notes` say what may be missing.

    `mentions` returns the lines that hold a word, and `shown` says whether a file may appear in the answer.
    """

    def __init__(self, sources: Sources, mentions: Callable[[str], Mentions], shown: Callable[[str], bool]) -> None:
        def shown_mentions(word: str) -> Mentions:
            return {path: lines for path, lines in mentions(word).items() if shown(path)}

        self._sources = sources
        self._shown = shown
        self._notes = Notes(sources)
        self._links = Links(sources, shown_mentions, self._notes)
        self._references = References(sources, self._links, self._notes)

    @property
    def notes(self) -> list[str]:
        return self._notes.all()

    def definitions(self, name: str) -> list[Place]:
        """Return the definitions of `name`."""
        return [definition_place(self._sources, each) for each in self._lookup(name)]

    def refs(self, name: str) -> list[Place]:
        """Return the uses of each definition of `name`, with the certain ones first."""
        return [place for target in self._targets(name) for place in self._references.uses(target)]

    def callers(self, name: str) -> list[Place]:
        """Return the calls of each definition of `name`. Where none is resolved, return the name's other uses too."""
        return [place for target in self._targets(name) for place in self._references.calls(target)]

    def subtypes(self, name: str) -> list[Place]:
        """Return what extends or implements each class called `name`, or overrides each such method."""
        subtypes = Subtypes(self._sources, self._links, self._shown)
        last = name_parts(name)[-1]
        where, _ = _split_path(name)
        # An outside type has no definition here, or only variables that import it.
        is_outside = not where and all(each.definition.kind == "variable" for each in self._sources.named(last))
        if is_outside and (found := subtypes.of_outside_type(last)):
            self._notes.add(f"{last} is no class of the project, so it was matched by its name. {_ONLY_DIRECTLY}")
            return found
        found = []
        for target in self._targets(name):
            own = subtypes.of(target)
            if not own:
                self._notes.add(f"Nothing in the code that was parsed extends or overrides {label(target)}.")
                own = [] if target.definition.kind == "method" else subtypes.mentions(target)
            if interface := subtypes.lambda_interface(target):
                self._notes.add(
                    f"Lambdas may implement {interface.definition.name} too, and are not listed. Its refs lead to them."
                )
            found += own
        if is_outside:
            self._notes.add(_ONLY_DIRECTLY)
        return found

    def callees(self, name: str) -> list[Place]:
        """Return the project's definitions that each definition of `name` calls."""
        found: dict[tuple[Symbol, Symbol], bool] = {}
        callers = self._lookup(name)
        for caller in callers:
            path, definition = caller
            self._notes.check(path)
            parsed = self._sources.parsed(path)
            for use in parsed.calls_in(definition.start, definition.end) if parsed else ():
                targets, guess = self._links.resolver.targets(path, use)
                targets = [each for each in targets if self._shown(each.path)]
                if guess and len(targets) > _MOST_GUESSED_CALLEES:
                    self._notes.add(f"{use.name} on line {use.line} may be any of {len(targets)} definitions.")
                    continue
                for target in targets:
                    found[caller, target] = found.get((caller, target), True) and guess
        if callers and not found:
            self._notes.add(f"{label(callers[0])} calls nothing that the project defines.")
        places = (
            replace(definition_place(self._sources, target), of=label(caller), guess=guess)
            for (caller, target), guess in found.items()
        )
        return sorted(places, key=lambda each: (each.of, each.guess, each.path, each.line))

    def blast(self, name: str) -> list[Place]:
        """Return what a change to a definition or a file may reach: its users, their users, and so on.

        A guess is followed only if no other definition has that name.
        """
        outline = self._sources.outline(name) if self._shown(name) else Outline([], [])
        starts = [Symbol(name, each) for each in outline.definitions] or self._targets(name)
        reached: dict[Symbol, Place] = {}
        waiting = [(each, each, 1, False) for each in starts]
        for target, origin, depth, doubtful in waiting:
            is_unique = len(self._sources.named(target.definition.name)) == 1
            for path, use, certainty in self._links.to(target):
                user = Symbol(path, enclosing(self._sources, path, use.line))
                guess = doubtful or certainty is not Certainty.SURE
                is_import = self._sources.outline(path).is_import(use.line)
                already_reached = user in reached and (guess or not reached[user].guess)
                if is_import or user in starts or already_reached:
                    continue
                follow = is_unique or certainty is not Certainty.BY_NAME
                if not follow:
                    self._notes.add("Guesses by a name that several definitions have were not followed further.")
                if follow or depth == 1:
                    place = (
                        definition_place(self._sources, user)
                        if user.definition.line
                        else use_place(self._sources, path, use.line, use.kind, target, guess=guess)
                    )
                    reached[user] = replace(place, of=label(origin), guess=guess, depth=depth)
                if follow and user.definition.line:
                    waiting.append((user, origin, depth + 1, guess))
            if len(reached) >= _MOST_REACHED:
                self._notes.add(f"Stopped after {len(reached)} definitions, {depth} steps out. It reaches more.")
                break
        places = list(reached.values())
        if not outline.definitions:  # A change to a method's signature is also one to its overrides.
            subtypes = Subtypes(self._sources, self._links, self._shown)
            known = {(each.path, each.line) for each in places}
            overrides = (place for each in starts if each.definition.kind == "method" for place in subtypes.of(each))
            places += [each for each in overrides if (each.path, each.line) not in known]
        if starts and not reached:
            self._notes.add(f"No use of {name} was resolved. refs shows any other line that holds a name.")
        return sorted(places, key=lambda each: (each.of, each.test, each.guess, each.depth, each.path, each.line))

    def outline(self, path: str) -> list[Place]:
        """Return the definitions of one file, each with its nesting depth."""
        if path not in self._sources.paths() or not self._shown(path):
            raise DynctxError(f"{path or '.'} is no file of the index. outline takes one source file.")
        outline = self._sources.outline(path)
        why = problem(self._sources, path) if outline.problem or not outline.definitions else ""
        if why:
            self._notes.add(f"{path} {why}.")
        elif not outline.definitions:
            self._notes.add(f"{path} defines nothing.")
        return [
            replace(definition_place(self._sources, Symbol(path, each)), depth=depth)
            for each, depth in zip(outline.definitions, outline.depths(), strict=True)
        ]

    def _targets(self, asked: str) -> list[Symbol]:
        """Return the definitions meant by `asked`. Python's overloads of a function are one, known by the last."""
        found: dict[object, Symbol] = {}
        for each in self._lookup(asked):
            is_python = family_of(each.path) == "python" and each.definition.is_callable
            found[(each.path, each.definition.parent, each.definition.name) if is_python else each] = each
        return list(found.values())

    def _lookup(self, asked: str) -> list[Symbol]:
        """Return the definitions meant by `name`, `Class.name`, `module.name` or `path:name`, with tests last."""
        where, name = _split_path(asked)
        *outer, last = [part for part in name_parts(name) if part not in ("", "prototype")] or [""]
        found = self._sources.named(".".join([*outer[-1:], last]))
        if outer and not found:
            found = self._within(outer[-1], last)
        elif outer and not where and all(is_test(each.path) for each in found):
            # A test's stub, as in `reply.send = ...`, must not hide the module's own function.
            found = [each for each in self._within(outer[-1], last) if not is_test(each.path)] or found
        ending = f"/{where.removeprefix('./')}" if where else ""
        found = [each for each in found if self._shown(each.path) and f"/{each.path}".endswith(ending)]
        found = [each for each in found if each.definition.kind not in ("extension", "constructor")] or found
        if not found:
            self._note_not_found(asked, last)
        return sorted(found, key=lambda each: (is_test(each.path), each.path, each.definition.line))

    def _within(self, outer: str, name: str) -> list[Symbol]:
        """Return the definitions of `name` that lie in something called `outer`."""
        return [each for each in self._sources.named(name) if outer in self._surroundings(each)]

    def _surroundings(self, symbol: Symbol) -> list[str]:
        """Return the names of the folders, the file, the namespaces and the objects that a definition lies in."""
        around = self._sources.outline(symbol.path).enclosing(symbol.definition.line)
        return [*re.split(r"[/.]", symbol.path), *(each.name for each in around)]

    def _note_not_found(self, asked: str, name: str) -> None:
        """Note that `asked` has no definition, with similar names and the files that mention its last part, `name`."""
        note = f"No definition of {asked} was found."
        close = difflib.get_close_matches(name, self._sources.names_near(name), _MOST_SIMILAR_NAMES, _LEAST_SIMILARITY)
        similar = [
            each for each in close if each != asked and any(self._shown(path) for path, _ in self._sources.named(each))
        ]
        if similar:
            note += f" Similar: {', '.join(similar)}."
        self._notes.add(note)
        holders = self._links.mentions(name) if name else {}
        if holders:
            self._notes.add(f"{files_holding(set(holders))} the name: grep shows where.")
        for path in holders:
            self._notes.check(path)


def _split_path(asked: str) -> tuple[str, str]:
    """Split `path:name`. The path is empty if there is none, as in `Class::name`."""
    where, _, name = asked.strip().replace("::", ".").rpartition(":")
    return where, name
