"""Which files of the project an import names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from dynctx.codebase.symbols.languages import language_of

_STANDS_FOR_ITS_FOLDER = {"python": ("__init__",), "script": ("index",), "rust": ("mod", "lib", "main")}
_NAMED_AFTER_ITS_FOLDER = ("__init__", "index", "mod")
_SUFFIX = re.compile(r"(?:\.d)?\.\w+$")


def module_name(path: str) -> str:
    """Return the last part of the name by which the file is imported."""
    folder, _, stem = _SUFFIX.sub("", path).rpartition("/")
    return folder.rpartition("/")[2] if stem in _NAMED_AFTER_ITS_FOLDER else stem


class Modules:
    """A lookup from module names to the project's files."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._by_name: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for path in sorted(paths):
            if language := language_of(path):
                for key in _keys(language.family, path):
                    if (language.family, key) not in self._files:
                        self._by_name[language.family, key.rpartition("/")[2]].append(key)
                    self._files[language.family, key].append(path)

    def find(self, family: str, module: str, importer: str) -> list[str]:
        """Return the files that `module` means in the file `importer`, or none if it is outside the project."""
        folder = posixpath.dirname(importer)
        if family == "rust":
            return self._rust(module, importer)
        if family == "script":
            module = re.sub(r"\.[cm]?[jt]sx?$", "", module)
        if module.startswith(".") or family in ("c", "python"):
            key = posixpath.normpath(posixpath.join(folder, module))
            beside = self._files.get((family, "" if key == "." else key), [])
            in_package = family == "python" and f"{folder}/__init__.py" in self._files.get((family, folder), ())
            if module.startswith(".") or (beside and not in_package):
                return beside
        if family == "script":
            if "/" not in module:
                return []
            without_alias = re.sub(r"^[@~#]\w*/", "", module)
            return self._by_ending(family, without_alias, importer)
        if family in ("go", "php"):  # The first parts name the project, and are no folders.
            parts = module.split("/")
            tries = (self._by_ending(family, "/".join(parts[start:]), importer) for start in range(len(parts)))
            return next(filter(None, tries), []) if len(parts) > 1 else []
        return self._by_ending(family, module, importer)

    def beside(self, family: str, path: str) -> list[str]:
        """Return the files in the same package as `path`, in languages where a folder is a package."""
        return self._files.get((family, posixpath.dirname(path)), []) if family in ("go", "java") else []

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
