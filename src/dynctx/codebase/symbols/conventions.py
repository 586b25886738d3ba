"""How a project is written, counted from its definitions and imports. Each claim comes with its evidence."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from dynctx.codebase.symbols.languages import language_of
from dynctx.codebase.symbols.places import Sources
from dynctx.workspace.file_kinds import is_aside, is_test

_MOST_FILES = 3000
_FOLDER_DEPTH = 2
"""The layout is described down to this many folders."""
_STYLED_CHARACTERS = 40
_STYLES = {
    "UPPER_CASE": r"[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|[A-Z]{3,}",
    "snake_case": r"[a-z][a-z\d]*(?:_[a-z\d]+)+",
    "camelCase": r"[a-z][a-z\d]*(?:[A-Z][a-z\d]*)+",
    "PascalCase": r"(?:[A-Z]+[a-z\d]+)+[A-Z]*",
    "kebab-case": r"[a-z][a-z\d]*(?:-[a-z\d]+)+",
}
_NOUNS = {"function": "functions", "method": "functions", "class": "classes", "type": "classes"}

_Sightings = Iterable[tuple[str, str]]
"""Pairs of a habit and a place where it is seen."""


def conventions(sources: Sources, shown: Callable[[str], bool], within: str = "") -> list[str]:
    """Return one line for each convention of the code under `within`. A large project is sampled."""
    every = [path for path in sources.paths() if language_of(path) and path.startswith(within) and shown(path)]
    if not every:
        return ["There is no code here in a language that has a grammar."]
    paths = every[:: len(every) // _MOST_FILES + 1]
    tests = [path for path in paths if is_test(path)]
    code = [path for path in paths if not is_test(path) and not is_aside(path)]
    rows = [
        _claim("Languages", ((_language(path), "") for path in every), "files"),
        _claim("Layout", ((_area(path, within), "") for path in every if not is_test(path)), "code files", 10),
    ]
    for language, _ in Counter(map(_language, code or paths)).most_common(2):
        rows += _naming(sources, language, [path for path in code if _language(path) == language])
    rows += [
        _claim("Common bases", _bases(sources, code), "uses", least=2),
        _claim("Common imports", _imports(sources, code), "imports", 6, least=2),
        _claim("Tests lie in", ((_test_area(path), path) for path in tests), "test files") or "Tests: none found",
        _claim("Test files are named", ((form, path) for path in tests if (form := _test_name(path))), "files"),
        _claim("Tests are", _test_shapes(sources, tests), "tests"),
        _claim("Tests extend", _bases(sources, tests), "uses", least=2),
        _claim("Tests import", _imports(sources, tests), "imports"),
    ]
    if len(paths) < len(every):
        rows.append(f"Habits are counted in {len(paths):,} of {len(every):,} files.")
    return [row for row in rows if row]


def _claim(subject: str, sightings: _Sightings, unit: str, most: int = 4, least: int = 1) -> str:
    """Return a line with the `most` commonest habits seen at least `least` times, or "" if there are none."""
    seen = defaultdict(list)
    for habit, place in sightings:
        seen[habit].append(place)
    common = sorted((each for each in seen.items() if len(each[1]) >= least), key=lambda each: -len(each[1]))[:most]
    parts = []
    for habit, places in common:
        example = f" ({places[len(places) // 2]})" if places[0] else ""
        parts.append(f"{habit} {len(places):,}{example}")
    return f"{subject}, of {sum(map(len, seen.values())):,} {unit}: {', '.join(parts)}" if parts else ""


def _naming(sources: Sources, language: str, paths: list[str]) -> Iterator[str]:
    """Yield a line each on how files, functions and classes are named."""
    names = defaultdict(list)
    for path in paths:
        names["files"].append((path.rpartition("/")[2].partition(".")[0], path))
        for each in sources.outline(path).definitions:
            if noun := _NOUNS.get(each.kind):
                names[noun].append((each.name, f"{each.name}, {path}:{each.line}"))
    for noun, own in names.items():
        styles = ((style, place) for name, place in own if (style := _style(name)))
        yield _claim(f"{language} {noun} are named", styles, "that show a style", 2)


def _style(name: str) -> str | None:
    name = name.strip("_")[:_STYLED_CHARACTERS]
    return next((style for style, form in _STYLES.items() if re.fullmatch(form, name)), None)


def _bases(sources: Sources, paths: list[str]) -> _Sightings:
    classes = ((path, each) for path in paths for each in sources.outline(path).definitions)
    return ((base, f"{path}:{each.line}") for path, each in classes for base in each.bases)


def _imports(sources: Sources, paths: list[str]) -> _Sightings:
    for path in paths:
        absolute = {
            each.module: each.line for each in sources.outline(path).imports if each.module[:1] not in ("", ".")
        }
        is_python = _language(path) == "Python"
        yield from (
            (module.replace("/", ".") if is_python else module, f"{path}:{line}") for module, line in absolute.items()
        )


def _test_shapes(sources: Sources, paths: list[str]) -> _Sightings:
    for path in paths:
        for each in sources.outline(path).definitions:
            if each.is_callable and each.name.lower().startswith("test"):
                yield "methods of classes" if each.owner else "plain functions", f"{path}:{each.line}"


def _test_name(path: str) -> str:
    """Return the form of a test file's name, such as `test_*.py`, or "" if the name does not mark it as a test."""
    found = re.fullmatch(r"(test_|tests?(?=\.))?(.*?)([._-](?:tests?|spec)|Tests?)?(\.\w+)", path.rpartition("/")[2])
    if not found:
        return ""
    prefix, subject, suffix, extension = found.groups("")
    if not prefix and not suffix:
        return ""
    wildcard = "*" if subject else ""
    return f"{prefix}{wildcard}{suffix}{extension}"


def _test_area(path: str) -> str:
    """Return the outermost test folder that holds `path`."""
    folders = path.split("/")[:-1]
    depth = next((depth for depth in range(1, len(folders) + 1) if is_test("/".join(folders[:depth]) + "/")), 0)
    if not depth:
        return "the code's own folders"
    if depth > _FOLDER_DEPTH:
        return f"**/{folders[depth - 1]}/"
    return "/".join(folders[:depth]) + "/"


def _area(path: str, within: str) -> str:
    """Return the folder, a few levels below `within`, under which `path` is counted."""
    folders = path.removeprefix(within).split("/")[:-1]
    area = within + "".join(f"{folder}/" for folder in folders[:_FOLDER_DEPTH])
    return area or "./"


def _language(path: str) -> str:
    return language.name if (language := language_of(path)) else ""
