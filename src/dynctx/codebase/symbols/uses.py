"""A parsed file: where names are used, on what, and which local names hide others. Made when a question needs it.

The queries capture a binding as:

- `@bound`, its name, or `@pattern`, which may bind several names;
- `@type`, `@value`, or `@each` for a value that it loops over;
- `@item` if that loop gives what indexing would, and `@entered` if `with` is applied to the value;
- `@field` for a parameter that is a field too, and `@within` for the only part of the code where it holds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node, QueryCursor

from dynctx.codebase.symbols.expressions import (
    ACCESS,
    ENTERED,
    INDEXED,
    ITERATED,
    UNKNOWN,
    Expression,
    Step,
    Typed,
    expression,
    is_name,
    text_of,
)
from dynctx.codebase.symbols.languages import Language
from dynctx.codebase.symbols.outline import MATCH_LIMIT, declared, outline_of, parse

_FUNCTIONS = {
    *"function_definition lambda function_declaration function_expression arrow_function method_definition".split(),
    *"generator_function_declaration method_declaration func_literal function_item closure_expression method".split(),
    *"constructor_declaration lambda_expression singleton_method anonymous_function local_function_statement".split(),
    *"list_comprehension set_comprehension dictionary_comprehension generator_expression".split(),
    *"function_type method_signature function_signature method_elem".split(),
}
_BLOCKS = {"block", "statement_block", "compound_statement", "then", "else"}
_STATEMENTS_WITH_A_SCOPE = {"if_statement", "for_statement", "for_in_statement", "expression_case", "type_case"}
_CLASS_BODIES = {"class_definition", "class_body", "struct_type"}
_SEQUENCE_PATTERNS = ("pattern_list", "tuple_pattern", "list_pattern", "array_pattern", "expression_list")
_HAVE_BLOCK_SCOPE = ("script", "go", "rust", "java", "csharp", "c")

_Range = tuple[int, int]


class Use(NamedTuple):
    """An occurrence of a name. `receiver` is the expression before its dot, if it has one."""

    name: str
    line: int
    offset: int
    receiver: Expression | None
    is_call: bool
    arguments: int | None = None
    """How many arguments a call has, in a language with overloads."""

    @property
    def kind(self) -> str:
        """The word that an answer has for it."""
        return "call" if self.is_call else "use"


class Binding(NamedTuple):
    """A declaration of, or an assignment to, a variable or a field.

    `scope` is the byte range in which it is visible, or None outside any function. `block` is that of the innermost
    block. `offset` is where it takes effect.
    """

    line: int
    offset: int
    scope: _Range | None
    block: _Range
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
        self._returned: defaultdict[int, list[Node]] = defaultdict(list)
        """What each function returns, by the line that it ends on."""
        for _, captures in QueryCursor(language.uses, match_limit=MATCH_LIMIT).matches(self._tree.root_node):
            nodes = {name: found[0] for name, found in captures.items()}
            if call := nodes.get("call"):
                self._calls[call.start_byte] = call
            elif label := nodes.get("label"):
                self._labels.add(label.start_byte)
            elif returned := nodes.get("returned"):
                if function := _around(returned, _FUNCTIONS):
                    self._returned[function.end_point[0] + 1].append(returned)
            else:
                self._bind(nodes)

    def uses_of(self, name: str) -> list[Use]:
        """Return the uses of `name`, leaving out strings, comments and its definitions."""
        defined = [each.line for each in self.outline.definitions if each.name == name]
        uses = []
        for found in re.finditer(rb"(?<![\w$])(?:(?<=\.)#)?" + re.escape(name.encode()) + rb"(?![\w$])", self.source):
            node = self._tree.root_node.descendant_for_byte_range(*found.span())
            if node and node.byte_range == found.span() and found.start() not in self._labels and is_name(node):
                use = self._use(node)
                if use.line in defined and not use.is_call:
                    defined.remove(use.line)
                else:
                    uses.append(use)
        return uses

    def calls_in(self, first: int, last: int) -> list[Use]:
        """Return the calls from line `first` to line `last`."""
        return [self._use(node) for _, node in sorted(self._calls.items()) if first <= node.start_point[0] + 1 <= last]

    def returned(self, last_line: int) -> list[Node]:
        """Return what is returned or yielded by the function that ends on `last_line`."""
        return self._returned.get(last_line, [])

    def local(self, name: str, offset: int) -> list[Binding]:
        """Return the bindings that may give a local variable its value at `offset`.

        They come from the innermost scope that binds it: the last one before `offset`, and earlier ones too if that
        lies in a block which may not have run.
        """
        visible = [each for each in self.bindings.get(name, ()) if each.scope and _holds(each.scope, offset)]
        if self.language.family in ("go", "rust"):  # A name is not in scope before its declaration ends.
            visible = [each for each in visible if each.offset <= offset]
        innermost = max(((each.scope[0], -each.scope[1]) for each in visible if each.scope), default=(0, 0))
        own = [each for each in visible if each.scope == (innermost[0], -innermost[1])]
        informative = [each for each in own if each.type or each.value != UNKNOWN]
        found = []
        for each in sorted(informative, key=lambda each: (-each.offset, not each.type)):
            if each.offset <= offset:
                found.append(each)
                if _holds(each.block, offset):
                    break
        return found or informative[:1] or own[:1]

    def _bind(self, nodes: dict[str, Node]) -> None:
        """Record the bindings that one match of the query captured."""
        stated = text_of(nodes["type"]) if "type" in nodes else ""
        if stated in ("var", "auto"):
            stated = ""
        source = nodes.get("value") or nodes.get("each")
        value = expression(source)
        if "each" in nodes:
            value = value.then(INDEXED if "item" in nodes else ITERATED)
        elif "entered" in nodes:
            value = value.then(ENTERED)
        if pattern := nodes.get("pattern"):
            for name, steps in _destructured(pattern):
                whole = Expression(Typed(stated)) if stated and steps else value
                self._add(name, "" if steps else stated, _part_of(whole, source, steps), source, nodes.get("within"))
        elif bound := nodes.get("bound") or declared(nodes.get("declarator")):
            self._add(bound, stated, value, source, nodes.get("within"))
            if "field" in nodes:
                own = self.bindings[str(expression(bound))]
                own[-1] = own[-1]._replace(scope=None)

    def _add(self, name: Node, stated: str, value: Expression, source: Node | None, within: Node | None) -> None:
        scopes = _FUNCTIONS | _CLASS_BODIES
        block = _around(name, scopes | _BLOCKS) or self._tree.root_node
        if self.language.family in _HAVE_BLOCK_SCOPE and not _is_hoisted(name):
            scopes = scopes | _BLOCKS | _STATEMENTS_WITH_A_SCOPE
        scope = within or _around(name, scopes)
        if within and not _holds(within.byte_range, name.start_byte):
            block = within
        binding = Binding(
            name.start_point[0] + 1,
            source.end_byte if source else name.start_byte,
            scope.byte_range if scope and scope.type not in _CLASS_BODIES else None,
            block.byte_range,
            stated,
            value,
        )
        self.bindings[str(expression(name))].append(binding)

    def _use(self, node: Node) -> Use:
        whole = node.parent if node.parent and node.parent.type == "generic_name" else node
        receiver = None
        if (operator := whole.prev_sibling) and operator.type in ACCESS:
            receiver = _receiver(operator)
        name = text_of(node).removeprefix("#")
        is_call = node.start_byte in self._calls
        arguments = _argument_count(node) if is_call and self.language.family in ("java", "csharp") else None
        return Use(name, node.start_point[0] + 1, node.start_byte, receiver, is_call, arguments)


def _argument_count(name: Node) -> int | None:
    call = _around(name, {"method_invocation", "invocation_expression", "object_creation_expression"})
    arguments = call.child_by_field_name("arguments") if call else None
    return sum(not each.is_extra for each in arguments.named_children) if arguments else None


def _receiver(operator: Node) -> Expression:
    """Return the expression before a dot, or before another operator that gives access to a member."""
    before = operator.prev_sibling
    while before and before.type == "comment":
        before = before.prev_sibling
    if operator.type == "\\" and operator.parent and text_of(operator.parent).startswith("\\"):
        return Expression("", tuple(text_of(before).split("\\")) if before else ())
    return expression(before)


def _destructured(pattern: Node) -> Iterator[tuple[Node, tuple[Step, ...]]]:
    """Yield each name that a pattern binds, with the steps from the whole value to that name's part."""
    if pattern.type in _SEQUENCE_PATTERNS:
        for position, child in enumerate(pattern.named_children):
            yield from ((name, (position, *steps)) for name, steps in _destructured(child))
    elif pattern.type == "object_pattern":
        for child in pattern.named_children:
            key = child.child_by_field_name("key") or child.child_by_field_name("left") or child
            inner = child.child_by_field_name("value") or key
            yield from ((name, (text_of(key), *steps)) for name, steps in _destructured(inner))
    elif is_name(pattern) or pattern.type in ("attribute", "member_expression"):
        yield pattern, ()
    elif pattern.named_child_count:  # A parameter, a name with a default, or one that takes the rest.
        yield from _destructured(pattern.named_children[0])


def _part_of(value: Expression, source: Node | None, steps: tuple[Step, ...]) -> Expression:
    """Return the part of a value that `steps` lead to. In `a, b = c, d`, each name has an expression of its own."""
    if source and source.type == "expression_list" and steps and isinstance(position := steps[0], int):
        items = source.named_children
        if len(items) > 1 and position < len(items):
            return expression(items[position]).then(*steps[1:])
    return value if value == UNKNOWN else value.then(*steps)


def _is_hoisted(name: Node) -> bool:
    """Return whether JavaScript's `var` declares the name, which is then visible in the whole function."""
    statement = name.parent.parent if name.parent else None
    return bool(statement and statement.type == "variable_declaration" and statement.children[0].type == "var")


def _around(node: Node, types: set[str]) -> Node | None:
    """Return the innermost node of one of these types that holds `node`."""
    outer = node.parent
    while outer and outer.type not in types:
        outer = outer.parent
    return outer


def _holds(span: _Range, offset: int) -> bool:
    return span[0] <= offset < span[1]
