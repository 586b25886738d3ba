"""A file's definitions and imports."""

import re
import time
from typing import NamedTuple

from tree_sitter import Node, Parser, QueryCursor, Tree

from dynctx.codebase.symbols.imports import Import, read_import
from dynctx.codebase.symbols.languages import Language

PARSE_SECONDS = 3.0
_PIECE = 4096
_CALLABLE = ("function", "method", "constructor")
_KINDS = ("class", "function", "constructor", "extension", "module", "macro", "type", "variable")
_GENERICS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_NOT_A_BASE = re.compile(r"\b(?:extends|implements|public|private|protected|virtual)\b|\w+\s*=[^,]*")
_PATH = re.compile(r"[^\W\d][\w$]*(?:(?:\.|::|\\)[\w$]+)*")


class Definition(NamedTuple):
    name: str
    kind: str
    line: int
    """Of the name. `start` and `end` are the first and last of the whole."""
    start: int
    end: int
    parent: int
    """The place of the definition that it lies in, or -1."""
    owner: str
    """The class that it is a member of."""
    bases: tuple[str, ...]
    returns: str

    @property
    def is_callable(self) -> bool:
        return self.kind in _CALLABLE

    @property
    def qualified(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Outline(NamedTuple):
    definitions: list[Definition]
    """In the order of the file."""
    imports: list[Import]
    problem: str = ""

    def depths(self) -> list[int]:
        depths: list[int] = []
        for each in self.definitions:
            depths.append(depths[each.parent] + 1 if each.parent >= 0 else 0)
        return depths

    def enclosing(self, line: int) -> list[Definition]:
        """From the inside out."""
        return [each for each in reversed(self.definitions) if each.start <= line <= each.end]


def parse(language: Language, source: bytes) -> tuple[Tree, str]:
    """And what went wrong, if anything. Past the time allowed, the parser is told that the file has ended."""
    deadline, late = time.thread_time() + PARSE_SECONDS, False

    def read(offset: int, _: object) -> bytes:
        nonlocal late
        late = late or time.thread_time() > deadline
        return b"" if late else source[offset : offset + _PIECE]

    tree = Parser(language.grammar).parse(read)
    return tree, "took too long to parse" if late else "has syntax errors" * tree.root_node.has_error


def outline_of(language: Language, source: bytes, tree: Tree, problem: str) -> Outline:
    def text(node: Node) -> str:
        return source[node.start_byte : node.end_byte].decode(errors="replace")

    found: dict[int, tuple[str, Node, Node, dict[str, list[Node]]]] = {}
    imports = []
    for _, captures in QueryCursor(language.definitions, match_limit=4096).matches(tree.root_node):
        if "import" in captures:
            node = captures["import"][0]
            statement = source[node.start_byte : min(node.end_byte, node.start_byte + 20_000)].decode(errors="replace")
            imports += [each._replace(line=node.start_point[0] + 1) for each in read_import(language.family, statement)]
            continue
        kind = next(kind for kind in _KINDS if kind in captures)
        name = captures["name"][0] if "name" in captures else declared(captures["declarator"][0])
        if name and (name.start_byte not in found or kind != "variable"):
            found[name.start_byte] = kind, captures[kind][0], name, captures
    definitions: list[Definition] = []
    open_ones: list[tuple[int, int]] = []
    bound = {each.local for each in imports if each.module}
    for kind, node, name, captures in sorted(found.values(), key=lambda item: (item[1].start_byte, -item[1].end_byte)):
        while open_ones and open_ones[-1][0] <= node.start_byte:
            open_ones.pop()
        place = open_ones[-1][1] if open_ones else -1
        parent = definitions[place] if open_ones else None
        if kind == "variable" and parent and parent.is_callable:
            continue
        *qualifiers, own = _names(text(name))
        if (
            parent
            and (own, kind) == (parent.name, "function")
            and parent.is_callable
            and parent.start == node.start_point[0] + 1
        ):
            continue  # As in `f = function f() {}`.
        if kind == "variable" and own in bound and language.family == "script":
            continue  # As in `f = require("f")`.
        qualifiers = _names(text(captures["owner"][0])) if "owner" in captures else qualifiers
        qualifiers = [each for each in qualifiers if each not in ("prototype", "module", "exports", "this")]
        in_class = parent.name if parent and parent.kind in ("class", "extension") else ""
        owner = qualifiers[-1] if qualifiers else in_class
        kind = ("constructor" if own == owner else "method") if kind == "function" and owner else kind
        bases = type_names(_NOT_A_BASE.sub("", " ".join(map(text, captures["bases"])))) if "bases" in captures else ()
        returns = text(captures["returns"][0])[:200] if "returns" in captures else ""
        start = node.parent if node.parent and node.parent.type == "decorated_definition" else node
        end = node.end_point[0] + (node.end_point[1] > 0)
        definitions.append(
            Definition(own, kind, name.start_point[0] + 1, start.start_point[0] + 1, end, place, owner, bases, returns)
        )
        if kind != "variable":
            open_ones.append((node.end_byte, len(definitions) - 1))
    return Outline(definitions, imports, problem)


def declared(node: Node | None) -> Node | None:
    """The name inside a C declarator."""
    while node and node.type.endswith("declarator"):
        node = node.child_by_field_name("declarator") or next(iter(node.named_children[-1:]), None)
    return node


def type_names(text: str) -> tuple[str, ...]:
    """The dotted names in `text`, without their type arguments."""
    return tuple(re.sub(r"::|\\", ".", path) for path in _PATH.findall(_without_generics(text)))


def _without_generics(text: str) -> str:
    for _ in range(4):
        text = _GENERICS.sub("", text)
    return text


def _names(text: str) -> list[str]:
    if text.isidentifier():
        return [text]
    return re.split(r"::|\.", _without_generics(text).strip("*&#: ") or text)
