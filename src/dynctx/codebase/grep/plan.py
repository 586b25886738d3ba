"""From a pattern to the strings that a matching line must hold."""

from dataclasses import dataclass
from functools import lru_cache

from dynctx.codebase.grep.syntax import Chars, Choice, Edge, Node, NotUnderstood, Parser, Repeat, Series, Text

BOUNDARY = "\0"
"""In a string: a word character next to this is the first or last of its word."""

_MOST_STRINGS = 32
_WIDEST_CLASS = 10
_MOST_COPIES = 8
_LARGEST_CERTAIN = 600


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple["Need", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple["Need", ...]


Need = str | AllOf | AnyOf


@dataclass(frozen=True)
class Pattern:
    """Any of `texts`, as ripgrep's flags of these names read them."""

    texts: tuple[str, ...]
    ignore_case: bool = False
    fixed: bool = False
    word: bool = False
    crlf: bool = False

    def flags(self) -> list[str]:
        named = {"--ignore-case": self.ignore_case, "--fixed-strings": self.fixed, "--word-regexp": self.word}
        chosen = [flag for flag, on in (named | {"--crlf": self.crlf}).items() if on]
        return chosen + [part for text in self.texts for part in ("--regexp", text)]


@dataclass(frozen=True)
class Plan:
    need: Need
    folds: bool
    """Some part ignores case, and its letters are given in lower case."""
    tree: Node | None
    """Given if the pattern is surely valid, and this is its whole meaning on ASCII text."""
    sufficient: bool
    """A line that has one of the strings matches."""


@lru_cache(256)
def plan(pattern: Pattern) -> Plan | None:
    """None means all files."""
    try:
        parsed = [Parser(text, ignore_case=pattern.ignore_case, fixed=pattern.fixed) for text in pattern.texts]
    except NotUnderstood:
        return None
    # ripgrep joins patterns as groups, so a flag set in one stays in it.
    tree: Node = parsed[0].tree if len(parsed) == 1 else Choice(tuple(each.tree for each in parsed))
    if pattern.word:
        tree = Series((Edge(r"(?:^|\W)"), tree, Edge(r"(?:\W|$)")))
    folds = any(each.folds for each in parsed)
    certain = all(each.certain for each in parsed) and _size(tree) <= _LARGEST_CERTAIN
    strings, need = _analyse(tree)
    sufficient = strings is not None and _is_plain(tree, folds)
    return Plan(need if strings is None else _any_of(strings), folds, tree if certain else None, sufficient)


_ANYTHING = AllOf(())
_Strings = frozenset[str]
_EMPTY: _Strings = frozenset([""])


def _analyse(node: Node) -> tuple[_Strings | None, Need]:
    """Every string that the node matches if they are few; otherwise None, and what a match must hold."""
    match node:
        case Text():
            return frozenset([node.text]), _ANYTHING
        case Chars():
            members = (
                frozenset(char.lower() if char.isascii() else char for char in node.members)
                if node.folded
                else node.members
            )
            return (None if node.wide or len(members) > _WIDEST_CLASS or BOUNDARY in members else members), _ANYTHING
        case Edge():
            return (_EMPTY if node.source == r"\B" else frozenset(BOUNDARY)), _ANYTHING
        case Choice():
            branches = [_analyse(branch) for branch in node.nodes]
            strings = frozenset().union(*(own or () for own, _ in branches))
            if len(strings) <= _MOST_STRINGS and all(own is not None for own, _ in branches):
                return strings, _ANYTHING
            return None, AnyOf(tuple(need if own is None else _any_of(own) for own, need in branches))
        case Repeat(least=0, most=1):
            own, _ = _analyse(node.node)
            return (None if own is None else own | _EMPTY), _ANYTHING
        case Repeat():
            return _series((node,))
        case Series():
            return _series(node.nodes)


def _series(nodes: tuple[Node, ...]) -> tuple[_Strings | None, Need]:
    needs: list[Need] = []
    run = _EMPTY
    for node in nodes:
        for strings, need, separates in _steps(node):
            if strings is not None and len(run) * len(strings) <= _MOST_STRINGS:
                run = frozenset(start + end for start in run for end in strings)
                continue
            mark = BOUNDARY * separates
            needs += [_any_of(frozenset(start + mark for start in run)), need]
            run = frozenset([mark]) if strings is None else strings
    return (None, AllOf((*needs, _any_of(run)))) if needs else (run, _ANYTHING)


def _steps(node: Node) -> list[tuple[_Strings | None, Need, bool]]:
    """A repeat is its first copies, a gap, and its last copy."""
    if not isinstance(node, Repeat) or (node.least, node.most) == (0, 1):
        return [(*_analyse(node), isinstance(node, Chars) and node.separator)]
    if not node.least:
        return [(None, _ANYTHING, False)]
    once = _steps(node.node)
    if node.least == node.most and node.least <= _MOST_COPIES and len(once) == 1 and once[0][0] is not None:
        return once * node.least
    return (
        once
        if once[0][0] is None and len(once) == 1
        else [*once * min(node.least, _MOST_COPIES), (None, _ANYTHING, False), *once]
    )


def _any_of(strings: _Strings) -> Need:
    return next(iter(strings)) if len(strings) == 1 else AnyOf(tuple(sorted(strings)))


def _is_plain(node: Node, folds: bool) -> bool:
    match node:
        case Text():
            return node.folded == folds
        case Chars():
            return node.folded == folds and node.members.isdisjoint("\r\n")
        case Edge():
            return False
        case Repeat():
            return _is_plain(node.node, folds)
    return all(_is_plain(part, folds) for part in node.nodes)


def _size(node: Node) -> int:
    """ripgrep refuses a pattern that compiles to too much."""
    match node:
        case Text():
            return len(node.text) // 10 + 1
        case Chars() | Edge():
            return 1
        case Repeat():
            return max(node.least, node.most or 1) * _size(node.node)
    return 1 + sum(map(_size, node.nodes))
