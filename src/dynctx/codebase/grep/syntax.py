"""A parser for the common part of ripgrep's regular expressions.

It may refuse a pattern that ripgrep accepts. It must never read a pattern differently from ripgrep.
"""

import re
import string
import unicodedata
from dataclasses import dataclass

_ASCII = frozenset(map(chr, range(128)))
_WORD = frozenset(string.ascii_letters + string.digits + "_")
_PERL_CLASSES = {"d": frozenset(string.digits), "w": _WORD, "s": frozenset(string.whitespace)}
_CONTROLS = {"t": "\t", "f": "\f", "v": "\v", "a": "\a", "n": "\n", "r": "\r"}
_UNMATCHABLE = frozenset("\n\r\0")

_HEX = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|[xu]\{([0-9a-fA-F]{1,5})\}")
_PROPERTY = re.compile(r"[pP](?:[A-Z]|\{[\w=]+\})")
_POSIX = re.compile(r"\[:\^?[a-z]+:\]")
_REPEAT = re.compile(r"(?:([*+?])|\{([0-9]{1,4})(,?)([0-9]{0,4})\})\??")
_GROUP = re.compile(r"\?(?:(i|-i|):|(i|-i)\)|(P?<\w+>))")
_TEXT = re.compile(r"""[\w !"#%&',/:;<=>@`~-]+(?![*+?{])""", re.ASCII)
_MAX_GROUP_DEPTH = 40
_LONGEST_PATTERN = 20_000


class NotUnderstood(Exception):
    """The pattern is invalid, or uses syntax that this parser lacks."""


@dataclass(frozen=True, slots=True)
class Chars:
    """One character out of a set. `wide` says that others, beyond ASCII, may match too."""

    members: frozenset[str]
    wide: bool = False
    folded: bool = False
    """Whether letters match in either case."""
    separator: bool = False
    """Whether it is never a word character."""


@dataclass(frozen=True, slots=True)
class Text:
    """A literal run of printable ASCII. If `folded`, it is given in lower case and matches either case."""

    text: str
    folded: bool


@dataclass(frozen=True, slots=True)
class Edge:
    """A zero-width assertion, such as `^` or a word boundary, as RE2 writes it."""

    source: str


@dataclass(frozen=True, slots=True)
class Repeat:
    """A node repeated from `least` to `most` times. `most` is None for no limit."""

    node: "Node"
    least: int
    most: int | None


@dataclass(frozen=True, slots=True)
class Series:
    """Nodes that match one after another."""

    nodes: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Choice:
    """Alternatives, of which any one may match."""

    nodes: tuple["Node", ...]


Node = Text | Chars | Edge | Repeat | Series | Choice

_ANY = Chars(_ASCII, wide=True)


class Parser:
    """Parses a pattern into `tree` when it is constructed, or raises `NotUnderstood`."""

    def __init__(self, pattern: str, *, ignore_case: bool, fixed: bool) -> None:
        self.certain = True
        """Whether the pattern is valid and the tree is its whole meaning on ASCII text. If not, the tree matches more.
        """
        self.folds = False
        """Whether any part ignores case."""
        self._text = pattern
        self._at = 0
        self._folded = ignore_case
        if len(pattern) > _LONGEST_PATTERN:
            raise NotUnderstood
        self.tree: Node = self._fixed(pattern) if fixed else self._choice(0)
        if not fixed and self._at < len(pattern):
            raise NotUnderstood

    def _fixed(self, text: str) -> Node:
        if text.isascii() and text.isprintable():
            return self._text_node(text)
        return Series(tuple(map(self._literal, text)))

    def _text_node(self, text: str) -> Text:
        self.folds |= self._folded
        return Text(text.lower() if self._folded else text, self._folded)

    def _choice(self, depth: int) -> Node:
        if depth > _MAX_GROUP_DEPTH:
            raise NotUnderstood
        branches = [self._series(depth)]
        while self._take("|"):
            branches.append(self._series(depth))
        return Choice(tuple(branches)) if len(branches) > 1 else branches[0]

    def _series(self, depth: int) -> Node:
        nodes: list[Node] = []
        while self._peek() not in ("", "|", ")"):
            if text := self._match(_TEXT):
                nodes.append(self._text_node(text[0]))
            elif (node := self._atom(depth)) is not None:
                repeat = None if isinstance(node, Edge) else self._match(_REPEAT)
                nodes.append(Repeat(node, *_bounds(repeat)) if repeat else node)
        return nodes[0] if len(nodes) == 1 else Series(tuple(nodes))

    def _atom(self, depth: int) -> Node | None:
        """Parse one character, class, group or assertion. Return None for a group that only sets a flag."""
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
        """Parse a group after its `(`. Return None for `(?i)` or `(?-i)`, which apply to what follows them."""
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
        """Parse a character class after its `[`."""
        negated = self._take("^")
        members: set[str] = set()
        wide = False
        first = self._at
        while not (self._at > first and self._take("]")):
            if self._text.startswith(("&&", "--", "~~"), self._at):
                raise NotUnderstood
            item = self._unknown() if self._match(_POSIX) else self._member()
            if self._peek() == "-" and not self._text.startswith("-]", self._at):
                if not isinstance(item, str):
                    raise NotUnderstood
                item = self._range(item)
            if isinstance(item, str):
                item = Chars(frozenset(item))
            members |= item.members
            wide |= item.wide
        if self._folded:
            if not members <= _ASCII:
                return self._unknown()
            self.folds = True
            members |= {member.swapcase() for member in members}
        if negated:
            members = set(_ASCII - members)
            wide = True
            if not self.certain:  # The members may be too many, and then their complement would be too few.
                return _ANY
        self.certain &= bool(members & _ASCII - _UNMATCHABLE)
        return Chars(frozenset(members), wide, self._folded)

    def _member(self) -> str | Chars:
        char = self._next()
        if char in "[]":
            raise NotUnderstood
        return self._escape() if char == "\\" else char

    def _range(self, low: str) -> Chars:
        """Parse the `-` and the upper end of a range that starts at `low`."""
        self._at += 1
        high = self._member()
        if not isinstance(high, str) or high < low or "-" in (low, high):
            raise NotUnderstood
        if not high.isascii():
            return self._unknown()
        return Chars(frozenset(map(chr, range(ord(low), ord(high) + 1))))

    def _escape(self) -> str | Chars:
        """Parse what follows a backslash, as one character or a class."""
        if number := self._match(_HEX):
            return _valid(chr(int(number[number.lastindex or 0], 16)))
        if self._match(_PROPERTY):
            return self._unknown()
        char = self._next()
        if char in "dws":
            return Chars(_PERL_CLASSES[char], wide=True, separator=char == "s")
        if char in "DWS":
            return Chars(_ASCII - _PERL_CLASSES[char.lower()], wide=True, separator=char == "W")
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
        """Return a node that matches any character, in place of a class whose members we don't know."""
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
        """Consume `char` if it comes next, and return whether it did."""
        if self._peek() != char:
            return False
        self._at += 1
        return True

    def _match(self, form: re.Pattern[str]) -> re.Match[str] | None:
        """Consume a match of `form` if one comes next, and return it."""
        if found := form.match(self._text, self._at):
            self._at = found.end()
        return found


def _valid(char: str) -> str:
    """Return `char`, or raise `NotUnderstood` if it is a surrogate."""
    if "\ud800" <= char <= "\udfff":
        raise NotUnderstood
    return char


def _bounds(repeat: re.Match[str]) -> tuple[int, int | None]:
    """Return the least and most copies that a repeat operator allows. None means no limit."""
    sign, least, comma, most = repeat.groups()
    if sign:
        return {"*": (0, None), "+": (1, None), "?": (0, 1)}[sign]
    if most:
        if not comma or int(most) < int(least):
            raise NotUnderstood
        return int(least), int(most)
    if comma:
        return int(least), None
    return int(least), int(least)
