"""A file, read and analysed for the index."""

import os
import re
from typing import NamedTuple

from dynctx.codebase.search.chunks import Chunk, chunks, headings
from dynctx.codebase.search.tokenize import terms
from dynctx.codebase.symbols.languages import language_of, suffix_of
from dynctx.codebase.symbols.outline import Outline, outline_of, parse
from dynctx.workspace.merkle import digest
from dynctx.workspace.text import SAFELY, is_utf16

_LONGEST_USUAL_LINE = 500
_LARGEST_NEVER_MINIFIED = 10 * _LONGEST_USUAL_LINE
_LONGEST_EMBEDDED_TEXT = 4000
_DATA = frozenset(
    "po pot mo lock svg map snap png jpg jpeg gif ico webp pdf zip gz xz woff woff2 ttf so o a pyc class jar".split()
)
_LOCKS = re.compile(r"(?:^|/)(?:[\w-]+-lock\.(?:json|yaml)|go\.sum)$|\.min\.\w+$")


class Content(NamedTuple):
    """A file's digest and its decoded text."""

    digest: bytes
    text: str
    problem: str = ""
    """Why it has no text."""


class Document(NamedTuple):
    """Everything that the index stores about one file. Terms are separated by spaces."""

    path: str
    digest: bytes
    outline: Outline
    chunks: list[Chunk]
    terms: list[str]
    """The terms of each chunk's text."""
    symbols: list[str]
    """The terms of each chunk's symbol."""


def is_indexed(path: str) -> bool:
    """Return whether a file of this name belongs in the index. Assets, lock files and minified files don't."""
    return suffix_of(path) not in _DATA and not _LOCKS.search(path)


def raw(file: str, largest: int) -> tuple[bytes, bytes, str]:
    """Return a file's digest, its bytes, and the reason if they were not read."""
    try:
        with os.fdopen(os.open(file, SAFELY), "rb") as stream:
            if os.fstat(stream.fileno()).st_size <= largest:
                data = stream.read() or b""
                return digest(data), data, ""
        problem = f"is over {largest:,} bytes"
    except OSError:
        problem = "can't be read"
    return digest(problem.encode()), b"", problem


def content(file: str, largest: int) -> Content:
    """Read and decode a file, so that its lines are numbered as ripgrep numbers them."""
    file_digest, data, problem = raw(file, largest)
    text = data.decode("utf-16" if is_utf16(data) else "utf-8-sig", errors="replace").replace("\r\n", "\n")
    if "\0" in text:
        problem = "is binary"
    elif language_of(file) and _is_minified(text):
        problem = "is minified"
    return Content(file_digest, "" if problem else text, problem)


def _is_minified(text: str) -> bool:
    return len(text) > _LARGEST_NEVER_MINIFIED and len(text) > _LONGEST_USUAL_LINE * text.count("\n")


def outlined(path: str, text: str) -> Outline:
    """Return the outline of code or Markdown. Any other text has an empty one."""
    if language := language_of(path):
        source = text.encode()
        return outline_of(language, source, *parse(language, source))
    return headings(text.split("\n")) if suffix_of(path) in ("md", "markdown", "mdx") else Outline([], [])


def analysed(root: str, largest: int, path: str) -> Document:
    """Read, parse and chunk a file, and extract its terms."""
    file_digest, text, problem = content(f"{root}/{path}", largest)
    outline = outlined(path, text) if text else Outline([], [], problem)
    lines = text.split("\n")
    pieces = chunks(lines, outline)
    bodies = [terms("\n".join(lines[start - 1 : end])) for start, end, _ in pieces]
    return Document(path, file_digest, outline, pieces, bodies, [terms(each.symbol) for each in pieces])


def embedded_texts(file: str, largest: int, expected: bytes, pieces: list[Chunk]) -> list[str] | None:
    """Return the text to embed for each chunk, or None if the file's digest is no longer `expected`.

    The texts hold no path, so that a cached vector serves the same chunk in any file.
    """
    if (now := content(file, largest)).digest != expected:
        return None
    lines = now.text.split("\n")
    texts = ("\n".join([chunk.symbol, *lines[chunk.start - 1 : chunk.end]]) for chunk in pieces)
    return [text[:_LONGEST_EMBEDDED_TEXT] for text in texts]
