"""Which files of the project an import names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, cached_property

from dynctx.codebase.symbols.languages import language_of
from dynctx.codebase.symbols.packages import Packages

_STANDS_FOR_ITS_FOLDER = {"python": ("__init__",), "script": ("index",), "rust": ("mod", "lib", "main")}
_NAMED_AFTER_ITS_FOLDER = ("__init__", "index", "mod")
_SUFFIX = re.compile(r"(?:\.d)?\.\w+$")
_SCRIPT_SUFFIX = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")
_GO_MODULE = re.compile(r'(?m)^\s*module\s+"?([^\s"]+)')
_GO_REPLACEMENT = re.compile(r"(?m)(\S+)(?:[ \t]+v\d\S*)?[ \t]+=>[ \t]+(\.\S*)")


def is_manifest(path: str) -> bool:
    """Return whether a change to this file may change what imports mean."""
    return path.endswith((".json", "go.mod"))


def module_name(path: str) -> str:
    """Return the last part of the name by which the file is imported."""
    folder, _, stem = _SUFFIX.sub("", path).rpartition("/")
    return folder.rpartition("/")[2] if stem in _NAMED_AFTER_ITS_FOLDER else stem


class Modules:
    """A lookup from module names to the project's files. `read` returns a file's text."""

    def __init__(self, paths: Collection[str], read: Callable[[str], str]) -> None:
        self._paths = paths
        self._read = read
        self._packages = Packages(paths, read)
        self.find = cache(self._find)
        self._files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._by_name: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for path in sorted(paths):
            if language := language_of(path):
                for key in _keys(language.family, path):
                    if (language.family, key) not in self._files:
                        self._by_name[language.family, key.rpartition("/")[2]].append(key)
                    self._files[language.family, key].append(path)

    def _find(self, family: str, module: str, importer: str) -> list[str]:
        """Return the files that `module` means in the file `importer`, or none if it is outside the project."""
        folder = posixpath.dirname(importer)
        if family == "rust":
            return self._rust(module, importer)
        if family == "script":
            return self._script(module, importer)
        if family == "go":
            return self._go(module, importer)
        if module.startswith(".") or family in ("c", "python"):
            beside = self._at(family, posixpath.join(folder, module))
            in_package = family == "python" and f"{folder}/__init__.py" in self._files.get((family, folder), ())
            if module.startswith(".") or (beside and not in_package):
                return beside
        return self._by_ending(family, module, importer)

    def words_for(self, path: str) -> set[str]:
        """Return some words, of which an import of this JavaScript file is likely to hold one."""
        return {module_name(path) or "index", *self._packages.names_for(path)}

    def may_be_ours(self, module: str) -> bool:
        """Return whether a JavaScript module that was not found may be the project's, under a bundler's alias."""
        return module.startswith((".", "@", "~", "#", "$")) and not self._packages.is_dependency(module)

    def beside(self, family: str, path: str) -> list[str]:
        """Return the files in the same package as `path`, in languages where a folder is a package."""
        return self._files.get((family, posixpath.dirname(path)), []) if family in ("go", "java") else []

    def _at(self, family: str, place: str) -> list[str]:
        key = posixpath.normpath(place)
        return self._files.get((family, "" if key == "." else key), [])

    def _script(self, module: str, importer: str) -> list[str]:
        """Resolve a JavaScript or TypeScript module: by its path, by the manifests, or else by a usual alias."""
        if module.startswith("."):
            return self._at("script", _SCRIPT_SUFFIX.sub("", posixpath.join(posixpath.dirname(importer), module)))
        for place in self._packages.places(module, importer):
            if files := self._at("script", _SCRIPT_SUFFIX.sub("", place)):
                return files
        if "/" not in module or self._packages.is_dependency(module):
            return []
        return self._by_ending("script", re.sub(r"^[@~#]\w*/", "", _SCRIPT_SUFFIX.sub("", module)), importer)

    def _go(self, module: str, importer: str) -> list[str]:
        """Resolve a Go import by the `go.mod` files. With none, go by the longest ending that names a folder."""
        for prefix, folder in self._go_modules:
            if f"{module}/".startswith(f"{prefix}/"):
                return self._at("go", posixpath.join(folder, module[len(prefix) + 1 :]))
        parts = module.split("/")
        if self._go_modules or len(parts) == 1:
            return self._at("go", f"vendor/{module}")
        tries = (self._by_ending("go", "/".join(parts[start:]), importer) for start in range(len(parts)))
        return next(filter(None, tries), [])

    @cached_property
    def _go_modules(self) -> list[tuple[str, str]]:
        """The path and the folder of each Go module in the project, with the longest path first."""
        found = []
        for path in self._paths:
            folder, name = posixpath.split(path)
            if name == "go.mod":
                text = self._read(path)
                found += [(module, folder) for module in _GO_MODULE.findall(text)]
                found += [(module, posixpath.join(folder, place)) for module, place in _GO_REPLACEMENT.findall(text)]
        return sorted(found, key=lambda each: -len(each[0]))

    def _by_ending(self, family: str, module: str, importer: str) -> list[str]:
        """Return the files of the module whose path ends in `module`. Of several, take the nearest to `importer`."""
        keys = [
            key
            for key in self._by_name.get((family, module.rpartition("/")[2]), ())
            if f"/{key}".endswith(f"/{module}")
        ]
        if family == "python":  # `import json` is not `mypackage.json`.
            above = {key: key.removesuffix(module).rstrip("/") for key in keys}
            keys = [key for key in keys if not (above[key] and (family, above[key]) in self._files)]
        nearest = max(keys, key=lambda key: (len(posixpath.commonprefix([key, importer])), -len(key)), default=None)
        return [] if nearest is None else self._files[family, nearest]

    def _rust(self, module: str, importer: str) -> list[str]:
        """Resolve a Rust path, which starts with `self`, `super`, `crate`, a submodule or another crate."""
        here = _keys("rust", importer)[-1]
        parts = module.split("/")
        if parts[0] in ("self", "super"):
            key = posixpath.normpath(posixpath.join(here, *({"self": ".", "super": ".."}.get(p, p) for p in parts)))
            return self._files.get(("rust", key), [])
        if parts[0] == "crate":
            top = importer[: importer.rfind("src/") + len("src")] if "src/" in importer else ""
            return self._files.get(("rust", "/".join(filter(None, [top, *parts[1:]]))), [])
        inner = self._files.get(("rust", f"{here}/{module}".lstrip("/")))
        crates = ("/".join([name, "src", *parts[1:]]) for name in (parts[0], parts[0].replace("_", "-")))
        return inner or next(filter(None, (self._by_ending("rust", each, importer) for each in crates)), [])


def _keys(family: str, path: str) -> list[str]:
    """Return the names by which imports may refer to the file, as paths from the project's root."""
    stem = _SUFFIX.sub("", path)
    folder = posixpath.dirname(path)
    if family in ("c", "go"):
        return [path if family == "c" else folder]
    stands_for_folder = _STANDS_FOR_ITS_FOLDER.get(family, ())
    return [stem, folder] if family == "java" or posixpath.basename(stem) in stands_for_folder else [stem]
