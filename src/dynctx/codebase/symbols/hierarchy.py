"""Classes, their bases and their members."""

from collections.abc import Callable

from dynctx.codebase.symbols.languages import family_of
from dynctx.codebase.symbols.names import Names, Project
from dynctx.codebase.symbols.outline import ANONYMOUS
from dynctx.codebase.symbols.values import Symbol, Value


class Hierarchy:
    """Answers what a class inherits. `stated_in` returns the type that some text names in a definition's heading."""

    def __init__(self, project: Project, names: Names, stated_in: Callable[[Symbol, str], Value]) -> None:
        self._project = project
        self._names = names
        self._stated_in = stated_in
        self._bases: dict[Symbol, list[Value]] = {}

    def bases(self, symbol: Symbol) -> list[Value]:
        """Return a class's direct bases, including those that an extension in the same file adds."""
        if symbol not in self._bases:
            self._bases[symbol] = []  # This ends the recursion if bases are circular.
            path, cls = symbol
            definitions = self._project.outline(path).definitions
            extensions = (each for each in definitions if each.kind == "extension" and each.name == cls.name)
            written = [*cls.bases, *(base for each in extensions for base in each.bases)]
            if cls.kind == "type" and cls.returns:  # As in `type A = B & { ... }`.
                written.append(cls.returns)
            self._bases[symbol] = [self._stated_in(symbol, base) for base in written]
        return self._bases[symbol]

    def ancestors(self, symbol: Symbol) -> list[Symbol]:
        """Return a class's bases in the project, nearest first."""
        found = [symbol]
        for each in found:
            bases = (base for value in self.bases(each) if isinstance(value, list) for base in value)
            found += [base for base in dict.fromkeys(bases) if base not in found]
        return found[1:]

    def member(self, cls: Symbol, name: str) -> list[Symbol] | None:
        """Return the definitions of a member that a class has or inherits, or None."""
        return next(filter(None, (self.own_members(each, name) for each in (cls, *self.ancestors(cls)))), None)

    def own_members(self, owner: Symbol, name: str) -> list[Symbol]:
        """Return a class's own members called `name`. Some languages may define them outside the class's body."""
        path, cls = owner
        outline = self._project.outline(path)
        inside = [
            Symbol(path, each)
            for each in outline.definitions
            if each.name == name
            and each.parent >= 0
            and outline.definitions[each.parent] == cls
            and not cls.is_callable
        ]
        if inside or cls.name == ANONYMOUS or family_of(path) in ("python", "java", "php"):
            return inside
        elsewhere = self._names.named(f"{cls.name}.{name}", path)
        folder = path.rpartition("/")[0]
        in_file = [each for each in elsewhere if each.path == path]
        in_folder = [each for each in elsewhere if each.path.rpartition("/")[0] == folder]
        anywhere = [] if family_of(path) in ("go", "script") else elsewhere
        return in_file or in_folder or anywhere

    def class_of(self, member: Symbol) -> Symbol | None:
        """Return the class that a member belongs to, or None if it is no member."""
        path, definition = member
        if not definition.owner:
            return None
        if definition.parent >= 0:
            parent = self._project.outline(path).definitions[definition.parent]
            if parent.kind in ("class", "type"):
                return Symbol(path, parent)
        found = self._names.lookup(path, definition.owner)
        return found[0] if isinstance(found, list) else None
