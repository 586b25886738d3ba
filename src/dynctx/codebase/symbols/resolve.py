"""From a use of a name to its definition, by scopes, imports and the types that the code states or constructs."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from dynctx.codebase.symbols.annotations import Annotation, read_annotation
from dynctx.codebase.symbols.expressions import (
    CALLED,
    ENTERED,
    INDEXED,
    ITERATED,
    Either,
    Expression,
    ListOf,
    Loaded,
    ObjectLiteral,
    Start,
    Step,
    Typed,
    expression,
    text_of,
)
from dynctx.codebase.symbols.hierarchy import Hierarchy
from dynctx.codebase.symbols.languages import family_of, language_of
from dynctx.codebase.symbols.names import Names, Project
from dynctx.codebase.symbols.uses import Binding, Use
from dynctx.codebase.symbols.values import (
    FOREIGN,
    Collection,
    Function,
    Module,
    Record,
    Symbol,
    Tuple,
    Value,
    item_of,
    merged,
    method_of,
)

_SELF = {"self", "this", "cls", "$this", "Self", "static"}
_SUPER = {"super", "base", "parent"}
_NO_TYPE = {(), ("None",), ("Any",), ("any",), ("object",), ("unknown",), ("null",), ("undefined",)}
_MAX_DEPTH = 30
"""The most expressions that may be under evaluation at once."""
_MOST_ALTERNATIVES = 6


class _Place(NamedTuple):
    """Where an expression is. With an `offset` of -1, local variables are not considered."""

    path: str
    line: int
    offset: int = -1


class Resolver:
    """Finds the definitions that uses refer to. It caches what it reads, so make a new one for each question."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._names = Names(project)
        self.hierarchy = Hierarchy(project, self._names, self._stated_in)
        self._depth = 0
        self._values: dict[tuple[Expression, _Place], Value] = {}

    def targets(self, path: str, use: Use) -> tuple[list[Symbol], bool]:
        """Return the definitions that a use may mean, and whether that is a guess by name alone."""
        place = _Place(path, use.line, use.offset)
        if use.receiver is None:
            value = self._name(use.name, place, final=True, called=use.is_call)
        else:
            value = self._member(self._evaluate(use.receiver, place), use.name)
            if use.receiver.start in _SUPER and isinstance(value, list):  # The first base that has it.
                value = [each for each in value if each.definition.owner == value[0].definition.owner]
        if value is None:
            language = language_of(path)
            members = use.receiver is not None or (language and language.implicit_self)
            return [each for each in self._names.named(use.name, path) if members or not each.definition.owner], True
        symbols = value if isinstance(value, list) else []
        if use.arguments is not None:
            symbols = self._overloads(symbols, use) or symbols
        return symbols, _is_ambiguous(symbols, family_of(path))

    def _overloads(self, symbols: list[Symbol], call: Use) -> list[Symbol]:
        """Return those of some methods that take the call's number of arguments, or else inherited ones that do."""
        cls = self.hierarchy.class_of(symbols[0]) if symbols else None
        inherited = (
            (self.hierarchy.own_members(each, call.name) for each in self.hierarchy.ancestors(cls)) if cls else ()
        )
        fitting = ([each for each in own if each.definition.takes(call.arguments)] for own in (symbols, *inherited))
        return next(filter(None, fitting), [])

    def _evaluate(self, whole: Expression, place: _Place) -> Value:
        """Return what an expression such as `a.b().c` refers to."""
        if (whole, place) not in self._values and self._depth < _MAX_DEPTH:
            self._values[whole, place] = None  # This ends the recursion if a value depends on itself.
            self._depth += 1
            value = self._start(whole.start, place)
            for step in whole.steps:
                value = self._step(value, step, family_of(place.path))
            self._depth -= 1
            self._values[whole, place] = value
        return self._values.get((whole, place))

    def _start(self, start: Start, place: _Place) -> Value:
        match start:
            case None:
                return None
            case Typed():
                return self._annotated(read_annotation(start.text), place)
            case Loaded():
                return self._names.module(place.path, start.module)
            case ObjectLiteral():
                return Record(place.path, start.node)
            case ListOf():
                return Collection(self._evaluate(start.item, place))
            case Either():
                return merged(self._evaluate(each, place) for each in start.options)
        if start in _SUPER and (own := self._own_class(place)) and not self._local(start, place):
            return merged(self.hierarchy.bases(own[0]))
        return self._name(start, place)

    def _step(self, value: Value, step: Step, family: str) -> Value:
        """Return what calling a value, indexing it or taking its member gives."""
        if step == CALLED or (step == "new" and family == "ruby"):
            return self._result(value)
        if step == ENTERED:  # A generator that is a context manager gives what it yields.
            return value.item if isinstance(value, Collection) else self._special(value, "__enter__") or value
        if isinstance(step, str) and step not in (INDEXED, ITERATED):
            return self._typed_member(value, step)
        if isinstance(step, int) and isinstance(value, Tuple):
            return value.items[step] if step < len(value.items) else None
        if isinstance(step, int) and family == "go":  # A single value, perhaps with a flag as in `x, ok := m[key]`.
            return None if step else value
        if special := self._special(value, "__iter__" if step == ITERATED else "__getitem__"):
            return item_of(special) if step == ITERATED else special
        if isinstance(value, list):  # A named type, or a property.
            definition = value[0].definition
            value = self._result(value) if definition.is_callable else self._stated_in(value[0], definition.returns)
        return item_of(value, iterated=step == ITERATED)

    def _special(self, value: Value, method: str) -> Value:
        """Return the result of one of Python's special methods, if the value is of a class that has it."""
        return self._result(self._member(value, method)) if isinstance(value, list) else None

    def _local(self, name: str, place: _Place) -> list[Binding]:
        parsed = self._project.parsed(place.path) if place.offset >= 0 else None
        return parsed.local(name, place.offset) if parsed else []

    def _name(self, name: str, place: _Place, *, final: bool = False, called: bool = False) -> Value:
        """Look up a bare name from the innermost scope outwards. Unless `final`, a variable stands for its value."""
        path = place.path
        language = language_of(path)
        if name in _SELF and (own := self._own_class(place)):
            return own
        # In these languages a local variable does not hide a method of the same name.
        methods_are_apart = called and family_of(path) in ("java", "csharp")
        bindings = [] if methods_are_apart else self._local(name, place)
        if nested := self._nested(name, place, bindings):
            return nested
        if bindings:
            value = merged(self._binding_value(each, path) for each in bindings) or self._fixture(name, place)
            return _same_function(value, name) if final else value
        around = self._project.outline(path).enclosing(place.line)
        in_class_body = bool(around) and around[0].kind == "class" and family_of(path) == "python"
        if language and (language.implicit_self or in_class_body) and (own := self._own_class(place)):
            classes = [own]
            if language.family == "java":  # An inner or anonymous class sees the members of those around it.
                classes += [[Symbol(path, each)] for each in around if each.kind == "class"][1:]
            for cls in classes:
                member = self._member(cls, name) if final else self._typed_member(cls, name)
                if isinstance(member, list) and (language.implicit_self or member[0].definition.line < place.line):
                    return member
        value = self._names.lookup(path, name)
        parsed = self._project.parsed(path) if value is FOREIGN and place.offset >= 0 and not final else None
        if parsed and name in parsed.bindings:  # A loop or a `with` at the top level binds it, or `global` does.
            return merged(self._binding_value(each, path) for each in parsed.bindings[name] if not each.scope)
        return value if final else self._variable_value(value)

    def _nested(self, name: str, place: _Place, bindings: list[Binding]) -> Value:
        """Return what `name` is defined or imported as inside the functions around a place, if it is."""
        outline = self._project.outline(place.path)
        around = outline.enclosing(place.line)
        lines = {each.line for each in bindings}
        nested = [
            Symbol(place.path, each)
            for each in outline.definitions
            if each.name == name
            and each.kind not in ("method", "constructor")
            and not each.owner
            and (each.line in lines or (not lines and each.parent >= 0 and outline.definitions[each.parent] in around))
        ]
        if nested:
            return nested[-1:]
        functions = [each for each in around if each.is_callable]
        imports = [
            each
            for each in outline.imports
            if each.local == name
            and each.module
            and (each.line in lines or any(function.start <= each.line <= function.end for function in functions))
        ]
        return merged(self._names.imported(place.path, each) for each in imports)

    def _fixture(self, name: str, place: _Place) -> Value:
        """Return what the pytest fixture called `name` gives, if the place is in a file of tests that can see it."""
        file_name = place.path.rpartition("/")[2]
        if not file_name.endswith(".py") or "test" not in file_name:
            return None
        for each in sorted(self._names.named(name, place.path), key=lambda each: each.path != place.path):
            is_shared = each.path.endswith("conftest.py") and place.path.startswith(each.path[: -len("conftest.py")])
            is_decorated = each.definition.start < each.definition.line
            if (is_shared or each.path == place.path) and is_decorated and each.definition.is_callable:
                result = self._result([each])
                return result.item if isinstance(result, Collection) else result
        return None

    def _member(self, value: Value, name: str) -> Value:
        """Return the definition of a member of a module, an object or a class, which may inherit it."""
        match value:
            case Module():
                return self._names.member(value, name)
            case Record():
                return _same_function(self._record_member(value, name), name)
            case Collection():
                return FOREIGN
            case list():
                found = merged(self.hierarchy.member(each, name) for each in value)
                if not found and value[0].definition.is_callable:  # A property.
                    return self._member(self._result_of_property(value), name)
                return found
        return FOREIGN if value is FOREIGN else None

    def _typed_member(self, value: Value, name: str) -> Value:
        """Return a member's value. For a field, that is what it is declared or assigned to be."""
        if isinstance(value, Collection):
            return method_of(value, name)
        if isinstance(value, Record):
            return self._record_member(value, name)
        if isinstance(value, list):
            for start in value:
                for owner in (start, *self.hierarchy.ancestors(start)):
                    if found := merged(self._field(owner, name)) or self.hierarchy.own_members(owner, name):
                        return self._variable_value(found)
            if value[0].definition.is_callable:
                return self._typed_member(self._result_of_property(value), name)
            if family_of(value[0].path) == "go":  # An embedded struct is a field with its type's name.
                return [each for each in self.hierarchy.ancestors(value[0]) if each.definition.name == name] or None
        return self._variable_value(self._member(value, name))

    def _result_of_property(self, getter: list[Symbol]) -> Value:
        """Return what a getter gives. A function that returns a function is no getter, and could lead in a circle."""
        result = self._result(getter)
        return None if isinstance(result, list) and result[0].definition.is_callable else result

    def _record_member(self, record: Record, name: str) -> Value:
        """Return the value of a member of an object literal."""
        for child in reversed(record.node.named_children):
            key = child.child_by_field_name("key") or child.child_by_field_name("name") or child
            place = _place_of(record.path, child)
            if child.type == "spread_element":
                if found := self._evaluate(expression(child.named_children[0]).then(name), place):
                    return found
            elif text_of(key) == name:
                definitions = self._project.outline(record.path).definitions
                own = [each for each in definitions if each.name == name and each.line == key.start_point[0] + 1]
                if own and child.type != "shorthand_property_identifier":
                    return [Symbol(record.path, own[-1])]
                return self._evaluate(expression(child.child_by_field_name("value") or child), place)
        return None

    def _field(self, owner: Symbol, name: str) -> Iterator[Value]:
        """Yield the declared type of one of a class's own fields, or else the values that it is assigned."""
        parsed = self._project.parsed(owner.path)
        cls = owner.definition
        if not parsed or cls.kind not in ("class", "type"):
            return
        forms = (f"self.{name}", f"cls.{name}", f"this.{name}", f"$this.{name}", name, f"${name}")
        bindings = [
            binding
            for form in forms
            for binding in parsed.bindings.get(form, ())
            if ("." in form or name[0] == "@" or binding.scope is None) and cls.start <= binding.line <= cls.end
        ]
        for binding in sorted(bindings, key=lambda each: not each.type)[:_MOST_ALTERNATIVES]:
            value = self._binding_value(binding, owner.path)
            if value and binding.type:
                yield value
                return
            if value and value is not FOREIGN:
                yield value

    def _variable_value(self, value: Value) -> Value:
        """If `value` is a variable or another name for a type, return what it stands for. Otherwise return it."""
        if not isinstance(value, list):
            return value
        path, variable = value[-1]
        if variable.kind == "type" and variable.returns and "{" not in variable.returns:
            return self._stated_in(value[-1], variable.returns) or value
        if variable.kind != "variable":
            return value
        parsed = self._project.parsed(path)
        bindings = parsed.bindings.get(variable.name, ()) if parsed else ()
        return merged(self._binding_value(each, path) for each in bindings if each.line == variable.line)

    def _binding_value(self, binding: Binding, path: str) -> Value:
        """Return a variable's stated type, or else what is assigned to it."""
        place = _Place(path, binding.line, max(0, binding.offset - 1))
        stated = self._evaluate(Expression(Typed(binding.type)), place) if binding.type else None
        return stated or self._evaluate(binding.value, place)

    def _stated_in(self, symbol: Symbol, text: str) -> Value:
        """Return the type that `text` names in a definition's heading."""
        path, definition = symbol
        line = definition.line
        if definition.kind == "class":  # Its own members can't be its bases.
            line = self._project.outline(path).definitions[definition.parent].line if definition.parent >= 0 else 0
        return self._evaluate(Expression(Typed(text)), _Place(path, line))

    def _annotated(self, annotation: Annotation, place: _Place) -> Value:
        """Return the value that a type describes."""
        if annotation.form == "name":
            if annotation.parts in _NO_TYPE:
                return None
            first, *rest = annotation.parts
            return self._evaluate(Expression(first, tuple(rest)), place._replace(offset=-1))
        arguments = [self._annotated(each, place) for each in annotation.arguments[:_MOST_ALTERNATIVES]]
        match annotation.form:
            case "union":
                known = zip(arguments, annotation.arguments, strict=False)
                return merged(value for value, each in known if each.form != "name" or each.parts not in _NO_TYPE)
            case "sequence":
                return Collection(arguments[0])
            case "mapping":
                return Collection(arguments[1], is_mapping=True, key=arguments[0])
            case "tuple":
                return Tuple(tuple(arguments))
            case "function":
                return Function(arguments[0])
        return self._result(arguments[0])

    def _result(self, value: Value) -> Value:
        """Return the result of calling `value`: what a function says or is seen to return, or a class itself."""
        if isinstance(value, Function):
            return value.result
        if not isinstance(value, list):
            return None
        if not value[0].definition.is_callable:
            return value
        results = [self._stated_in(each, each.definition.returns) for each in value[:_MOST_ALTERNATIVES]]
        path, callee = value[-1]
        if not callee.returns and (parsed := self._project.parsed(path)):
            returned = parsed.returned(callee.end)[:_MOST_ALTERNATIVES]
            results += [self._evaluate(expression(node), _place_of(path, node)) for node in returned]
        return merged(filter(None, results))

    def _own_class(self, place: _Place) -> list[Symbol]:
        """Return the class that `self` means at `place`, or an empty list."""
        outline = self._project.outline(place.path)
        for each in outline.enclosing(place.line):
            if each.kind == "class":
                return [Symbol(place.path, each)]
            is_outside = each.owner and (each.parent < 0 or outline.definitions[each.parent].kind == "module")
            if each.kind == "extension" or is_outside:
                value = self._names.lookup(place.path, each.name if each.kind == "extension" else each.owner)
                return value if isinstance(value, list) else []
        return []


def _place_of(path: str, node: Node) -> _Place:
    return _Place(path, node.start_point[0] + 1, node.start_byte)


def _same_function(value: Value, name: str) -> Value:
    """Return the function that a variable holds, if it has the variable's name as after `const { save } = store`."""
    same = [each for each in value if each.definition.name == name] if isinstance(value, list) else []
    return same or FOREIGN


def _is_ambiguous(symbols: list[Symbol], family: str) -> bool:
    """Return whether a use means one of these definitions, without our knowing which."""
    real = [each for each in symbols if not each.path.endswith((".pyi", ".d.ts"))]
    if family in ("java", "csharp", "c") and sum(each.definition.is_callable for each in real) > 1:
        return True
    if family == "go":  # A package may define a function once for each platform.
        return len({(each.path.rpartition("/")[0], each.definition.owner) for each in real}) > 1
    return len({(each.path, each.definition.owner) for each in real}) > 1
