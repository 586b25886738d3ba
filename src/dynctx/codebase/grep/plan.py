"""Working out, from a pattern, the strings that a matching line must hold."""

from dataclasses import dataclass
from functools import lru_cache

from dynctx.codebase.grep.syntax import Chars, Choice, Edge, Node, NotUnderstood, Parser, Repeat, Series, Text

BOUNDARY = "\0"
"""Marks a word boundary in a needed string: a word character next to it is the first or last of its word."""

_MOST_STRINGS = 32
_WIDEST_CLASS = 10
_MOST_COPIES = 8
_LARGEST_CERTAIN = 600


@dataclass(frozen=True, slots=True)
class AllOf:
    """A line must meet every one of the parts. With no parts, any line does."""

    parts: tuple["Need", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    """A line must meet at least one of the parts."""

    parts: tuple["Need", ...]


Need = str | AllOf | AnyOf
"""What a matching line must hold: a string, or a combination of needs."""


@dataclass(frozen=True)
class Pattern:
    """A search for any of `texts`. The options mean what ripgrep's flags of the same names do."""

    texts: tuple[str, ...]
    ignore_case: bool = False
    fixed: bool = False
    word: bool = False
    crlf: bool = False

    def flags(self) -> list[str]:
        """Return the pattern as arguments for ripgrep."""
        options = {
            "--ignore-case": self.ignore_case,
            "--fixed-strings": self.fixed,
            "--word-regexp": self.word,
            "--crlf": self.crlf,
        }
        flags = [flag for flag, is_on in options.items() if is_on]
        for text in self.texts:
            flags += ["--regexp", text]
        return flags


@dataclass(frozen=True)
class Plan:
    """What is known about the lines that a pattern matches."""

    need: Need
    folds: bool
    """Whether some part ignores case. That part's letters are given in lower case."""
    tree: Node | None
    """The syntax tree, if the pattern is surely valid and the tree is its whole meaning on ASCII text."""
    sufficient: bool
    """Whether any line that has one of the strings matches, so that no regex need be run."""


@lru_cache(256)
def plan(pattern: Pattern) -> Plan | None:
    """Return the plan for a pattern, or None if it is not understood and so any file may match."""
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
    if strings is not None:
        need = _any_of(strings)
    return Plan(need, folds, tree if certain else None, sufficient)


_ANYTHING = AllOf(())
_Strings = frozenset[str]
_EMPTY: _Strings = frozenset([""])
_Step = tuple[_Strings | None, Need, bool]
"""A part of a series: the two results of `_analyse`, and whether the part is never a word character."""
_GAP: _Step = (None, _ANYTHING, False)


def _analyse(node: Node) -> tuple[_Strings | None, Need]:
    """Return every string that the node matches, if they are few. Otherwise return None and what a match must hold."""
    match node:
        case Text():
            return frozenset([node.text]), _ANYTHING
        case Chars():
            members = node.members
            if node.folded:
                members = frozenset(char.lower() if char.isascii() else char for char in members)
            if node.wide or len(members) > _WIDEST_CLASS or BOUNDARY in members:
                return None, _ANYTHING
            return members, _ANYTHING
        case Edge():
            return (_EMPTY if node.source == r"\B" else frozenset(BOUNDARY)), _ANYTHING
        case Choice():
            branches = [_analyse(branch) for branch in node.nodes]
            strings = frozenset().union(*(exact or () for exact, _ in branches))
            if len(strings) <= _MOST_STRINGS and all(exact is not None for exact, _ in branches):
                return strings, _ANYTHING
            return None, AnyOf(tuple(need if exact is None else _any_of(exact) for exact, need in branches))
        case Repeat(least=0, most=1):
            exact, _ = _analyse(node.node)
            return (None if exact is None else exact | _EMPTY), _ANYTHING
        case Repeat():
            return _series((node,))
        case Series():
            return _series(node.nodes)


def _series(nodes: tuple[Node, ...]) -> tuple[_Strings | None, Need]:
    """Analyse nodes that follow one another, joining their strings for as long as the combinations stay few."""
    needs: list[Need] = []
    run = _EMPTY
    for node in nodes:
        for strings, need, separates in _steps(node):
            if strings is not None and len(run) * len(strings) <= _MOST_STRINGS:
                run = frozenset(start + end for start in run for end in strings)
                continue
            mark = BOUNDARY if separates else ""
            needs += [_any_of(frozenset(start + mark for start in run)), need]
            run = frozenset([mark]) if strings is None else strings
    if not needs:
        return run, _ANYTHING
    return None, AllOf((*needs, _any_of(run)))


def _steps(node: Node) -> list[_Step]:
    """Expand a node into steps. A repeat becomes its first copies, a gap, and its last copy."""
    if not isinstance(node, Repeat) or (node.least, node.most) == (0, 1):
        strings, need = _analyse(node)
        return [(strings, need, isinstance(node, Chars) and node.separator)]
    if not node.least:
        return [_GAP]
    once = _steps(node.node)
    if len(once) == 1:
        strings = once[0][0]
        if strings is None:
            return once
        if node.least == node.most and node.least <= _MOST_COPIES:
            return once * node.least
    first_copies = once * min(node.least, _MOST_COPIES)
    return [*first_copies, _GAP, *once]


def _any_of(strings: _Strings) -> Need:
    return next(iter(strings)) if len(strings) == 1 else AnyOf(tuple(sorted(strings)))


def _is_plain(node: Node, folds: bool) -> bool:
    """Return whether a substring search can stand in for the node: it has no anchor, line end or mixed case rule."""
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
    """Estimate the node's compiled size. ripgrep refuses a pattern that compiles to too much."""
    match node:
        case Text():
            return len(node.text) // 10 + 1
        case Chars() | Edge():
            return 1
        case Repeat():
            return max(node.least, node.most or 1) * _size(node.node)
    return 1 + sum(map(_size, node.nodes))
