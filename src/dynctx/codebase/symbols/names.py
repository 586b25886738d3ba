"""What a name means at the top level of a file: its own definitions, its imports, and its package's."""

from collections.abc import Iterator
from typing import Protocol

from dynctx.codebase.symbols.imports import DEFAULT, EVERYTHING, Import
from dynctx.codebase.symbols.languages import family_of, language_of
from dynctx.codebase.symbols.modules import Modules
from dynctx.codebase.symbols.outline import Outline
from dynctx.codebase.symbols.uses import Parsed
from dynctx.codebase.symbols.values import FOREIGN, Module, Symbol, Value, merged


class Project(Protocol):
    """What resolving names needs from the index."""

    @property
    def modules(self) -> Modules: ...

    def outline(self, path: str) -> Outline: ...

    def parsed(self, path: str) -> Parsed | None: ...

    def named(self, name: str) -> list[Symbol]:
        """Return the definitions of a name, or of `Class.name`."""


class Names:
    """Looks up top-level names. It caches what it finds, so make a new one for each question."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._exports: dict[tuple[str, str], Value] = {}

    def lookup(self, path: str, name: str) -> Value:
        """Return what `name` means in the file `path`, outside any class or function."""
        return self._exported(path, name) or self._global(path, name)

    def imported(self, path: str, statement: Import) -> Value:
        """Return what an import in the file `path` refers to."""
        if not statement.module:
            return self._exported(path, statement.name)
        if family_of(path) == "php":
            return self.member(Module((), statement.module.rpartition("/")[0], path), statement.name)
        module = self.module(path, statement.module)
        if statement.name:
            return self.member(module, statement.name)
        if family_of(path) == "script" and len(module.files) == 1:
            # `require` gives whatever was assigned to `module.exports`.
            assigned = any(each.local == DEFAULT for each in self._project.outline(module.files[0]).imports)
            if assigned and not statement.is_namespace:
                return self._exported(module.files[0], DEFAULT) or module
        return module

    def module(self, importer: str, name: str) -> Module:
        """Return the module that the file `importer` means by `name`."""
        files = self._project.modules.find(family_of(importer), name, importer)
        if family_of(importer) == "go":  # A folder may hold a second package, of tests.
            files = [file for file in files if not self._project.outline(file).package.endswith("_test")]
        return Module(tuple(files), name, importer)

    def member(self, module: Module, name: str) -> Value:
        """Return what a module exports as `name`, or its submodule of that name."""
        family = family_of(module.importer)
        inner = f"{module.name.removesuffix('/')}/{name}"
        if family == "php":
            return self._in_namespace(module.name, name, module.importer) or Module((), inner, module.importer)
        if family == "go" and module.files:
            return [each for each in self._free(name, module.importer) if each.path in module.files] or None
        submodule = self.module(module.importer, inner) if family in ("python", "rust") else None
        for file in module.files:
            found = self._passed_on(file, name) or self._exported(file, name)
            if found and not (found is FOREIGN and submodule and submodule.files):
                return found
        if submodule and (submodule.files or (not module.files and family == "python")):
            return submodule
        if module.files or family == "rust":
            return None
        return None if family == "script" and self._project.modules.may_be_ours(module.name) else FOREIGN

    def named(self, name: str, path: str) -> list[Symbol]:
        """Return the definitions of `name` in languages that the file `path` can use."""
        family = family_of(path)
        same = (each for each in self._project.named(name) if family_of(each.path) == family)
        return [each for each in same if each.definition.kind not in ("extension", "constructor")]

    def _passed_on(self, path: str, name: str) -> Value:
        """Return what a JavaScript file exports as `name`, if it imports that name for its own use as well."""
        imports = self._project.outline(path).imports
        if family_of(path) != "script" or not any(each.local == name and not each.is_export for each in imports):
            return None
        if exports := [each for each in imports if each.local == name and each.is_export]:
            return merged(self._exported(file, each.name) for each in exports for file in self._sources_of(path, each))
        return self._by_wildcard(path, name)

    def _sources_of(self, path: str, statement: Import) -> tuple[str, ...]:
        return self.module(path, statement.module).files if statement.module else (path,)

    def _by_wildcard(self, path: str, name: str) -> Value:
        """Return what the file's wildcard imports, or exports, bring in as `name`."""
        for each in self._project.outline(path).imports:
            if each.name == EVERYTHING and family_of(path) != "c":
                for file in self.module(path, each.module).files:
                    if (value := self._exported(file, name)) and value is not FOREIGN:
                        return value
        return None

    def _exported(self, path: str, name: str) -> Value:
        """Return what a file itself defines or imports as `name`."""
        if (path, name) not in self._exports:
            self._exports[path, name] = None  # This ends the recursion if imports are circular.
            self._exports[path, name] = self._top_level(path, name)
        return self._exports[path, name]

    def _top_level(self, path: str, name: str) -> Value:
        """Do the work of `_exported`: try the file's definitions, its named imports, and then its wildcard imports."""
        outline = self._project.outline(path)
        own = _top_level_definitions(path, outline, name)
        if declared := [each for each in own if each.definition.kind != "method" and not each.definition.is_local]:
            return declared
        if imports := list(self._imports_of(path, name)):
            return merged(self.imported(path, each) for each in imports)
        if value := self._by_wildcard(path, name):
            return value
        # JavaScript may export the methods of an object literal, by assigning it to `module.exports`.
        return [each for each in own if each.definition.is_local or path.endswith("js")] or None

    def _imports_of(self, path: str, name: str) -> Iterator[Import]:
        """Yield the imports that bind `name` for the whole file."""
        outline = self._project.outline(path)
        for each in outline.imports:
            local = each.local
            if each.is_usual_name and (files := self.module(path, each.module).files):
                local = self._project.outline(files[0]).package
            if local == name and not (each.module and any(d.is_callable for d in outline.enclosing(each.line))):
                yield each

    def _global(self, path: str, name: str) -> Value:
        """Look up a name that the file neither defines nor imports: in its package, or in the whole project."""
        family = family_of(path)
        language = language_of(path)
        outline = self._project.outline(path)
        if family == "php":
            if not name:
                return Module((), "", path)
            own = self.member(Module((), outline.package, path), name)
            return (isinstance(own, Module) and self._in_namespace("", name, path)) or own
        same = self._free(name, path)
        beside = self._project.modules.beside(family, path)
        near = [each for each in same if each.path in beside]
        if near := [each for each in near if self._project.outline(each.path).package == outline.package]:
            return near
        if language and language.global_names and same:
            included = {file for each in outline.imports for file in self.module(path, each.module).files}
            return [each for each in same if each.path in included] or same
        if family == "rust" and (module := self.module(path, name)).files:
            return module
        return FOREIGN if family in ("python", "go") else None

    def _in_namespace(self, namespace: str, name: str, path: str) -> list[Symbol]:
        """Return the definitions of `name` in one of PHP's namespaces, whose case does not matter."""
        wanted = namespace.strip("/").lower()
        return [each for each in self._free(name, path) if self._project.outline(each.path).package.lower() == wanted]

    def _free(self, name: str, path: str) -> list[Symbol]:
        """Return the definitions of `name` that are no members, and lie in no function's body."""
        found = []
        for each in self.named(name, path):
            parent = each.definition.parent
            in_function = parent >= 0 and self._project.outline(each.path).definitions[parent].is_callable
            if not each.definition.owner and not in_function:
                found.append(each)
        return found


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
