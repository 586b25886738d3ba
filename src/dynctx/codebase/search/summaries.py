"""A source file in a few short texts: its path, and each definition's name with its first sentence of documentation.

A transformer reads these in an eighth of the time that the file's chunks would take, and ranks nearly as well by them.
"""

import re

from dynctx.codebase.search.chunks import Chunk

_COMMENT = re.compile(r'"""(.*?)"""|/\*(.*?)\*/|((?:^[ \t]*(?://|# )[^\n]*\n)+)', re.DOTALL | re.MULTILINE)
_COMMENT_MARKS = re.compile(r"^[ \t]*(?:\*+|//+|#)", re.MULTILINE)
_BOILERPLATE = re.compile(r"copyright|license|eslint", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=\.) | @| :param| Args:")
# Sizes are in characters.
_LONGEST_CHUNK = 3000
_LONGEST_SENTENCE = 110
_SUMMARY_SIZE = 300
_MOST_SUMMARIES = 8


def summaries(path: str, lines: list[str], chunks: list[Chunk]) -> list[str]:
    """Return the file's summaries, each of which covers a few definitions."""
    first_chunks: dict[str, Chunk] = {}
    for chunk in chunks:
        first_chunks.setdefault(chunk.symbol, chunk)
    texts = [""]
    for start, end, symbol in first_chunks.values():
        if len(texts[-1]) > _SUMMARY_SIZE:
            texts.append("")
        sentence = _first_sentence("\n".join(lines[start - 1 : end])[:_LONGEST_CHUNK])
        texts[-1] += "\n" + f"{symbol.rpartition('.')[2]}: {sentence}".strip(": ")
    heading = "/".join(path.split("/")[-3:]).encode(errors="replace").decode()
    return [heading + text for text in texts[:_MOST_SUMMARIES]]


def _first_sentence(code: str) -> str:
    for comment in _COMMENT.finditer(code):
        text = " ".join(_COMMENT_MARKS.sub(" ", comment[comment.lastindex or 0]).split())
        if text and not _BOILERPLATE.search(text):
            return _SENTENCE_END.split(text)[0][:_LONGEST_SENTENCE]
    return ""
