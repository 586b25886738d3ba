"""Which files of the project an import names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from dynctx.codebase.symbols.languages import language_of

_PACKAGE_FILES = ("__init__", "index", "mod", "lib", "main")
_SUFFIX = re.compile(r"(?:\.d)?\.\w+$")


def module_name(path: str) -> str:
    """The last part of what an import would call it."""
    folder, _, stem = _SUFFIX.sub("", path).rpartition("/")
    return folder.rpartition("/")[2] if stem in _PACKAGE_FILES[:3] else stem


class Modules:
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
        """Empty for a module from outside the project."""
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
            aliased = re.match(r"[@~#]\w*/", module)
            return (
                self._ending(family, module[aliased.end() :] if aliased else module, importer) if "/" in module else []
            )
        if family in ("go", "php"):  # The first parts name the project, and are no folders.
            parts = module.split("/")
            tries = (self._ending(family, "/".join(parts[start:]), importer) for start in range(len(parts)))
            return next(filter(None, tries), []) if len(parts) > 1 else []
        return self._ending(family, module, importer)

    def beside(self, family: str, path: str) -> list[str]:
        """The files of its package, where a folder is one."""
        return self._files.get((family, posixpath.dirname(path)), []) if family in ("go", "java") else []

    def _ending(self, family: str, module: str, importer: str) -> list[str]:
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
        here, parts = _keys("rust", importer)[-1], module.split("/")
        if parts[0] in ("self", "super"):
            key = posixpath.normpath(posixpath.join(here, *({"self": ".", "super": ".."}.get(p, p) for p in parts)))
            return self._files.get(("rust", key), [])
        if parts[0] == "crate":
            top = importer[: importer.rfind("src/") + 3] if "src/" in importer else ""
            return self._files.get(("rust", "/".join(filter(None, [top, *parts[1:]]))), [])
        inner = self._files.get(("rust", f"{here}/{module}".lstrip("/")))
        crates = ("/".join([name, "src", *parts[1:]]) for name in (parts[0], parts[0].replace("_", "-")))
        return inner or next(filter(None, (self._ending("rust", each, importer) for each in crates)), [])


def _keys(family: str, path: str) -> list[str]:
    """What imports may call the file, from the project's root."""
    stem, folder = _SUFFIX.sub("", path), posixpath.dirname(path)
    if family in ("c", "go"):
        return [path if family == "c" else folder]
    stands_for_folder = {"python": ("__init__",), "script": ("index",), "rust": _PACKAGE_FILES[2:]}.get(family, ())
    return [stem, folder] if family == "java" or posixpath.basename(stem) in stands_for_folder else [stem]
