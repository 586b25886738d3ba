"""Turning code and questions into the same terms: each name as a whole, and the stem of each of its parts."""

import re
import unicodedata

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from dynctx.workspace.text import runs

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # In Chinese and Japanese, each character is a word.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d{_UNSPACED}][^\W{_UNSPACED}]{{0,63}}|\b\d{{3}}\b")
_PART = re.compile(r"[A-Z]+s?(?![a-z])\d*|[A-Z]?[a-z]+\d*|[^\W_]+")
_STEMMER = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()
_MOST_REMEMBERED = 500_000

FILLERS = frozenset(
    "a an and are as at be been but by can could do does for from has have how i if in into is it its me my not of "
    "on or our should so that the their then there these they this to was we what when where which while who why "
    "will with would you".split()
)


def words(text: str) -> list[str]:
    """Return the identifiers, words and three-digit numbers in `text`."""
    return _WORD.findall(unicodedata.normalize("NFC", text))


def parts(word: str) -> list[str]:
    """Split an identifier into its parts, in lower case."""
    return [part.lower() for part in (_PART.findall(word) if word.isascii() else word.split("_")) if part]


class _Terms(dict[bytes, str]):
    """A cache from a run of word characters to its terms. It computes what it lacks."""

    def __missing__(self, run: bytes) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        unstemmed = []
        for word in words(run.decode()):
            word_parts = parts(word)
            if len(word_parts) > 1:
                unstemmed.append("".join(word_parts))
            unstemmed += word_parts
        found = " ".join(_STEMMER.analyze(" ".join(unstemmed)))
        self[run] = found
        return found


_TERMS = _Terms()


def terms(text: str) -> str:
    """Return the terms of `text`, separated by spaces. `reset_password` and `ResetPassword` give the same terms."""
    return " ".join(map(_TERMS.__getitem__, runs(text)))
