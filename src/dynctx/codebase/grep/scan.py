"""Verifying candidates in this process, which saves starting ripgrep and reads only the blocks that may match.

A line is found by a string that it must hold, then tested by RE2. What RE2 might judge otherwise is left to ripgrep.
"""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2
import stringzilla

from dynctx.codebase.grep.grams import lowered
from dynctx.codebase.grep.overlay import Span
from dynctx.codebase.grep.plan import BOUNDARY, AllOf, Need, Pattern, Plan, plan
from dynctx.codebase.grep.syntax import Chars, Edge, Node, Repeat, Series, Text
from dynctx.workspace.text import SAFELY

_find, _rfind, _count = stringzilla.find, stringzilla.rfind, stringzilla.count
_MOST_ANCHORS = 12
_OPTIONS = re2.Options()
_OPTIONS.encoding, _OPTIONS.log_errors = re2.Options.Encoding.LATIN1, False


class _NeedsRipgrep(Exception):
    pass


class Scanner:
    def __init__(self, planned: Plan, anchors: set[str], regex: Any, *, crlf: bool) -> None:
        def encoded(text: str) -> bytes:
            return text.encode().lower() if planned.folds else text.encode()

        first, *others = needles = set(map(encoded, anchors))
        self._anchor = needles if others else first
        self._find: Callable[[bytes, Any, int], int] = _find_any if others else _find
        self._also = set(map(encoded, _always_there(planned.need))) - needles
        self._regex = regex
        self._folds = planned.folds
        self._crlf = crlf

    def scan(self, root: int, path: str, spans: list[Span]) -> tuple[list[int], list[str]] | None:
        """The numbers and texts of the matching lines, or None to leave the file to ripgrep."""
        numbers: list[int] = []
        texts: list[str] = []
        regex, anchor, find = self._regex, self._anchor, self._find
        try:
            descriptor = os.open(path, SAFELY, dir_fd=root)
            try:
                for offset, length, number in spans:
                    data = os.pread(descriptor, length, offset)
                    searched = lowered(data) if self._folds else data
                    counted, at = 0, find(searched, anchor, 0)
                    while at >= 0:
                        start, end = _rfind(data, b"\n", counted, at) + 1 or counted, _find(data, b"\n", at)
                        line = data[start:end] if end >= 0 else data[start:]
                        if regex is None or self._matches(line):
                            number += _count(data, b"\n", counted, start) if start > counted else 0
                            counted = start
                            numbers.append(number)
                            texts.append(line.decode("utf-8", "backslashreplace").removesuffix("\r"))
                        at = find(searched, anchor, end) if end >= 0 else -1
            finally:
                os.close(descriptor)
        except (_NeedsRipgrep, OSError):
            return None
        return numbers, texts

    def _matches(self, line: bytes) -> bool:
        searched = line.lower() if self._folds else line
        for string in self._also:
            if string not in searched:
                return False
        if self._crlf:
            line = line.removesuffix(b"\r")
        if not line.isascii() or (self._crlf and b"\r" in line):
            raise _NeedsRipgrep
        return bool(self._regex.search(line))


@lru_cache(256)
def scanner(pattern: Pattern) -> Scanner | None:
    planned = plan(pattern)
    if not planned or not planned.tree or not (anchors := _anchors(planned.need)):
        return None
    try:
        regex = None if planned.sufficient else re2.compile(_source(planned.tree).encode(), _OPTIONS)
    except re2.error:
        return None
    return Scanner(planned, anchors, regex, crlf=pattern.crlf)


def _find_any(data: bytes, needles: set[bytes], start: int) -> int:
    """Each needle is sought only up to the best place so far."""
    best = -1
    for needle in needles:
        at = _find(data, needle, start) if best < 0 else _find(data, needle, start, best + len(needle))
        best = best if at < 0 else at
    return best


def _always_there(need: Need) -> list[str]:
    if isinstance(need, str):
        return [piece for piece in need.split(BOUNDARY) if piece]
    return [piece for part in need.parts for piece in _always_there(part)] if isinstance(need, AllOf) else []


def _anchors(need: Need) -> set[str] | None:
    """A few strings, as long as may be, of which a matching line holds one."""
    if isinstance(need, str):
        longest = max(need.split(BOUNDARY), key=len)
        return {longest} if longest else None
    parts = [_anchors(part) for part in need.parts]
    known = [part for part in parts if part]
    if isinstance(need, AllOf):
        return max(known, key=lambda part: (min(map(len, part)), -len(part)), default=None)
    merged = set().union(*known)
    return merged if len(known) == len(parts) and len(merged) <= _MOST_ANCHORS else None


def _source(node: Node) -> str:
    """For ASCII lines."""
    match node:
        case Text():
            return f"(?{'i' * node.folded}:{re2.escape(node.text)})"
        case Chars():
            members = "".join(f"\\x{ord(char):02x}" for char in node.members if char.isascii())
            return f"[{members}]" if members else r"\xff"
        case Edge():
            return node.source
        case Repeat():
            return f"(?:{_source(node.node)}){{{node.least},{'' if node.most is None else node.most}}}"
        case Series():
            return "".join(map(_source, node.nodes))
    return f"(?:{'|'.join(map(_source, node.nodes))})"
