"""Where TypeScript's and JavaScript's tools look for a module: `tsconfig.json` and `package.json`."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from dynctx.config.files import lenient_json

_BUILT = re.compile(r"^(?:\./)?(?:dist|build|lib|out)/(?:(?:esm?|cjs|types|modern|src)/)?")
_CONFIGS = ("tsconfig.json", "tsconfig.app.json", "tsconfig.base.json", "jsconfig.json")
_MOST_EXTENDED = 10


class Packages:
    """Turns a module's name into the paths that it may stand for. `read` returns a file's text."""

    def __init__(self, paths: Collection[str], read: Callable[[str], str]) -> None:
        self._paths = paths
        self._read = read
        self._manifest = cache(self._parse)

    def places(self, module: str, importer: str) -> Iterator[str]:
        """Yield the paths that a name such as `@shared/a` may mean in the file `importer`, the likeliest first."""
        for folder in _folders_above(importer):
            for name in _CONFIGS:
                yield from self._by_config(posixpath.join(folder, name), module)
            if module.startswith("#"):
                targets = _mapped(self._manifest(posixpath.join(folder, "package.json")).get("imports"), module)
                yield from _in_package(folder, targets)
        name = _package_of(module)
        for folder in self._by_name.get(name, ()):
            yield from self._entry_points(folder, "." + module.removeprefix(name))

    def names_for(self, path: str) -> Iterator[str]:
        """Yield the names of the packages that hold a file, and the aliases that lead to it, without any `@`."""
        for name, folders in self._by_name.items():
            if any(path.startswith(posixpath.join(folder, "")) for folder in folders):
                yield name.removeprefix("@")
        for folder in _folders_above(path):
            for name in _CONFIGS:
                options = self._manifest(posixpath.join(folder, name)).get("compilerOptions")
                aliases = options.get("paths") if isinstance(options, dict) else None
                if isinstance(aliases, dict):
                    yield from (alias.lstrip("@~#$/") for alias in aliases if "*" not in alias and alias[-1:].isalnum())

    def is_dependency(self, module: str) -> bool:
        """Return whether a `package.json` says that the module comes from outside the project."""
        name = _package_of(module)
        return name in self._dependencies and name not in self._by_name

    def _by_config(self, config: str, module: str) -> Iterator[str]:
        """Yield what the `paths` and `baseUrl` of a configuration, or of those that it extends, make of a name."""
        base = None
        paths = None
        for file in self._extended(config):
            options = self._manifest(file).get("compilerOptions")
            if isinstance(options, dict):
                folder = posixpath.dirname(file)
                if base is None and isinstance(options.get("baseUrl"), str):
                    base = posixpath.join(folder, options["baseUrl"])
                if paths is None and "paths" in options:
                    paths = folder, options["paths"]
        if paths:
            start = paths[0] if base is None else base
            yield from (posixpath.join(start, target) for target in _mapped(paths[1], module))
        if base is not None:
            yield posixpath.join(base, module)

    def _extended(self, config: str) -> list[str]:
        """Return a configuration and those that it extends, with the one that wins first."""
        found = [config] if config in self._paths else []
        for file in found:
            for name in reversed(list(_strings(self._manifest(file).get("extends")))):
                places = [posixpath.join(posixpath.dirname(file), name)]
                places += (
                    posixpath.join(folder, name[len(package) + 1 :] or "tsconfig")
                    for package, folders in self._by_name.items()
                    if f"{name}/".startswith(f"{package}/")
                    for folder in folders
                )
                files = (posixpath.normpath(place).removesuffix(".json") + ".json" for place in places)
                found += [each for each in files if each in self._paths and each not in found]
            if len(found) > _MOST_EXTENDED:
                break
        return found

    def _entry_points(self, folder: str, subpath: str) -> Iterator[str]:
        """Yield the files that a package of the workspace offers as `subpath`, such as `.` or `./utils`."""
        manifest = self._manifest(posixpath.join(folder, "package.json"))
        exports = manifest.get("exports")
        if not (isinstance(exports, dict) and any(key.startswith(".") for key in exports)):
            exports = {".": exports}
        targets = _mapped(exports, subpath)
        if subpath == ".":
            targets += _strings([manifest.get(key) for key in ("source", "types", "module", "main")])
        yield from _in_package(folder, [*targets, f"src/{subpath}", subpath])

    @cached_property
    def _manifests(self) -> list[str]:
        return sorted(path for path in self._paths if posixpath.basename(path) == "package.json")

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The folders of the workspace's packages, by name."""
        found: dict[str, list[str]] = {}
        for path in self._manifests:
            if isinstance(name := self._manifest(path).get("name"), str):
                found.setdefault(name, []).append(posixpath.dirname(path))
        return found

    @cached_property
    def _dependencies(self) -> set[str]:
        keys = ("dependencies", "devDependencies", "peerDependencies")
        lists = (self._manifest(path).get(key) for path in self._manifests for key in keys)
        return {name for names in lists if isinstance(names, dict) for name in names}

    def _parse(self, path: str) -> dict[str, Any]:
        """Return a manifest's contents, or nothing if it is missing or broken."""
        with suppress(ValueError):
            if path in self._paths and isinstance(found := lenient_json(self._read(path)), dict):
                return found
        return {}


def _package_of(module: str) -> str:
    """Return the package's name that a module's starts with, such as `@acme/data` of `@acme/data/store`."""
    return "/".join(module.split("/")[: 2 if module.startswith("@") else 1])


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = posixpath.dirname(path)
        yield path


def _in_package(folder: str, targets: list[str]) -> Iterator[str]:
    """Yield each target's path. A built file is seldom checked in, so its source comes first."""
    for target in targets:
        yield posixpath.join(folder, _BUILT.sub("src/", target))
        yield posixpath.join(folder, target)


def _mapped(table: Any, name: str) -> list[str]:
    """Return what a table of patterns, each with at most one `*`, makes of `name`. The longest prefix wins."""
    if not isinstance(table, dict):
        return []
    if name in table:
        return list(_strings(table[name]))
    for pattern in sorted(table, key=lambda each: -each.find("*")):
        prefix, star, suffix = pattern.partition("*")
        if star and name.startswith(prefix) and name[len(prefix) :].endswith(suffix):
            middle = name[len(prefix) : len(name) - len(suffix)]
            return [target.replace("*", middle) for target in _strings(table[pattern])]
    return []


def _strings(value: Any) -> Iterator[str]:
    """Yield the strings in some JSON, such as the targets of an export under all its conditions."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
