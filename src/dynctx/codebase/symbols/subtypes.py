"""What extends or implements a class, and what overrides a method."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from dynctx.codebase.symbols.links import Links
from dynctx.codebase.symbols.places import Place, Sources, definition_place, label
from dynctx.codebase.symbols.values import Symbol


class Subtypes:
    """Finds the types below a type, for one question."""

    def __init__(self, sources: Sources, links: Links, shown: Callable[[str], bool]) -> None:
        self._sources = sources
        self._links = links
        self._shown = shown
        self._hierarchy = links.resolver.hierarchy

    def of(self, target: Symbol) -> list[Place]:
        """Return the classes below a class, or their own versions of a method. `depth` counts the steps down."""
        cls = self._hierarchy.class_of(target) if target.definition.is_callable else target
        places = []
        for subtype, (depth, guess) in self._below(cls).items() if cls else ():
            symbols = [subtype] if cls == target else self._hierarchy.own_members(subtype, target.definition.name)
            places += [
                replace(definition_place(self._sources, each), of=label(target), guess=guess, depth=depth)
                for each in symbols
            ]
        return sorted(places, key=lambda each: (each.guess, each.test, each.path, each.line))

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
        is_protocol = any(base.rpartition(".")[2] == "Protocol" for base in interface.definition.bases)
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
