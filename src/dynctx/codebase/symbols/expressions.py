"""Reducing an expression in any of our languages to where it starts, and the steps that it takes from there."""

from typing import NamedTuple

from tree_sitter import Node

# The steps, besides the name of a member and the number of a place in a tuple.
CALLED = "()"
INDEXED = "[]"
ITERATED = "for"
"""What a loop over the value gives."""
ENTERED = "with"
"""What Python's `with` makes of the value."""

ACCESS = frozenset((".", "?.", "optional_chain", "->", "?->", "::", "&.", "\\"))
NAMES = frozenset("name constant word variable_name instance_variable self this super base crate".split())
"""The node types of names, besides those with "identifier" in them."""


class Typed(NamedTuple):
    """A value whose type is written out, as in a cast or in one of Go's literals."""

    text: str


class Loaded(NamedTuple):
    """A module that is imported as the program runs."""

    module: str


class ObjectLiteral(NamedTuple):
    """One of JavaScript's object literals."""

    node: Node


class ListOf(NamedTuple):
    """A list literal, which is known by its first item."""

    item: "Expression"


class Either(NamedTuple):
    """One of several values, as in `a or b`."""

    options: tuple["Expression", ...]


Step = str | int
Start = str | Typed | Loaded | ObjectLiteral | ListOf | Either | None


class Expression(NamedTuple):
    """An expression. `a.b()` starts at the name `a`, and has the steps `b` and `CALLED`. None is an unknown start."""

    start: Start
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "Expression":
        return Expression(self.start, (*self.steps, *steps))

    def __str__(self) -> str:
        """Return the expression's names, joined by dots."""
        return ".".join(part for part in (self.start, *self.steps) if isinstance(part, str))


UNKNOWN = Expression(None)

_TRANSPARENT = frozenset(
    "parenthesized_expression await await_expression non_null_expression satisfies_expression unary_expression "
    "pointer_expression reference_expression try_expression expression_list generic_type generic_name "
    "generic_function instantiation_expression".split()
)
"""Nodes that have the type of their first named child."""
_CHAINS = frozenset(
    "attribute call member_expression call_expression new_expression selector_expression field_expression "
    "scoped_identifier qualified_identifier qualified_type field_access method_invocation object_creation_expression "
    "member_access_expression invocation_expression scope_resolution member_call_expression qualified_name "
    "nullsafe_member_call_expression nullsafe_member_access_expression scoped_call_expression namespace_name "
    "function_call_expression scoped_type_identifier nested_type_identifier".split()
)
"""Nodes whose children are, in some order, a value, names of members and the arguments of a call."""
_ARGUMENTS = ("arguments", "argument_list")
_INDEXES = ("subscript", "subscript_expression", "index_expression", "array_access", "element_access_expression")
_CASTS = ("type_assertion_expression", "composite_literal", "cast_expression", "type_conversion_expression")
_SKIPPED = ("comment", "type_arguments", "optional_chain", "block", "do_block", "class_body")
_IMPORTERS = ("import", "require", "import_module", "importlib.import_module")
_LONGEST_TEXT = 400
_DEEPEST = 60


def text_of(node: Node) -> str:
    """Return the start of a node's source text."""
    return (node.text or b"")[:_LONGEST_TEXT].decode(errors="replace")


def is_name(node: Node) -> bool:
    return node.type in NAMES or ("identifier" in node.type and not node.child_count)


def expression(node: Node | None, depth: int = 0) -> Expression:
    """Return the expression that `node` stands for, or `UNKNOWN`."""
    if not node or depth > _DEEPEST:
        return UNKNOWN
    if is_name(node) or node.type in ("import", "relative_scope"):
        return Expression(text_of(node).removeprefix("#"))
    children = [child for child in node.named_children if child.type not in _SKIPPED]
    if node.type == "object":
        return Expression(ObjectLiteral(node))
    if not children:
        return UNKNOWN
    if node.type in _CHAINS:
        return _chain(node, children, depth + 1)
    if node.type in _CASTS and (stated := node.child_by_field_name("type")):
        return Expression(Typed(text_of(stated)))
    if node.type == "struct_expression" or (node.type == "as_expression" and len(children) > 1):
        return Expression(Typed(text_of(children[-1 if node.type == "as_expression" else 0])))
    if options := _options(node, children):
        return Expression(Either(tuple(expression(each, depth + 1) for each in options)))
    if node.type in (*_TRANSPARENT, "as_expression", "slice_expression") or children[-1].type == "slice":
        return expression(children[0], depth + 1)
    if node.type in _INDEXES:
        index = text_of(children[-1])
        may_be_a_tuple = node.type.startswith("subscript") and index in ("0", "1", "2")
        return expression(children[0], depth + 1).then(int(index) if may_be_a_tuple else INDEXED)
    if node.type in ("list", "array", "set", "list_comprehension"):
        return Expression(ListOf(expression(children[0], depth + 1)))
    return UNKNOWN


def _options(node: Node, children: list[Node]) -> list[Node]:
    """Return the values that a node chooses between, or none if it makes no choice."""
    if node.type == "boolean_operator":
        return children
    if node.type == "conditional_expression" and not node.child_by_field_name("condition"):
        return children[::2]  # In Python the condition is in the middle.
    if node.type in ("ternary_expression", "conditional_expression"):
        return children[1:]
    operator = node.child_by_field_name("operator") if node.type == "binary_expression" else None
    if operator and operator.type in ("??", "||", "&&"):
        return children[1:] if operator.type == "&&" else children
    return []


def _chain(node: Node, children: list[Node], depth: int) -> Expression:
    """Return the expression for a member access or a call."""
    first, *rest = children
    found = expression(first, depth)
    if node.children[0].type == "\\":  # PHP's absolute names start from a namespace with no name.
        found = Expression("", (str(found.start), *found.steps))
    for child in rest:
        if child.type in _ARGUMENTS:
            found = _built_in(str(found), child.named_children, depth) or found.then(CALLED)
        elif isinstance((member := expression(child, depth)).start, str):
            found = found.then(member.start, *member.steps)
        else:
            return UNKNOWN
    return found


def _built_in(callee: str, arguments: list[Node], depth: int) -> Expression | None:
    """Return the result of a call whose arguments say what it gives, or None for any other call."""
    if not arguments:
        return None
    first = arguments[0]
    if callee in _IMPORTERS and first.type == "string":
        module = text_of(first).strip("'\"")
        return Expression(Loaded(module.replace(".", "/") if callee.endswith("import_module") else module))
    if callee in ("cast", "typing.cast", "t.cast", "make", "new"):
        return Expression(Typed(text_of(first)))
    if callee in ("sorted", "reversed", "list", "set", "iter", "append", "Array.from", "copy.copy", "copy.deepcopy"):
        return expression(first, depth)
    if callee in ("next", "min", "max") and len(arguments) == 1:
        return expression(first, depth).then(ITERATED)
    return None
