"""Widening a query: each of its words may be matched by one of the project's words that means nearly the same."""

import math

from dynctx.codebase.embedders.base import Embedder
from dynctx.codebase.embedders.static import Static
from dynctx.codebase.search.lexical import Table
from dynctx.codebase.search.tokenize import FILLERS, parts, terms, words

Alternatives = dict[str, float]
"""The terms that may stand for one word, each with how closely it does, from 0 to 1."""

_MOST_WORDS = 48
_MOST_ALTERNATIVES = 8
_NEIGHBOURS_TRIED = 40
_UNRELATED = 0.25
"""Two words are this similar, or less, by chance."""
_RARITY_OF_AN_ABSENT_WORD = 0.7
"""How rare a word that the project lacks is taken to be, as a share of the rarest."""


def widened(text: str, embedder: Embedder | None, table: Table) -> dict[str, Alternatives]:
    """Return the alternatives for the term of each word in `text`. Only a static embedder knows any but the word."""
    asked = [part for word in words(text) for part in parts(word) if part not in FILLERS and part.isalpha()]
    asked = list(dict.fromkeys(asked))[:_MOST_WORDS]
    near = embedder.neighbours(asked, _NEIGHBOURS_TRIED) if asked and isinstance(embedder, Static) else {}
    found = {}
    for word in asked:
        own = terms(word)
        alternatives = {own: 1.0}
        for other, similarity in near.get(word, ()):
            term = terms(other)
            if similarity <= _UNRELATED or len(alternatives) == _MOST_ALTERNATIVES:
                break
            if term not in alternatives and other not in FILLERS and table.frequency("body", term):
                alternatives[term] = (similarity - _UNRELATED) / (1 - _UNRELATED)
        found[own] = alternatives
    return found


def boosts(query: dict[str, Alternatives], table: Table) -> list[dict[str, float]]:
    """Return a weight for each alternative in a BM25 search, so that none counts as rarer than the word itself."""

    def rarity(count: int) -> float:
        return math.log(1 + (max(0, table.size - count) + 0.5) / (count + 0.5))

    groups = []
    for own, alternatives in query.items():
        counts = {term: table.frequency("body", term) for term in alternatives}
        most = rarity(counts[own]) if counts[own] else _RARITY_OF_AN_ABSENT_WORD * rarity(1)
        groups.append(
            {term: alternatives[term] * min(1, most / rarity(counts[term])) for term in counts if counts[term]}
        )
    return [group for group in groups if group]
