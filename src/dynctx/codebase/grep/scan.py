"""Verifying candidates in this process, which saves starting ripgrep and reads only the blocks that may match.

A line is found by an *anchor*, a string that it must hold, and then tested by RE2. Any file that RE2 might judge
differently from ripgrep is left to ripgrep.
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import re2
import stringzilla

from dynctx.codebase.grep.grams import lowered
from dynctx.codebase.grep.overlay import SPAN
from dynctx.codebase.grep.plan import BOUNDARY, AllOf, Need, Pattern, Plan, plan
from dynctx.codebase.grep.syntax import Chars, Edge, Node, Repeat, Series, Text
from dynctx.workspace.text import SAFELY
from dynctx.workspace.workers import cores

_find = stringzilla.find
_rfind = stringzilla.rfind
_count = stringzilla.count
_MOST_ANCHORS = 12
_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.log_errors = False

# What ripgrep takes, in seconds. It spreads files over its threads.
_RIPGREP_THREADS = min(cores(), 6)
_SECONDS_TO_START = 5e-3
_SECONDS_PER_MATCH = 2e-6
_SECONDS_PER_FILE = 60e-6 / _RIPGREP_THREADS
_SECONDS_PER_BYTE = 0.8e-9 / _RIPGREP_THREADS

Candidate = tuple[str, int, bytes]
"""A file's path and size, and the spans of its blocks that may match."""
Scanned = tuple[str, tuple[list[int], list[str]] | None]
"""A file's path, with the numbers and texts of its matching lines, or with None if it is left to ripgrep."""


class _NeedsRipgrep(Exception):
    """RE2 and ripgrep might disagree about a line."""


class Scanner:
    """Finds the lines of a file that match one pattern. `regex` is None if any line with an anchor matches."""

    def __init__(self, planned: Plan, anchors: set[str], regex: Any, *, crlf: bool) -> None:
        def encoded(text: str) -> bytes:
            return text.encode().lower() if planned.folds else text.encode()

        needles = set(map(encoded, anchors))
        first, *others = needles
        self._anchor = needles if others else first
        self._find: Callable[[bytes, Any, int], int] = _find_any if others else _find
        self._required = set(map(encoded, _required_strings(planned.need))) - needles
        self._regex = regex
        self._folds = planned.folds
        self._crlf = crlf

    def scan(self, root: int, path: str, spans: bytes) -> tuple[list[int], list[str]] | None:
        """Return the numbers and texts of the matching lines, or None to leave the file to ripgrep.

        `root` is a descriptor of the folder that `path` is relative to.
        """
        numbers: list[int] = []
        texts: list[str] = []
        regex = self._regex
        anchor = self._anchor
        find = self._find
        try:
            descriptor = os.open(path, SAFELY, dir_fd=root)
            try:
                for offset, length, number in SPAN.iter_unpack(spans):
                    data = os.pread(descriptor, length, offset)
                    searched = lowered(data) if self._folds else data
                    counted = 0  # `number` is the number of the line that starts at this offset.
                    at = find(searched, anchor, 0)
                    while at >= 0:
                        start = _rfind(data, b"\n", counted, at) + 1 or counted
                        end = _find(data, b"\n", at)
                        line = data[start:end] if end >= 0 else data[start:]
                        if regex is None or self._matches(line):
                            if start > counted:
                                number += _count(data, b"\n", counted, start)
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
        """Test a line that holds an anchor. Raise `_NeedsRipgrep` if RE2 can't be trusted with it."""
        searched = line.lower() if self._folds else line
        for string in self._required:
            if string not in searched:
                return False
        if self._crlf:
            line = line.removesuffix(b"\r")
        if not line.isascii() or (self._crlf and b"\r" in line):
            raise _NeedsRipgrep
        return bool(self._regex.search(line))


def scan_files(root: str, pattern: Pattern, files: list[Candidate]) -> Iterator[Scanned]:
    """Yield the files that match, until this proves slower than ripgrep would be. The rest are left to ripgrep."""
    waiting = iter(files)
    if files and (line_scanner := scanner(pattern)):
        clock = time.perf_counter
        folder = os.open(root, os.O_RDONLY)
        deadline = clock() + 2 * _SECONDS_TO_START
        try:
            for path, size, spans in waiting:
                lines = line_scanner.scan(folder, path, spans)
                now = clock()
                deadline += _SECONDS_PER_FILE + _SECONDS_PER_BYTE * size
                is_late = now > deadline + (_SECONDS_PER_MATCH * len(lines[0]) if lines else 0)
                if lines is None:
                    yield path, None
                elif lines[0]:
                    yield path, lines
                    deadline += clock() - now + _SECONDS_PER_MATCH * len(lines[0])
                if is_late:
                    break
        finally:
            os.close(folder)
    yield from ((path, None) for path, _, _ in waiting)


@lru_cache(256)
def scanner(pattern: Pattern) -> Scanner | None:
    """Return a scanner for the pattern, or None if only ripgrep can search for it."""
    planned = plan(pattern)
    if not planned or not planned.tree or not (anchors := _anchors(planned.need)):
        return None
    try:
        regex = None if planned.sufficient else re2.compile(_re2_source(planned.tree).encode(), _OPTIONS)
    except re2.error:
        return None
    return Scanner(planned, anchors, regex, crlf=pattern.crlf)


def _find_any(data: bytes, needles: set[bytes], start: int) -> int:
    """Return the offset of the first needle from `start`, or -1. Each is sought only up to the best offset so far."""
    best = -1
    for needle in needles:
        at = _find(data, needle, start) if best < 0 else _find(data, needle, start, best + len(needle))
        if at >= 0:
            best = at
    return best


def _required_strings(need: Need) -> list[str]:
    """Return the strings that every matching line holds."""
    if isinstance(need, str):
        return [piece for piece in need.split(BOUNDARY) if piece]
    if isinstance(need, AllOf):
        return [piece for part in need.parts for piece in _required_strings(part)]
    return []


def _anchors(need: Need) -> set[str] | None:
    """Return a few strings, as long as possible, of which every matching line holds one. Return None if none do."""
    if isinstance(need, str):
        longest = max(need.split(BOUNDARY), key=len)
        return {longest} if longest else None
    parts = [_anchors(part) for part in need.parts]
    known = [part for part in parts if part]
    if isinstance(need, AllOf):
        return max(known, key=lambda part: (min(map(len, part)), -len(part)), default=None)
    merged = set().union(*known)
    return merged if len(known) == len(parts) and len(merged) <= _MOST_ANCHORS else None


def _re2_source(node: Node) -> str:
    """Return the node as an RE2 pattern, which is right for ASCII lines only."""
    match node:
        case Text():
            flag = "i" if node.folded else ""
            return f"(?{flag}:{re2.escape(node.text)})"
        case Chars():
            members = "".join(f"\\x{ord(char):02x}" for char in node.members if char.isascii())
            return f"[{members}]" if members else r"\xff"
        case Edge():
            return node.source
        case Repeat():
            most = "" if node.most is None else node.most
            return f"(?:{_re2_source(node.node)}){{{node.least},{most}}}"
        case Series():
            return "".join(map(_re2_source, node.nodes))
    return f"(?:{'|'.join(map(_re2_source, node.nodes))})"
