"""What extends or implements a class, and what overrides a method."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from dynctx.codebase.symbols.languages import family_of, is_code
from dynctx.codebase.symbols.links import Links
from dynctx.codebase.symbols.places import MOST_MENTIONS, Place, Sources, definition_place, label, use_place
from dynctx.codebase.symbols.values import Symbol

_DERIVES = (
    r"(?<![.\w])(?:class|struct|object) +\w+ *(?:[(:<]|extends|implements)"
    r"|(?<![.\w])type\(.*,|(?:inherits|Class\.new|Object\.create|setPrototypeOf)\("
)
"""What comes before a type's name on a line that may derive from it, in a way or a language that is not parsed."""


class Subtypes:
    """Finds the types below a type, for one question."""

    def __init__(self, sources: Sources, links: Links, shown: Callable[[str], bool]) -> None:
        self._sources = sources
        self._links = links
        self._shown = shown
        self._hierarchy = links.resolver.hierarchy

    def of(self, target: Symbol) -> list[Place]:
        """Return the classes below a class, or their own versions of a method. `depth` counts the steps down."""
        cls = self._type_of(target)
        places = []
        for subtype, (depth, guess) in self._below(cls).items() if cls else ():
            symbols = [subtype] if cls == target else self._hierarchy.own_members(subtype, target.definition.name)
            places += [
                replace(definition_place(self._sources, each), of=label(target), guess=guess, depth=depth)
                for each in symbols
            ]
        return _in_order(places)

    def of_outside_type(self, name: str) -> list[Place]:
        """Return the classes below a type that the project does not define, such as `Exception`, by its name alone."""
        direct = [
            Symbol(path, each)
            for path in (self._links.mentions(name) if name else ())
            for each in self._sources.outline(path).definitions
            if each.has_base(name)
        ]
        found = dict.fromkeys(direct, (1, False))
        for cls in direct:
            for subtype, (depth, guess) in self._below(cls).items():
                found.setdefault(subtype, (depth + 1, guess))
        return _in_order(
            [
                replace(definition_place(self._sources, each), of=name, guess=guess, depth=depth)
                for each, (depth, guess) in found.items()
            ]
        )

    def mentions(self, target: Symbol) -> list[Place]:
        """Return the first lines that look as if they derive from a type, for when no subtype was found."""
        name = target.definition.name
        derives = re.compile(rf"(?:{_DERIVES}).*\b{re.escape(name)}\b")
        defined = {(each.path, each.definition.line) for each in self._sources.named(name)}
        lines = (
            (path, line)
            for path, texts in self._links.mentions(name).items()
            for line, text in texts.items()
            if is_code(path) and (path, line) not in defined and derives.search(text)
        )
        return [use_place(self._sources, *each, "mention", target, guess=True) for each in islice(lines, MOST_MENTIONS)]

    def lambda_interface(self, target: Symbol) -> Symbol | None:
        """Return the Java interface that `target` is, or is a method of, if it has one method without a body."""
        cls = self._type_of(target)
        if not cls or family_of(cls.path) != "java":
            return None
        lines = self._sources.lines(cls.path)
        definitions = self._sources.outline(cls.path).definitions
        methods = (each for each in definitions if each.is_callable and each.owner == cls.definition.name)
        bodiless = sum(lines[each.end - 1].rstrip().endswith(";") for each in methods)
        is_interface = f"interface {cls.definition.name}" in lines[cls.definition.line - 1]
        return cls if is_interface and bodiless == 1 else None

    def _type_of(self, target: Symbol) -> Symbol | None:
        """Return a method's class, or a type itself."""
        return self._hierarchy.class_of(target) if target.definition.is_callable else target

    def _below(self, top: Symbol) -> dict[Symbol, tuple[int, bool]]:
        """Return each type below `top`, with its distance and whether it is a guess."""
        found = {top: (0, False)}
        waiting = [top]
        for cls in waiting:
            depth, doubtful = found[cls]
            for subtype, guess in (*self._links.subclasses(cls), *self._fitting(cls)):
                if subtype not in found and self._shown(subtype.path):
                    found[subtype] = depth + 1, doubtful or guess
                    waiting.append(subtype)
        del found[top]
        return found

    def _fitting(self, interface: Symbol) -> Iterator[tuple[Symbol, bool]]:
        """Yield the types that have all the methods of an interface or a protocol. Only names are compared."""
        is_protocol = interface.definition.has_base("Protocol")
        methods = {
            each.name
            for path, cls in (interface, *self._hierarchy.ancestors(interface))
            for each in self._sources.outline(path).definitions
            if each.owner == cls.name and each.is_callable and (each.is_signature or is_protocol)
        }
        if not methods:
            return
        rarest = min(sorted(methods), key=lambda name: len(self._sources.named(name)))
        for method in self._sources.named(rarest):
            cls = self._hierarchy.class_of(method)
            if (
                cls
                and not method.definition.is_signature
                and all(self._hierarchy.member(cls, each) for each in methods)
            ):
                yield cls, True


def _in_order(places: list[Place]) -> list[Place]:
    return sorted(dict.fromkeys(places), key=lambda each: (each.guess, each.test, each.path, each.line))
