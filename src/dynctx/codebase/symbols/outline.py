"""A file's definitions and imports."""

import math
import re
import time
from typing import NamedTuple

from tree_sitter import Node, Parser, QueryCursor, Tree

from dynctx.codebase.symbols.imports import Import, read_import
from dynctx.codebase.symbols.languages import Language
from dynctx.workspace.findings import Finding

PARSE_SECONDS = 3.0
MATCH_LIMIT = 4096
"""The most matches that a tree-sitter query may have in progress."""
ANONYMOUS = "<anonymous>"
"""The name of a class that has none. A query captures its keyword in the name's place."""
_PIECE = 4096
_LONGEST_IMPORT = 20_000
_LONGEST_RETURN_TYPE = 200
_DEEPEST_GENERICS = 4
_CALLABLE = ("function", "method", "constructor")
_KINDS = ("class", "function", "constructor", "extension", "module", "macro", "type", "variable")
_SEPARATOR = re.compile(r"::|->|[.#\\]")
_KEYWORD = re.compile(r"^(?:async |def |class |func |fn |function )+")
_GENERICS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_NOT_A_BASE = re.compile(r"\b(?:extends|implements|public|private|protected|virtual)\b|\w+\s*=[^,]*")
_PATH = re.compile(r"[^\W\d][\w$]*(?:(?:\.|::|\\)[\w$]+)*")


class Definition(NamedTuple):
    """A class, function, variable or other named thing in a file."""

    name: str
    kind: str
    line: int
    """The line of the name. `start` and `end` are the first and last lines of the whole definition."""
    start: int
    end: int
    parent: int
    """The index in the outline of the definition that it lies in, or -1."""
    owner: str
    """The class that it is a member of."""
    bases: tuple[str, ...]
    returns: str
    """A function's result type, or the type that this one is another name for."""
    is_signature: bool = False
    """Whether it is a method of an interface, in a language where a type fits one without naming it."""
    is_local: bool = False
    """Whether it lies in a block of JavaScript, such as the body of a callback that has no name."""
    parameters: int | None = None
    """How many arguments it takes, in a language with overloads. None means any number."""

    @property
    def is_callable(self) -> bool:
        return self.kind in _CALLABLE

    def takes(self, arguments: int | None) -> bool:
        """Return whether a call with this many arguments may mean it."""
        return self.parameters is None or arguments in (None, self.parameters)

    def has_base(self, name: str) -> bool:
        """Return whether one of its bases is written as `name`, with or without a module before it."""
        return any(base.rpartition(".")[2] == name for base in self.bases)

    @property
    def qualified(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Outline(NamedTuple):
    """A file's definitions and imports. `problem` says why they may be incomplete."""

    definitions: list[Definition]
    """The definitions, in the order of the file."""
    imports: list[Import]
    problem: str = ""
    package: str = ""
    """The Go package or the PHP namespace that the file declares, written with slashes."""

    def depths(self) -> list[int]:
        """Return how deeply each definition is nested."""
        depths: list[int] = []
        for each in self.definitions:
            depths.append(depths[each.parent] + 1 if each.parent >= 0 else 0)
        return depths

    def is_import(self, line: int) -> bool:
        return any(each.line <= line <= each.end for each in self.imports)

    def enclosing(self, line: int) -> list[Definition]:
        """Return the definitions that hold `line`, innermost first."""
        return [each for each in reversed(self.definitions) if each.start <= line <= each.end]


class _Captured(NamedTuple):
    """The nodes that a query captured for one definition."""

    kind: str
    node: Node
    name: Node
    captures: dict[str, list[Node]]


def parse(language: Language, source: bytes) -> tuple[Tree, str]:
    """Return the syntax tree, and what went wrong if anything did.

    Once the time allowed is up, the parser is told that the file has ended.
    """
    deadline = time.thread_time() + PARSE_SECONDS
    late = False

    def read(offset: int, _: object) -> bytes:
        nonlocal late
        late = late or time.thread_time() > deadline
        return b"" if late else source[offset : offset + _PIECE]

    tree = Parser(language.grammar).parse(read)
    deadline = math.inf  # The nodes' texts are read through the same function later.
    if late:
        return tree, "took too long to parse"
    return tree, "has syntax errors" if tree.root_node.has_error else ""


def syntax_errors(language: Language, text: str) -> list[Finding]:
    """Return the places at which the grammar could not follow a text, in order."""
    errors = []
    nodes = [parse(language, text.encode(errors="replace"))[0].root_node]
    while nodes:
        node = nodes.pop()
        if node.is_missing:
            errors.append(Finding(node.start_point[0] + 1, f"missing {node.type}"))
        elif node.is_error:
            opening = (node.text or b"")[:60].decode(errors="replace").partition("\n")[0]
            errors.append(Finding(node.start_point[0] + 1, f"at or after `{opening}`"))
        elif node.has_error:
            nodes += reversed(node.children)
    return errors


def _capture(language: Language, source: bytes, tree: Tree) -> tuple[list[_Captured], list[Import], str]:
    """Run the language's query. Return the definitions' nodes with outer ones first, the imports and the package."""
    found: dict[int, _Captured] = {}
    imports = []
    package = ""
    for _, captures in QueryCursor(language.definitions, match_limit=MATCH_LIMIT).matches(tree.root_node):
        if "package" in captures:
            package = package or (captures["package"][0].text or b"").decode(errors="replace").replace("\\", "/")
            continue
        if "import" in captures:
            node = captures["import"][0]
            end = min(node.end_byte, node.start_byte + _LONGEST_IMPORT)
            statement = source[node.start_byte : end].decode(errors="replace")
            first = node.start_point[0] + 1
            last = first if statement.startswith(("export default", "module.exports")) else node.end_point[0] + 1
            imports += [each._replace(line=first, end=last) for each in read_import(language.family, statement)]
            continue
        kind = next(kind for kind in _KINDS if kind in captures)
        name = captures["name"][0] if "name" in captures else declared(captures["declarator"][0])
        earlier = found.get(name.start_byte) if name else None
        if earlier and earlier.kind == kind:  # Each of several bases may have a match of its own.
            for key, nodes in captures.items():
                own = earlier.captures.setdefault(key, [])
                own += [node for node in nodes if node not in own]
        elif name and (not earlier or kind != "variable"):
            found[name.start_byte] = _Captured(kind, captures[kind][0], name, captures)
    return sorted(found.values(), key=lambda each: (each.node.start_byte, -each.node.end_byte)), imports, package


def outline_of(language: Language, source: bytes, tree: Tree, problem: str) -> Outline:
    """Extract the outline from a syntax tree. `problem` is what `parse` reported."""

    def text(node: Node) -> str:
        return source[node.start_byte : node.end_byte].decode(errors="replace")

    captured, imports, package = _capture(language, source, tree)
    definitions: list[Definition] = []
    enclosing_stack: list[tuple[int, int]] = []  # Each one's last byte, and its index in `definitions`.
    bound = {each.local for each in imports if each.module}
    for kind, node, name, captures in captured:
        while enclosing_stack and enclosing_stack[-1][0] <= node.start_byte:
            enclosing_stack.pop()
        parent_index = enclosing_stack[-1][1] if enclosing_stack else -1
        parent = definitions[parent_index] if enclosing_stack else None
        if kind == "variable" and parent and parent.is_callable:
            continue
        *qualifiers, own_name = _names(text(name)) if name.is_named else [ANONYMOUS]
        if own_name == ANONYMOUS and node.type == "class" and node.parent and node.parent.type == "variable_declarator":
            continue  # As in `const A = class extends B {}`, which is known as A.
        if (
            parent
            and (own_name, kind) == (parent.name, "function")
            and parent.is_callable
            and parent.start == node.start_point[0] + 1
        ):
            continue  # As in `f = function f() {}`.
        value = node.child_by_field_name("right")
        if own_name == "exports" and value and value.child_by_field_name("name"):
            continue  # As in `module.exports = function f() {}`.
        if kind == "variable" and own_name in bound and language.family == "script":
            continue  # As in `f = require("f")`.
        if "owner" in captures and "(" not in text(captures["owner"][0]):  # A call's result has no name.
            qualifiers = _names(text(captures["owner"][0]))
        qualifiers = [each for each in qualifiers if each not in ("prototype", "module", "exports", "this")]
        in_class = parent.name if parent and parent.kind in ("class", "extension", "type") else ""
        owner = qualifiers[-1] if qualifiers else in_class
        if kind == "function" and owner:
            kind = "constructor" if own_name == owner and language.implicit_self else "method"
        elif kind == "function" and node.parent and node.parent.type in ("object", "object_type"):
            kind = "method"
        bases = type_names(_NOT_A_BASE.sub("", ", ".join(map(text, captures["bases"])))) if "bases" in captures else ()
        returns = text(captures["returns"][0])[:_LONGEST_RETURN_TYPE] if "returns" in captures else ""
        start = node.parent if node.parent and node.parent.type == "decorated_definition" else node
        end_row, end_column = node.end_point
        end = end_row + 1 if end_column else end_row  # A node that ends in a line break ends on the line before.
        definitions.append(
            Definition(
                own_name,
                kind,
                name.start_point[0] + 1,
                start.start_point[0] + 1,
                end,
                parent_index,
                owner,
                bases,
                returns,
                node.type in ("method_elem", "method_signature"),
                language.family == "script" and _is_in_a_block(node),
                _parameter_count(node) if language.family in ("java", "csharp") else None,
            )
        )
        if kind != "variable":
            enclosing_stack.append((node.end_byte, len(definitions) - 1))
    return Outline(definitions, imports, problem, package)


def _parameter_count(node: Node) -> int | None:
    """Return a function's number of parameters, or None if some may be left out or repeated."""
    parameters = node.child_by_field_name("parameters")
    if not parameters or re.search(rb"\.\.\.|=|\b(?:params|this)\b", parameters.text or b""):
        return None
    return sum(not each.is_extra for each in parameters.named_children)


def _is_in_a_block(node: Node) -> bool:
    outer = node.parent
    while outer and outer.type != "statement_block":
        outer = outer.parent
    return bool(outer and outer.parent and outer.parent.type != "internal_module")


def declared(node: Node | None) -> Node | None:
    """Return the name inside a C declarator."""
    while node and node.type.endswith("declarator"):
        node = node.child_by_field_name("declarator") or next(iter(node.named_children[-1:]), None)
    return node


def name_parts(name: str) -> list[str]:
    """Split a qualified name. A keyword before it and brackets after it are dropped."""
    return _SEPARATOR.split(_KEYWORD.sub("", name.strip()).removesuffix("()"))


def type_names(text: str) -> tuple[str, ...]:
    """Return the dotted names in `text`, without their type arguments."""
    return tuple(re.sub(r"::|\\", ".", path) for path in _PATH.findall(_without_generics(text)))


def _without_generics(text: str) -> str:
    for _ in range(_DEEPEST_GENERICS):
        text = _GENERICS.sub("", text)
    return text


def _names(text: str) -> list[str]:
    """Split a qualified name such as `A<T>::b` into its parts."""
    if text.isidentifier():
        return [text]
    return re.split(r"::|\.", _without_generics(text).strip("*&#: ") or text)
