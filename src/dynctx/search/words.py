"""Code and questions as the same terms: a name whole, and the stem of each of its parts."""

import re

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d\u3040-\u30ff\u3400-\u9fff][^\W\u3040-\u30ff\u3400-\u9fff]{0,63}|\b\d{3}\b"
)
"""Chinese and Japanese have no spaces, so each character is a word."""
_ASCII_WORD = re.compile(r"[A-Za-z_]\w{0,63}|\b\d{3}\b", re.ASCII)
_PART = re.compile(r"[A-Z]+s?(?![a-z])\d*|[A-Z]?[a-z]+\d*|[^\W_]+")
_STEMMER = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()
_MOST_REMEMBERED = 500_000

FILLERS = frozenset(
    "a an and are as at be been but by can could do does for from has have how i if in into is it its me my not of "
    "on or our should so that the their then there these they this to was we what when where which while who why "
    "will with would you".split()
)


def words(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else WORD).findall(text)


def parts(word: str) -> list[str]:
    return [part.lower() for part in (_PART.findall(word) if word.isascii() else word.split("_")) if part]


class _Terms(dict[str, str]):
    def __missing__(self, word: str) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        own = parts(word)
        whole = ["".join(own)] if len(own) > 1 else []
        self[word] = found = " ".join(_STEMMER.analyze(" ".join(whole + own)))
        return found


_TERMS = _Terms()


def terms(text: str) -> str:
    """With spaces between them. `reset_password` and `ResetPassword` give the same."""
    return " ".join(map(_TERMS.__getitem__, words(text)))
