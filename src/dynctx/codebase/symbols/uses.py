"""A parsed file: where names are used, on what, and which local names hide others. Made when a question needs it."""

import re
from collections import defaultdict
from typing import NamedTuple

from tree_sitter import Node, QueryCursor

from dynctx.codebase.symbols.languages import Language
from dynctx.codebase.symbols.outline import MATCH_LIMIT, declared, outline_of, parse

CALLED = "()"
UNKNOWN = "?"
Expression = tuple[str, ...]
"""The parts of an expression, such as `("a", "b", "()")` for `a.b()`."""

_ACCESS = {".", "?.", "optional_chain", "->", "?->", "::", "&.", "\\"}
_SCOPES = {
    *"function_definition lambda function_declaration function_expression arrow_function method_definition".split(),
    *"generator_function_declaration method_declaration func_literal function_item closure_expression method".split(),
    *"constructor_declaration lambda_expression singleton_method anonymous_function local_function_statement".split(),
}
_BLOCKS = {"block", "statement_block", "compound_statement", "then", "else"}
_NAMES = {"name", "constant", "word", "variable_name"}
_BRACKETS = re.compile(r"\([^()]*\)|\{[^{}]*\}")
_LONGEST_EXPRESSION = 2000


class Use(NamedTuple):
    """An occurrence of a name. `receiver` is the expression before its dot, if it has one."""

    name: str
    line: int
    offset: int
    receiver: Expression | None
    is_call: bool


class Binding(NamedTuple):
    """A declaration of, or an assignment to, a variable or a field.

    `scope` is the byte range of its function, or None outside any. `block` is that of the innermost block.
    """

    line: int
    offset: int
    scope: tuple[int, int] | None
    block: tuple[int, int]
    type: str
    value: Expression


class Parsed:
    """A file's syntax tree, with its outline, its variables and its calls."""

    def __init__(self, language: Language, source: bytes) -> None:
        self.language = language
        self.source = source
        self._tree, problem = parse(language, source)
        self.outline = outline_of(language, source, self._tree, problem)
        self.bindings: defaultdict[str, list[Binding]] = defaultdict(list)
        self._calls: dict[int, Node] = {}
        self._labels: set[int] = set()
        for _, captures in QueryCursor(language.uses, match_limit=MATCH_LIMIT).matches(self._tree.root_node):
            if "call" in captures:
                self._calls[captures["call"][0].start_byte] = captures["call"][0]
            elif "constructed" in captures:
                if self._text(captures["method"][0]) == "new":
                    self._calls[captures["constructed"][0].start_byte] = captures["constructed"][0]
            elif "label" in captures:
                self._labels.add(captures["label"][0].start_byte)
            else:
                name = captures["bound"][0] if "bound" in captures else declared(captures["declarator"][0])
                if name:
                    self._bind(name, captures)

    def uses_of(self, name: str) -> list[Use]:
        """Return the uses of `name`, leaving out strings, comments and its definitions."""
        defined = [each.line for each in self.outline.definitions if each.name == name]
        uses = []
        for found in re.finditer(rb"(?<![\w$])(?:(?<=\.)#)?" + re.escape(name.encode()) + rb"(?![\w$])", self.source):
            node = self._tree.root_node.descendant_for_byte_range(*found.span())
            if not node or node.byte_range != found.span() or found.start() in self._labels:
                continue
            if "identifier" in node.type or node.type in _NAMES:
                use = self._use(node)
                if use.line in defined and not use.is_call:
                    defined.remove(use.line)
                else:
                    uses.append(use)
        return uses

    def calls_in(self, first: int, last: int) -> list[Use]:
        """Return the calls from line `first` to line `last`."""
        return [self._use(node) for _, node in sorted(self._calls.items()) if first <= node.start_point[0] + 1 <= last]

    def local(self, name: str, offset: int) -> list[Binding]:
        """Return the bindings that may give a local variable its value at `offset`.

        They come from the innermost function that binds it: the last one before `offset`, and earlier ones too if that
        lies in a block which may not have run.
        """
        visible = [
            each for each in self.bindings.get(name, ()) if each.scope and each.scope[0] <= offset < each.scope[1]
        ]
        innermost = max((each.scope or (0, 0) for each in visible), default=None)
        own = [each for each in visible if each.scope == innermost]
        found = []
        for each in sorted(own, key=lambda each: (-each.offset, not each.type, not each.value)):
            if each.offset < offset and (each.type or each.value):
                found.append(each)
                if each.block[0] <= offset < each.block[1]:
                    break
        return found or own[:1]

    def _bind(self, name: Node, captures: dict[str, list[Node]]) -> None:
        """Record a binding of the variable `name`."""
        block = name.parent
        while block and block.parent and block.type not in _BLOCKS and block.type not in _SCOPES:
            block = block.parent
        scope = block
        while scope and scope.type not in _SCOPES and scope.type != "class_definition":
            scope = scope.parent
        kind = self._text(captures["type"][0]) if "type" in captures else ""
        value = captures["value"][0] if "value" in captures else None
        binding = Binding(
            name.start_point[0] + 1,
            value.end_byte if value else name.start_byte,
            scope.byte_range if scope and scope.type in _SCOPES else None,
            (block or name).byte_range,
            "" if kind in ("var", "auto") else kind,
            expression(self._text(value)) if value else (),
        )
        self.bindings[".".join(expression(self._text(name)))].append(binding)

    def _use(self, node: Node) -> Use:
        whole = node.parent if node.parent and node.parent.type == "generic_name" else node
        receiver = None
        if (operator := whole.prev_sibling) and operator.type in _ACCESS:
            receiver = expression(self._text(before)) if (before := operator.prev_sibling) else (UNKNOWN,)
        name = self._text(node).removeprefix("#")
        return Use(name, node.start_point[0] + 1, node.start_byte, receiver, node.start_byte in self._calls)

    def _text(self, node: Node) -> str:
        end = min(node.end_byte, node.start_byte + _LONGEST_EXPRESSION)
        return self.source[node.start_byte : end].decode(errors="replace")


def expression(text: str) -> Expression:
    """Split source text into names, members and calls. Anything else gives `UNKNOWN`."""
    if text.isidentifier():
        return (text,)
    # Blank out strings, drop what does not change the type, and turn each pair of brackets into a part of its own.
    text = re.sub(r"\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)*'", "0", text)
    if (wrapped := re.fullmatch(r"\((new [^()]*(?:\([^()]*\))?)\)", text)) is not None:
        text = wrapped[1]
    text = re.sub(r"^(?:await\s+|new\s+|[&*])+|<[\w\s,]*>(?=\s*\()|[?!]$", "", text)
    while (shorter := _BRACKETS.sub(".\0", text)) != text:
        text = shorter
    parts = tuple(CALLED if part == "\0" else part for part in re.split(r"\s*(?:\??\.|\??->|::|&\.|\\)\s*", text))
    return parts if all(part == CALLED or re.fullmatch(r"[$@]?[^\W\d][\w$]*", part) for part in parts) else (UNKNOWN,)
