"""Shapes of text, which narrow a search that has no literal string: one for a UUID, a date or a hash, say.

A block that has a shape is indexed as if it also held that shape's label, and a pattern that implies the shape needs
the label. A shape is a run of characters in which `#` stands for any one of an alphabet.
"""

import string

import stringzilla
import xxhash

from dynctx.codebase.grep.plan import AllOf, AnyOf, Need
from dynctx.codebase.grep.syntax import Chars, Choice, Edge, Node, Repeat, Series, Text

_SHAPES = {
    string.hexdigits: ("#-####-#", "#-##-#", "#:##:#", "#" * 16),
    string.ascii_letters: ("#" * 24,),
}
_SEPARATORS = "-:"
_OTHER = " "
"""Stands for any other character, or for a stretch of text about which nothing is known."""
_LONGEST_OUTLINE = 500


def _label(name: str) -> str:
    """Return a string whose grams are unlike those of any other label."""
    return xxhash.xxh32_hexdigest(name.encode())


def _symbol(characters: frozenset[str], alphabet: str) -> str:
    """Return what a shape has in the place of any one of `characters`."""
    if characters.issubset(alphabet):
        return "#"
    return next((separator for separator in _SEPARATORS if characters == {separator}), _OTHER)


_BEYOND_ASCII = _label("beyond ASCII")
_TABLES = {
    alphabet: "".join(_symbol(frozenset(chr(byte)), alphabet) for byte in range(256)).encode() for alphabet in _SHAPES
}


def labels(block: bytes) -> bytes:
    """Return the labels of the shapes that a block has."""
    found = [] if block.isascii() else [_BEYOND_ASCII]
    for alphabet, shapes in _SHAPES.items():
        outline = stringzilla.translate(block, _TABLES[alphabet])
        found += [_label(alphabet + shape) for shape in shapes if stringzilla.find(outline, shape) >= 0]
    return " ".join(found).encode()


def need(tree: Node) -> Need:
    """Return the labels that a block must have to hold a match."""
    if isinstance(tree, Choice):
        return AnyOf(tuple(map(need, tree.nodes)))
    implied = []
    for alphabet, shapes in _SHAPES.items():
        outline = _outline(tree, alphabet)
        implied += [_label(alphabet + shape) for shape in shapes if shape in outline]
    if _matches_only_ascii(tree):
        return AllOf(tuple(implied))
    return AnyOf((AllOf(tuple(implied)), _BEYOND_ASCII))


def _outline(node: Node, alphabet: str) -> str:
    """Return the symbols that every ASCII match of the node has."""
    match node:
        case Text():
            return node.text.encode().translate(_TABLES[alphabet]).decode()
        case Chars():
            return _symbol(node.members, alphabet)
        case Edge():
            return ""
        case Repeat():
            copies = _outline(node.node, alphabet) * node.least
            if len(copies) > _LONGEST_OUTLINE:
                return copies[:_LONGEST_OUTLINE] + _OTHER
            return copies if node.least == node.most else copies + _OTHER + copies
        case Series():
            return "".join(_outline(part, alphabet) for part in node.nodes)
        case Choice():
            return _OTHER


def _matches_only_ascii(node: Node) -> bool:
    r"""Return whether no match has other characters. `\d` has other digits, and `(?i)k` has the Kelvin sign."""
    match node:
        case Text():
            return not node.folded
        case Chars():
            return not node.wide and not node.folded and "".join(node.members).isascii()
        case Edge():
            return True
        case Repeat():
            return _matches_only_ascii(node.node)
    return all(map(_matches_only_ascii, node.nodes))
