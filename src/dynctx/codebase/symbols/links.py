"""Finding the uses of a definition: grep names the files, and the resolver says what each occurrence means."""

import time
from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

from dynctx.codebase.symbols.imports import DEFAULT
from dynctx.codebase.symbols.languages import family_of
from dynctx.codebase.symbols.notes import Notes
from dynctx.codebase.symbols.outline import Definition
from dynctx.codebase.symbols.places import Sources
from dynctx.codebase.symbols.resolve import Resolver
from dynctx.codebase.symbols.uses import Use
from dynctx.codebase.symbols.values import Symbol

SECONDS = 20.0
"""The time that one question may spend on resolving uses."""
_CONSTRUCTORS = ("__init__", "__new__", "constructor", "initialize", "__construct")

Mentions = dict[str, dict[int, str]]
"""For each file that holds a word, the texts of those lines by their numbers."""


class Certainty(IntEnum):
    """How a use is tied to a definition: resolved, through an overridden method, or by its name alone."""

    SURE = auto()
    BY_DISPATCH = auto()
    BY_NAME = auto()


class Link(NamedTuple):
    """A use that may mean a certain definition."""

    path: str
    use: Use
    certainty: Certainty


def is_constructor(definition: Definition) -> bool:
    return definition.name in _CONSTRUCTORS or definition.kind == "constructor"


class Links:
    """Finds uses, for one question. `mentions` returns the lines that hold a word."""

    def __init__(self, sources: Sources, mentions: Callable[[str], Mentions], notes: Notes) -> None:
        self.resolver = Resolver(sources)
        self.mentions = cache(mentions)
        self.resolved = cache(self._resolve)
        self._sources = sources
        self._notes = notes
        self._deadline = time.monotonic() + SECONDS

    def to(self, target: Symbol) -> Iterator[Link]:
        """Yield each use of `target`.

        A call of a method that it overrides may reach it too. If it is a constructor, so does a call of its class.
        """
        if self.is_out_of_time():
            return
        definition = target.definition
        cls = self.resolver.hierarchy.class_of(target)
        constructs = is_constructor(definition)
        ancestors = self.resolver.hierarchy.ancestors(cls) if cls and not constructs else []
        above = {(each.path, each.definition.name) for each in ancestors}
        for path, name in self.local_names(target):
            for use, symbols, guess in self.resolved(path, name):
                if definition.is_callable and self._is_applied(path, use):
                    use = use._replace(is_call=True)
                if target in symbols:
                    yield Link(path, use, Certainty.BY_NAME if guess else Certainty.SURE)
                elif guess and name != definition.name and not symbols:  # It may be the target, under another name.
                    yield Link(path, use, Certainty.BY_NAME)
                elif any((each.path, each.definition.owner) in above for each in symbols):
                    yield Link(path, use, Certainty.BY_DISPATCH)
                elif definition.kind == "method" and any(each.definition.is_signature for each in symbols):
                    yield Link(path, use, Certainty.BY_DISPATCH)  # A type need not name the interfaces that it fits.
        if constructs and cls:
            for each in self._built_by(cls, definition.name):
                yield from (link for link in self.to(each) if link.use.is_call and definition.takes(link.use.arguments))

    def _is_applied(self, path: str, use: Use) -> bool:
        """Return whether JavaScript calls the function there by `f.call(...)` or `f.apply(...)`."""
        parsed = self._sources.parsed(path) if family_of(path) == "script" and not use.is_call else None
        return bool(parsed and parsed.source.startswith((b".call(", b".apply("), use.offset + len(use.name.encode())))

    def _built_by(self, cls: Symbol, constructor: str) -> list[Symbol]:
        """Return a class, and the classes below it that inherit its constructor."""
        found = [cls]
        for each in found if constructor in _CONSTRUCTORS else ():
            below = (subclass for subclass, guess in self.subclasses(each) if not guess and subclass not in found)
            found += [each for each in below if not self.resolver.hierarchy.own_members(each, constructor)]
        return found

    def subclasses(self, cls: Symbol) -> Iterator[tuple[Symbol, bool]]:
        """Yield the types that name `cls` as a base, and whether that is a guess by the name alone."""
        for path, name in () if self.is_out_of_time() else self.local_names(cls):
            for each in self._sources.outline(path).definitions:
                if each.has_base(name):
                    subtype = Symbol(path, each)
                    bases = self.resolver.hierarchy.bases(subtype)
                    if any(isinstance(base, list) and cls in base for base in bases):
                        yield subtype, False
                    elif None in bases:
                        yield subtype, True

    def is_out_of_time(self) -> bool:
        """Return whether the question's time is up, and note that if it is."""
        if time.monotonic() <= self._deadline:
            return False
        self._notes.add(f"Stopped after {SECONDS:g} s: some files were not looked at. grep finds every mention.")
        return True

    def local_names(self, target: Symbol) -> list[tuple[str, str]]:
        """Return each file that may use `target`, with the name that it has there. Imports may rename it."""
        home, definition = target
        for path in self.mentions(definition.name):
            self._notes.check(path)
        found = dict.fromkeys(self._holders(definition.name, family_of(home)))
        waiting = [] if definition.owner else list(found)  # A member can't be imported.
        for path, name in waiting:
            for each in self._sources.outline(path).imports:
                renamed: list[tuple[str, str]] = []
                if each.name == name and each.local == DEFAULT and each.is_export:
                    renamed = list(self._default_imports(path))
                elif each.name == name and each.local != name:
                    renamed = self._holders(each.local, family_of(home))
                waiting += [pair for pair in renamed if pair not in found]
                found.update(dict.fromkeys(renamed))
        return list(found)

    def _holders(self, name: str, family: str) -> list[tuple[str, str]]:
        return [(path, name) for path in self.mentions(name) if family_of(path) == family]

    def _default_imports(self, module: str) -> Iterator[tuple[str, str]]:
        """Yield each file that may use the default export of `module`, with the name that it has there."""
        for word in self._sources.modules.words_for(module):
            for path in self.mentions(word):
                for each in self._sources.outline(path).imports:
                    is_default = each.name in (DEFAULT, "") and each.module
                    if is_default and module in self._sources.modules.find("script", each.module, path):
                        yield path, each.local
                        if each.local != DEFAULT:  # The file may pass it on under that name.
                            yield from self._holders(each.local, "script")

    def _resolve(self, path: str, name: str) -> list[tuple[Use, list[Symbol], bool]]:
        """Return each use of `name` in a file, with its possible definitions and whether they are a guess."""
        if self.is_out_of_time():
            return []
        parsed = self._sources.parsed(path)
        return [(use, *self.resolver.targets(path, use)) for use in (parsed.uses_of(name) if parsed else ())]
