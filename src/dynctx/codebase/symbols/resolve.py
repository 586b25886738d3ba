"""From a use of a name to its definition, by scopes, imports and the types that the code states or constructs."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from dynctx.codebase.symbols.imports import DEFAULT, EVERYTHING, Import
from dynctx.codebase.symbols.languages import family_of, language_of
from dynctx.codebase.symbols.modules import Modules
from dynctx.codebase.symbols.outline import Definition, Outline, type_names
from dynctx.codebase.symbols.uses import CALLED, UNKNOWN, Binding, Expression, Parsed, Use

_SELF = {"self", "this", "cls", "$this", "Self", "static"}
_SUPER = {"super", "base", "parent"}
_WRAPPERS = re.compile(
    r"\b(?:Optional|Union|Awaitable|(?:Async)?(?:Iterator|Generator)|Option|Box|Arc|Rc|Result|Promise|Task|[tT]ype|\w+_ptr)"
    r"[\[<]|\b(?:mut|dyn|impl|const|struct|std|typing)\b"
)
_MAX_DEPTH = 24
"""The most expressions that may be under evaluation at once."""
_MOST_UNION_MEMBERS = 4


class Symbol(NamedTuple):
    """A definition, and the file that has it."""

    path: str
    definition: Definition


class Project(Protocol):
    """What the resolver needs from the index."""

    @property
    def modules(self) -> Modules: ...

    def outline(self, path: str) -> Outline: ...

    def parsed(self, path: str) -> Parsed | None: ...

    def named(self, name: str) -> list[Symbol]:
        """Return the definitions of a name, or of `Class.name`."""


class _Module(NamedTuple):
    """An imported module. It has no files if it lies outside the project."""

    files: tuple[str, ...]
    name: str
    importer: str


class _Foreign:
    """A value that is known not to be one of the project's definitions: a local variable, or a library's name."""


_FOREIGN = _Foreign()
_Value = Sequence[Symbol] | _Module | _Foreign | None
"""What an expression refers to. A class stands for its instances too. None means that it is unknown."""


class _Place(NamedTuple):
    """Where an expression is. With an `offset` of -1, local variables are not considered."""

    path: str
    line: int
    offset: int = -1


class Resolver:
    """Finds the definitions that uses refer to. It caches what it reads, so make a new one for each question."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._depth = 0
        self._bases: dict[Symbol, list[_Value]] = {}
        self._exports: dict[tuple[str, str], _Value] = {}

    def targets(self, path: str, use: Use) -> tuple[list[Symbol], bool]:
        """Return the definitions that a use may mean, and whether that is a guess by name alone."""
        place = _Place(path, use.line, use.offset)
        if use.receiver is None:
            value = self._name(use.name, place, final=True, called=use.is_call)
        else:
            value = self._member(self._evaluate(use.receiver, place), use.name)
            if use.receiver[0] in _SUPER and isinstance(value, list):  # The first base that has it.
                value = [each for each in value if each.definition.owner == value[0].definition.owner]
        if value is None:
            same = self._named(use.name, path)
            language = language_of(path)
            members = use.receiver is not None or (language and language.implicit_self)
            return [each for each in same if members or not each.definition.owner], True
        symbols = [] if isinstance(value, _Module | _Foreign) else list(value)
        real = [each for each in symbols if not each.path.endswith((".pyi", ".d.ts"))]
        overloaded = (
            family_of(path) in ("java", "csharp", "c") and sum(each.definition.is_callable for each in real) > 1
        )
        return symbols, overloaded or len({(each.path, each.definition.owner) for each in real}) > 1

    def ancestors(self, symbol: Symbol) -> list[Symbol]:
        """Return a class's bases in the project, nearest first."""
        found = [symbol]
        for each in found:
            bases = (base for value in self._bases_of(each) if isinstance(value, list) for base in value)
            found += [base for base in bases if base not in found]
        return found[1:]

    def _evaluate(self, expression: Expression, place: _Place) -> _Value:
        """Return what an expression such as `a.b().c` refers to."""
        if not expression or expression[0] == UNKNOWN or self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        try:
            first, *rest = expression
            if first in _SUPER and self._own_class(place) and not self._local(first, place):
                bases = self._bases_of(self._own_class(place)[0])
                value: _Value = [base for each in bases if isinstance(each, list) for base in each]
                if not value:
                    value = None if None in bases else _FOREIGN
            else:
                value = self._name(first, place)
            for part in rest:
                value = self._call_result(value) if self._is_call(part, place) else self._typed_member(value, part)
            return value
        finally:
            self._depth -= 1

    def _is_call(self, part: str, place: _Place) -> bool:
        """Return whether a part of an expression is a call. In Ruby, `.new` is one."""
        return part == CALLED or (part == "new" and family_of(place.path) == "ruby")

    def _local(self, name: str, place: _Place) -> list[Binding]:
        parsed = self._project.parsed(place.path) if place.offset >= 0 else None
        return parsed.local(name, place.offset) if parsed else []

    def _name(self, name: str, place: _Place, *, final: bool = False, called: bool = False) -> _Value:
        """Look up a bare name from the innermost scope outwards. Unless `final`, a variable stands for its value."""
        path = place.path
        language = language_of(place.path)
        if name in _SELF and (own := self._own_class(place)):
            return own
        outline = self._project.outline(path)
        around = outline.enclosing(place.line)
        nested = [
            Symbol(path, each)
            for each in outline.definitions
            if each.name == name and not each.owner and each.parent >= 0 and outline.definitions[each.parent] in around
        ]
        if nested:
            return nested[-1:]
        # In these languages a local variable does not hide a method of the same name.
        methods_are_apart = called and language and language.family in ("java", "csharp")
        for function in (each for each in around if each.is_callable):
            own_imports = [
                each for each in outline.imports if each.local == name and function.start <= each.line <= function.end
            ]
            if own_imports:
                return _merged(self._imported(path, each) for each in own_imports)
        if not methods_are_apart and (bindings := self._local(name, place)):
            return _FOREIGN if final else _merged(self._binding_value(each, path) for each in bindings)
        value: _Value = None
        in_class_body = bool(around) and around[0].kind == "class"
        if language and (language.implicit_self or in_class_body) and (own := self._own_class(place)):
            value = self._member(own, name) if final else self._typed_member(own, name)
            visible = isinstance(value, list) and (language.implicit_self or value[0].definition.line < place.line)
            if not visible:
                value = None
        value = value or self._exported(path, name) or self._global(name, path)
        return value if final else self._variable_value(value)

    def _exported(self, path: str, name: str) -> _Value:
        """Return what `name` means at the top level of a file."""
        if (path, name) not in self._exports:
            self._exports[path, name] = None  # This ends the recursion if imports are circular.
            self._exports[path, name] = self._top_level(path, name)
        return self._exports[path, name]

    def _top_level(self, path: str, name: str) -> _Value:
        """Do the work of `_exported`: try the file's definitions, its named imports, and then its wildcard imports."""
        outline = self._project.outline(path)
        if own := _top_level_definitions(path, outline, name):
            return own
        named = (each for each in outline.imports if each.local == name)
        at_the_top = [
            each for each in named if not each.module or not any(d.is_callable for d in outline.enclosing(each.line))
        ]
        if at_the_top:
            return _merged(self._imported(path, each) for each in at_the_top)
        for each in outline.imports:
            if each.name == EVERYTHING and family_of(path) != "c":
                for file in self._files(path, each.module):
                    if (value := self._exported(file, name)) and value is not _FOREIGN:
                        return value
        return None

    def _imported(self, path: str, statement: Import) -> _Value:
        """Return what an import in the file `path` refers to."""
        if not statement.module:
            return self._exported(path, statement.name)
        module = _Module(tuple(self._files(path, statement.module)), statement.module, path)
        value = self._member(module, statement.name) if statement.name else module
        if (
            not statement.name
            and family_of(path) == "script"
            and len(module.files) == 1
            and statement.local != EVERYTHING
        ):
            required = any(each.local == DEFAULT for each in self._project.outline(module.files[0]).imports)
            value = (required and self._exported(module.files[0], DEFAULT)) or module
        return value

    def _global(self, name: str, path: str) -> _Value:
        """Look up a name that the file neither defines nor imports: in its package, or in the whole project."""
        family = family_of(path)
        language = language_of(path)
        same = [each for each in self._named(name, path) if not each.definition.owner and self._is_free(each)]
        beside = set(self._project.modules.beside(family, path))
        if near := [each for each in same if each.path in beside]:
            return near
        if language and language.global_names and same:
            included = {file for each in self._project.outline(path).imports for file in self._files(path, each.module)}
            return [each for each in same if each.path in included] or same
        if family == "rust" and (files := self._files(path, name)):
            return _Module(tuple(files), name, path)
        return _FOREIGN if family in ("python", "go") else None

    def _member(self, value: _Value, name: str) -> _Value:
        """Return the member `name` of a module or a class, which may inherit it."""
        if isinstance(value, _Module):
            return self._module_member(value, name)
        if value is None or isinstance(value, _Foreign):
            return value
        classes = [each for each in value if each.definition.kind in ("class", "module", "variable", "function")]
        inherited = ((self._members(owner, name) for owner in (start, *self.ancestors(start))) for start in classes)
        return _merged(next(filter(None, each), None) for each in inherited)

    def _module_member(self, module: _Module, name: str) -> _Value:
        """Return what a module exports as `name`, or its submodule of that name."""
        inner = f"{module.name.removesuffix('/')}/{name}"
        for file in module.files:
            found = self._exported(file, name)
            if found and (found is not _FOREIGN or not self._files(module.importer, inner)):
                return found
        family = family_of(module.importer)
        files = self._files(module.importer, inner) if family in ("python", "rust") else []
        if files or (not module.files and family == "python"):
            return _Module(tuple(files), inner, module.importer)
        return None if module.files or family in ("rust", "php") else _FOREIGN

    def _members(self, owner: Symbol, name: str) -> list[Symbol]:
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
        if inside or family_of(path) in ("python", "java", "php"):
            return inside
        elsewhere = [
            each
            for each in self._named(name, path)
            if each.definition.owner == cls.name and each.definition.kind != "constructor"
        ]
        folder = path.rpartition("/")[0]
        in_file = [each for each in elsewhere if each.path == path]
        in_folder = [each for each in elsewhere if each.path.rpartition("/")[0] == folder]
        anywhere = [] if family_of(path) in ("go", "script") else elsewhere
        return in_file or in_folder or anywhere

    def _typed_member(self, value: _Value, name: str) -> _Value:
        """Return a member's value. For a field, that is what it is declared or assigned to be."""
        if isinstance(value, list):
            for start in value:
                for owner in (start, *self.ancestors(start)):
                    if found := self._field(owner, name):
                        return found
        return self._variable_value(self._member(value, name))

    def _field(self, owner: Symbol, name: str) -> _Value:
        """Return the value of a field that the class itself declares or assigns."""
        parsed = self._project.parsed(owner.path)
        cls = owner.definition
        if not parsed or cls.kind != "class":
            return None
        for form in (f"self.{name}", f"this.{name}", f"$this.{name}", name, f"${name}"):
            for binding in parsed.bindings.get(form, ()):
                is_field = "." in form or name[0] == "@" or binding.scope is None
                if (
                    is_field
                    and cls.start <= binding.line <= cls.end
                    and (found := self._binding_value(binding, owner.path))
                ):
                    return found
        return None

    def _variable_value(self, value: _Value) -> _Value:
        """If `value` is a variable, return what it holds. Otherwise return it unchanged."""
        if not isinstance(value, list) or value[-1].definition.kind != "variable":
            return value
        path, variable = value[-1]
        parsed = self._project.parsed(path)
        if not parsed:
            return None
        bindings = (each for each in parsed.bindings.get(variable.name, ()) if each.line == variable.line)
        return next(filter(None, (self._binding_value(each, path) for each in bindings)), None)

    def _binding_value(self, binding: Binding, path: str) -> _Value:
        """Return a variable's stated type, or else what is assigned to it."""
        place = _Place(path, binding.line, max(0, binding.offset - 1))
        return self._annotated_type(binding.type, place) or self._evaluate(binding.value, place)

    def _annotated_type(self, text: str, place: _Place) -> _Value:
        """Return the class that a type annotation names, looking through wrappers such as `Optional`."""
        names = [name for name in type_names(_WRAPPERS.sub(" ", text)) if name not in ("None", "Any", "any", "object")]
        no_locals = place._replace(offset=-1)
        values = [self._evaluate(tuple(name.split(".")), no_locals) for name in names[:_MOST_UNION_MEMBERS]]
        is_union = "Union[" in text or "|" in text
        meant = values if is_union else values[:1]
        ours = [each for value in meant if isinstance(value, list) for each in value]
        return ours or (_FOREIGN if values and values[0] is _FOREIGN else None)

    def _call_result(self, value: _Value) -> _Value:
        """Return the result of calling `value`: a function's return type, or a class itself."""
        if not isinstance(value, list):
            return None
        path, callee = value[0]
        return self._annotated_type(callee.returns, _Place(path, callee.line)) if callee.is_callable else value

    def _own_class(self, place: _Place) -> list[Symbol]:
        """Return the class that `self` means at `place`, or an empty list."""
        outline = self._project.outline(place.path)
        for each in outline.enclosing(place.line):
            if each.kind == "class":
                return [Symbol(place.path, each)]
            if each.kind == "extension" or (
                each.owner and (each.parent < 0 or outline.definitions[each.parent].kind == "module")
            ):
                name = each.name if each.kind == "extension" else each.owner
                value = self._exported(place.path, name) or self._global(name, place.path)
                return value if isinstance(value, list) else []
        return []

    def _bases_of(self, symbol: Symbol) -> list[_Value]:
        """Return a class's direct bases, including those that an extension in the same file adds."""
        if symbol not in self._bases:
            self._bases[symbol] = []  # This ends the recursion if bases are circular.
            path, cls = symbol
            outline = self._project.outline(path)
            added = (
                base
                for each in outline.definitions
                if each.kind == "extension" and each.name == cls.name
                for base in each.bases
            )
            outside = _Place(path, outline.definitions[cls.parent].line if cls.parent >= 0 else 0)
            self._bases[symbol] = [self._evaluate(tuple(base.split(".")), outside) for base in (*cls.bases, *added)]
        return self._bases[symbol]

    def _named(self, name: str, path: str) -> list[Symbol]:
        """Return the definitions of `name` in languages that the file `path` can use."""
        family = family_of(path)
        same = (each for each in self._project.named(name) if family_of(each.path) == family)
        return [each for each in same if each.definition.kind not in ("extension", "constructor")]

    def _is_free(self, symbol: Symbol) -> bool:
        """Return whether the definition lies outside any function's own body."""
        parent = symbol.definition.parent
        return parent < 0 or not self._project.outline(symbol.path).definitions[parent].is_callable

    def _files(self, importer: str, module: str) -> Iterable[str]:
        return self._project.modules.find(family_of(importer), module, importer)


def _merged(values: Iterable[_Value]) -> _Value:
    """Combine the values that a name may have. The project's definitions win, then modules, and then unknown."""
    every = list(values)
    if symbols := [each for value in every if isinstance(value, list) for each in value]:
        return list(dict.fromkeys(symbols))
    if modules := [value for value in every if isinstance(value, _Module)]:
        return max(modules, key=lambda each: len(each.files))
    return _FOREIGN if every and None not in every else None


def _top_level_definitions(path: str, outline: Outline, name: str) -> list[Symbol]:
    """Return a file's top-level definitions of `name`."""
    own = (each for each in outline.definitions if each.name == name and each.kind != "extension")
    is_c = family_of(path) == "c"
    return [
        Symbol(path, each)
        for each in own
        if (not each.owner and (each.parent < 0 or outline.definitions[each.parent].kind == "module"))
        or (is_c and each.kind == "variable")
    ]
