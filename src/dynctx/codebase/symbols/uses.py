"""A parsed file: where names are used, on what, and which local names hide others. Made when a question needs it."""

import re
from collections import defaultdict
from typing import NamedTuple

from tree_sitter import Node, QueryCursor

from dynctx.codebase.symbols.languages import Language
from dynctx.codebase.symbols.outline import declared, outline_of, parse

CALLED = "()"
UNKNOWN = "?"
Expression = tuple[str, ...]
"""Such as `("a", "b", "()")` for `a.b()`."""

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
    name: str
    line: int
    offset: int
    receiver: Expression | None
    is_call: bool


class Binding(NamedTuple):
    """A variable or a field. `scope` is its function's bytes, or None outside any."""

    line: int
    offset: int
    scope: tuple[int, int] | None
    block: tuple[int, int]
    type: str
    value: Expression


class Parsed:
    def __init__(self, language: Language, source: bytes) -> None:
        self.language, self.source = language, source
        self._tree, problem = parse(language, source)
        self.outline = outline_of(language, source, self._tree, problem)
        self.bindings: defaultdict[str, list[Binding]] = defaultdict(list)
        self._calls: dict[int, Node] = {}
        self._labels: set[int] = set()
        for _, captures in QueryCursor(language.uses, match_limit=4096).matches(self._tree.root_node):
            if "call" in captures:
                self._calls[captures["call"][0].start_byte] = captures["call"][0]
            elif "constructed" in captures:
                if self._text(captures["method"][0]) == "new":
                    self._calls[captures["constructed"][0].start_byte] = captures["constructed"][0]
            elif "label" in captures:
                self._labels.add(captures["label"][0].start_byte)
            elif name := captures["bound"][0] if "bound" in captures else declared(captures["declarator"][0]):
                self._bind(name, captures)

    def uses_of(self, name: str) -> list[Use]:
        """Not in strings or comments, and not where it is defined."""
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
        return [self._use(node) for _, node in sorted(self._calls.items()) if first <= node.start_point[0] + 1 <= last]

    def local(self, name: str, offset: int) -> list[Binding]:
        """In the innermost function that binds it: the last binding before `offset`, and any that may outlive it."""
        visible = [
            each for each in self.bindings.get(name, ()) if each.scope and each.scope[0] <= offset < each.scope[1]
        ]
        own = [each for each in visible if each.scope == max(other.scope or (0, 0) for other in visible)]
        found = []
        for each in sorted(own, key=lambda each: (-each.offset, not each.type, not each.value)):
            if each.offset < offset and (each.type or each.value):
                found.append(each)
                if each.block[0] <= offset < each.block[1]:
                    break
        return found or own[:1]

    def _bind(self, name: Node, captures: dict[str, list[Node]]) -> None:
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
        return self.source[node.start_byte : min(node.end_byte, node.start_byte + _LONGEST_EXPRESSION)].decode(
            errors="replace"
        )


def expression(text: str) -> Expression:
    """Names, members and calls. Anything else is `UNKNOWN`."""
    if text.isidentifier():
        return (text,)
    text = re.sub(r"\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)*'", "0", text)
    if (wrapped := re.fullmatch(r"\((new [^()]*(?:\([^()]*\))?)\)", text)) is not None:
        text = wrapped[1]
    text = re.sub(r"^(?:await\s+|new\s+|[&*])+|<[\w\s,]*>(?=\s*\()|[?!]$", "", text)
    while (shorter := _BRACKETS.sub(".\0", text)) != text:
        text = shorter
    parts = tuple(CALLED if part == "\0" else part for part in re.split(r"\s*(?:\??\.|\??->|::|&\.|\\)\s*", text))
    return parts if all(part == CALLED or re.fullmatch(r"[$@]?[^\W\d][\w$]*", part) for part in parts) else (UNKNOWN,)
