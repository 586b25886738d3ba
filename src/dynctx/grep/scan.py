"""Verifying candidates in this process, which saves starting ripgrep and reads only the blocks that may match.

A line is found by a string that it must hold, then tested by RE2. What RE2 might judge otherwise is left to ripgrep.
"""

import os
from functools import lru_cache
from typing import Any

import re2
import stringzilla

from dynctx.grep.blocks import open_regular
from dynctx.grep.grams import lowered
from dynctx.grep.overlay import Span
from dynctx.grep.plan import BOUNDARY, AllOf, Need, Pattern, Plan, plan
from dynctx.grep.syntax import Chars, Edge, Node, Repeat, Series, Text

_MOST_ANCHORS = 12
_OPTIONS = re2.Options()
_OPTIONS.encoding, _OPTIONS.log_errors = re2.Options.Encoding.LATIN1, False


class NeedsRipgrep(Exception):
    pass


class Scanner:
    def __init__(self, planned: Plan, anchors: set[str], regex: Any, *, crlf: bool) -> None:
        def encoded(text: str) -> bytes:
            return text.encode().lower() if planned.folds else text.encode()

        self._anchors = set(map(encoded, anchors))
        self._also = set(map(encoded, _always_there(planned.need))) - self._anchors
        self._regex = regex
        self._folds = planned.folds
        self._crlf = crlf

    def scan(self, file: str, spans: list[Span]) -> tuple[list[int], list[str]]:
        numbers: list[int] = []
        texts: list[str] = []
        count, find, regex = stringzilla.count, stringzilla.find, self._regex
        descriptor = open_regular(file)
        try:
            for offset, length, number in sorted(spans):
                data = os.pread(descriptor, length, offset)
                searched = lowered(data) if self._folds else data
                lines = []
                for anchor in self._anchors:
                    at = find(searched, anchor)
                    while at >= 0:
                        end = find(data, b"\n", at)
                        lines.append((data.rfind(b"\n", 0, at) + 1, length if end < 0 else end))
                        at = -1 if end < 0 else find(searched, anchor, end)
                counted = 0
                for start, end in lines if len(self._anchors) == 1 else sorted(set(lines)):
                    if regex is None or self._matches(searched[start:end], data[start:end]):
                        number += count(data, b"\n", counted, start)
                        counted = start
                        numbers.append(number)
                        texts.append(data[start:end].decode("utf-8", "backslashreplace").removesuffix("\r"))
        finally:
            os.close(descriptor)
        return numbers, texts

    def _matches(self, searched: bytes, line: bytes) -> bool:
        for string in self._also:
            if string not in searched:
                return False
        if self._crlf:
            line = line.removesuffix(b"\r")
        if not line.isascii() or (self._crlf and b"\r" in line):
            raise NeedsRipgrep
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
