"""A parser for the common part of ripgrep's regular expressions.

It may refuse what ripgrep takes. It must never read a pattern otherwise than ripgrep does.
"""

import re
import string
import unicodedata
from dataclasses import dataclass

_ASCII = frozenset(map(chr, range(128)))
_WORD = frozenset(string.ascii_letters + string.digits + "_")
_PERL = {"d": frozenset(string.digits), "w": _WORD, "s": frozenset(string.whitespace)}
_CONTROLS = {"t": "\t", "f": "\f", "v": "\v", "a": "\a", "n": "\n", "r": "\r"}
_UNMATCHABLE = frozenset("\n\r\0")

_HEX = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|[xu]\{([0-9a-fA-F]{1,5})\}")
_PROPERTY = re.compile(r"[pP](?:[A-Z]|\{[\w=]+\})")
_POSIX = re.compile(r"\[:\^?[a-z]+:\]")
_REPEAT = re.compile(r"(?:([*+?])|\{([0-9]{1,4})(,?)([0-9]{0,4})\})\??")
_GROUP = re.compile(r"\?(?:(i|-i|):|(i|-i)\)|(P?<\w+>))")
_TEXT = re.compile(r"""[\w !"#%&',/:;<=>@`~-]+(?![*+?{])""", re.ASCII)
_DEEPEST = 40
_LONGEST = 20_000


class NotUnderstood(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Chars:
    """One character out of a set. `wide` says that others, beyond ASCII, may match too."""

    members: frozenset[str]
    wide: bool = False
    folded: bool = False
    """Letters match in either case."""
    separator: bool = False
    """It is never a word character."""


@dataclass(frozen=True, slots=True)
class Text:
    """Printable ASCII, as it stands. If `folded`, in lower case and matching either."""

    text: str
    folded: bool


@dataclass(frozen=True, slots=True)
class Edge:
    """`^`, `$`, `\\b` and the like, as RE2 writes it."""

    source: str


@dataclass(frozen=True, slots=True)
class Repeat:
    node: "Node"
    least: int
    most: int | None


@dataclass(frozen=True, slots=True)
class Series:
    nodes: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Choice:
    nodes: tuple["Node", ...]


Node = Text | Chars | Edge | Repeat | Series | Choice

_ANY = Chars(_ASCII, wide=True)


class Parser:
    def __init__(self, pattern: str, *, ignore_case: bool, fixed: bool) -> None:
        self.certain = True
        """The tree is the whole meaning on ASCII text, and the pattern is valid. Otherwise it matches more."""
        self.folds = False
        self._text = pattern
        self._at = 0
        self._folded = ignore_case
        if len(pattern) > _LONGEST:
            raise NotUnderstood
        self.tree: Node = self._fixed(pattern) if fixed else self._choice(0)
        if not fixed and self._at < len(pattern):
            raise NotUnderstood

    def _fixed(self, text: str) -> Node:
        return self._run(text) if text.isascii() and text.isprintable() else Series(tuple(map(self._literal, text)))

    def _run(self, text: str) -> Text:
        self.folds |= self._folded
        return Text(text.lower() if self._folded else text, self._folded)

    def _choice(self, depth: int) -> Node:
        if depth > _DEEPEST:
            raise NotUnderstood
        branches = [self._series(depth)]
        while self._take("|"):
            branches.append(self._series(depth))
        return Choice(tuple(branches)) if len(branches) > 1 else branches[0]

    def _series(self, depth: int) -> Node:
        nodes: list[Node] = []
        while self._peek() not in ("", "|", ")"):
            if text := self._match(_TEXT):
                nodes.append(self._run(text[0]))
            elif (node := self._atom(depth)) is not None:
                repeat = None if isinstance(node, Edge) else self._match(_REPEAT)
                nodes.append(Repeat(node, *_bounds(repeat)) if repeat else node)
        return nodes[0] if len(nodes) == 1 else Series(tuple(nodes))

    def _atom(self, depth: int) -> Node | None:
        match char := self._next():
            case "(":
                return self._group(depth)
            case "[":
                return self._class()
            case ".":
                return _ANY
            case "^" | "$":
                return Edge(char)
            case "*" | "+" | "?" | "{":
                raise NotUnderstood
            case "\\" if self._peek() in ("b", "B", "<", ">"):
                self.certain &= self._peek() in "bB"
                return Edge(r"\B" if self._next() == "B" else r"\b")
            case "\\":
                escaped = self._escape()
                return self._literal(escaped) if isinstance(escaped, str) else escaped
        return self._literal(char)

    def _group(self, depth: int) -> Node | None:
        outside = self._folded
        if opening := self._match(_GROUP):
            scoped, from_here, name = opening.groups()
            self.certain &= not name
            if flag := scoped or from_here:
                self._folded = flag == "i"
            if from_here:
                return None
        node = self._choice(depth + 1)
        if not self._take(")"):
            raise NotUnderstood
        self._folded = outside
        return node

    def _class(self) -> Chars:
        negated = self._take("^")
        members: set[str] = set()
        wide, first = False, self._at
        while not (self._at > first and self._take("]")):
            if self._text.startswith(("&&", "--", "~~"), self._at):
                raise NotUnderstood
            item = self._unknown() if self._match(_POSIX) else self._member()
            if isinstance(item, str) and self._peek() == "-" and not self._text.startswith("-]", self._at):
                item = self._range(item)
            elif self._peek() == "-" and not self._text.startswith("-]", self._at):
                raise NotUnderstood
            item = Chars(frozenset(item)) if isinstance(item, str) else item
            members |= item.members
            wide |= item.wide
        if self._folded:
            if not members <= _ASCII:
                return self._unknown()
            self.folds = True
            members |= {member.swapcase() for member in members}
        if negated:
            members, wide = set(_ASCII - members), True
            if not self.certain:  # The complement of too much is too little.
                return _ANY
        self.certain &= bool(members & _ASCII - _UNMATCHABLE)
        return Chars(frozenset(members), wide, self._folded)

    def _member(self) -> str | Chars:
        char = self._next()
        if char in "[]":
            raise NotUnderstood
        return self._escape() if char == "\\" else char

    def _range(self, low: str) -> Chars:
        self._at += 1
        high = self._member()
        if not isinstance(high, str) or high < low or "-" in (low, high):
            raise NotUnderstood
        return Chars(frozenset(map(chr, range(ord(low), ord(high) + 1)))) if high.isascii() else self._unknown()

    def _escape(self) -> str | Chars:
        if number := self._match(_HEX):
            return _valid(chr(int(number[number.lastindex or 0], 16)))
        if self._match(_PROPERTY):
            return self._unknown()
        char = self._next()
        if char in "dws":
            return Chars(_PERL[char], wide=True, separator=char == "s")
        if char in "DWS":
            return Chars(_ASCII - _PERL[char.lower()], wide=True, separator=char == "W")
        if char in _CONTROLS:
            return _CONTROLS[char]
        if char in string.punctuation + " " and char not in "<>":
            return char
        raise NotUnderstood

    def _literal(self, char: str) -> Chars:
        if _valid(char) in _UNMATCHABLE:
            raise NotUnderstood
        if not self._folded:
            return Chars(frozenset(char))
        self.folds = True
        if char.isascii() or unicodedata.category(char) == "Lo":
            return Chars(frozenset((char, char.swapcase() if char.isascii() else char)), folded=True)
        return self._unknown()

    def _unknown(self) -> Chars:
        self.certain = False
        return _ANY

    def _peek(self) -> str:
        return self._text[self._at : self._at + 1]

    def _next(self) -> str:
        if not (char := self._peek()):
            raise NotUnderstood
        self._at += 1
        return _valid(char)

    def _take(self, char: str) -> bool:
        taken = self._peek() == char
        self._at += taken
        return taken

    def _match(self, form: re.Pattern[str]) -> re.Match[str] | None:
        if found := form.match(self._text, self._at):
            self._at = found.end()
        return found


def _valid(char: str) -> str:
    if "\ud800" <= char <= "\udfff":
        raise NotUnderstood
    return char


def _bounds(repeat: re.Match[str]) -> tuple[int, int | None]:
    sign, least, comma, most = repeat.groups()
    if sign:
        return int(sign == "+"), 1 if sign == "?" else None
    if (most and not comma) or (most and int(most) < int(least)):
        raise NotUnderstood
    return int(least), int(most) if most else None if comma else int(least)
