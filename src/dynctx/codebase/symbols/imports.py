"""What an import statement binds, read from its text. Modules are written with slashes in every language."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

EVERYTHING = "*"
DEFAULT = "default"


class Import(NamedTuple):
    """One name that an import binds: `local` stands for `name` in `module`.

    With no `name`, it stands for the module itself. With no `module`, it stands for `name` in the same file.
    """

    local: str
    module: str
    name: str
    line: int = 0
    end: int = 0
    is_usual_name: bool = False
    """Whether `local` is only what such a module is usually called. A Go package may call itself otherwise."""
    is_export: bool = False
    """Whether it is a JavaScript export, which passes a name on."""
    is_namespace: bool = False
    """Whether it stands for all of a JavaScript module's exports, even if one of them is the default."""


def read_import(family: str, text: str) -> Iterator[Import]:
    """Yield the names that an import statement binds. Comments in it are ignored."""
    return _READERS[family](re.sub(r"(?m)\s(?:#|//)(?!\s*include).*$|/\*.*?\*/", " ", text))


def _renamed(items: str) -> list[tuple[str, str]]:
    """Parse a list such as `a, b as c` into pairs of a name and its alias, which may be empty."""
    return re.findall(r"([\w$.*]+)(?:\s*(?:\sas\s|:)\s*([\w$]+))?\s*(?:,|$)", items.strip("(){}\\ \t\r\n"))


def _python(text: str) -> Iterator[Import]:
    if found := re.match(r"from\s*(\.*)\s*([\w.]*)[\s\\]+import\b(.*)", text, re.DOTALL):
        dots, module, items = found.groups()
        prefix = "./" + "../" * (len(dots) - 1) if dots else ""
        module = prefix + module.replace(".", "/")
        yield from (Import(alias or name, module, name) for name, alias in _renamed(items))
        return
    for module, alias in _renamed(text.removeprefix("import")):
        yield Import(alias or module, module.replace(".", "/"), "")
        if not alias and "." in module:
            yield Import(module.partition(".")[0], module.partition(".")[0], "")


def _script(text: str) -> Iterator[Import]:
    """Read a JavaScript or TypeScript import, export or `require`."""
    is_export = text.startswith(("export", "module.exports"))
    return (each._replace(is_export=is_export) for each in _script_names(text))


def _script_names(text: str) -> Iterator[Import]:
    if exported := re.match(r"(?:export\s+default\b|module\.exports\s*=)\s*", text):
        yield from _default_export(text[exported.end() :])
        return
    if assigned := re.match(r"(?:module\.)?exports\.([\w$]+)\s*=\s*([\w$]+)$", text):
        yield Import(assigned[1], "", assigned[2])
        return
    if re.match(r"(?:module\.)?exports\b", text):
        return
    source = re.search(r"""(?:\bfrom|^import|\b(?:require|import)\s*\()\s*["']([^"']+)["']""", text)
    if not (source or text.startswith("export")):
        return
    module, clause = (source[1], text[: source.start()]) if source else ("", text)
    clause = re.sub(r"\b(?:import|export|type|await)\s|[=;]", " ", clause)
    if braces := re.search(r"\{(.*?)\}", clause, re.DOTALL):
        named = (Import(alias or name, module, name) for name, alias in _renamed(braces[1]))
        yield from (each for each in named if module or each.local != each.name)
        clause = clause.replace(braces[0], "")
    for name, alias in _renamed(clause.strip(" ,\n")):
        if name == EVERYTHING:
            yield Import(alias or EVERYTHING, module, "" if alias else EVERYTHING, is_namespace=True)
        elif "await" in text:
            yield Import(name, module, "", is_namespace=True)
        else:
            yield Import(name, module, "" if "require" in text else DEFAULT)


def _default_export(value: str) -> Iterator[Import]:
    """Read what follows `export default` or `module.exports =`."""
    if value.startswith("{"):
        yield from (Import(key, "", name) for key, name in re.findall(r"([\w$]+)\s*:\s*([\w$]+)\s*[,}]", value))
    elif wrapped := re.fullmatch(r"[\w$.]+\((?:[\w$.,\s()]*\()?([A-Z][\w$]*)\)+;?", value):  # As in `memo(Button)`.
        yield Import(DEFAULT, "", wrapped[1])
    elif named := re.match(r"(?:async\s+|abstract\s+|class\s+|function[\s*]+)*([\w$]+)", value):
        yield Import(DEFAULT, "", named[1])


def _go(text: str) -> Iterator[Import]:
    if found := re.match(r'([\w.]*)\s*["`](.+)["`]', text):
        alias, module = found.groups()
        usual = re.sub(r"[/.]v\d+$", "", module).rpartition("/")[2]
        if alias == ".":
            yield Import(EVERYTHING, module, EVERYTHING)
        else:
            yield Import(alias or usual, module, "", is_usual_name=not alias)


def _rust(text: str) -> Iterator[Import]:
    prefixes: list[list[str]] = [[]]
    for item, mark in re.findall(r"([^{},;]*)([{},;])", text.partition("use")[2]):
        path, _, alias = " ".join(item.split()).partition(" as ")
        parts = [*prefixes[-1], *(part for part in path.split("::") if part)]
        if mark == "{":
            prefixes.append(parts)
        elif path:
            *module, name = parts[:-1] if parts[-1] == "self" and len(parts) > 1 else parts
            yield Import(alias or name, "/".join(module or [name]), name if module else "")
        if mark == "}" and len(prefixes) > 1:
            prefixes.pop()


def _java(text: str) -> Iterator[Import]:
    if found := re.match(r"import\s+(static\s+)?([\w.]+)\.(\w+|\*)", text):
        static, module, name = found.groups()
        module = module.replace(".", "/")
        if not static and name != EVERYTHING:
            module += f"/{name}"
        yield Import(name, module, name)


def _php(text: str) -> Iterator[Import]:
    prefix, _, items = re.sub(r"^use\s+(?:function\s+|const\s+)?", "", text).rpartition("{")
    for path, alias in re.findall(r"([\w\\]+)(?:\s+as\s+(\w+))?\s*[,;}]", items):
        module = (prefix.strip() + path).strip("\\").replace("\\", "/")
        yield Import(alias or module.rpartition("/")[2], module, module.rpartition("/")[2])


def _included(text: str) -> Iterator[Import]:
    """Read a C `#include` or a Ruby `require`, either of which brings in everything."""
    if found := re.match(r"""(#\s*include|require_relative|require|load)\W*?["'<]([^"'>]+)""", text):
        module = f"./{found[2]}" if found[1] == "require_relative" else found[2]
        yield Import(EVERYTHING, module, EVERYTHING)


_READERS: dict[str, Callable[[str], Iterator[Import]]] = {
    "python": _python,
    "script": _script,
    "go": _go,
    "rust": _rust,
    "java": _java,
    "php": _php,
    "c": _included,
    "ruby": _included,
}
