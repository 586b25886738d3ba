"""The names in a text: identifiers and files, which a later step may need and could not guess."""

import re
from collections import Counter
from collections.abc import Container

_WORD = re.compile(
    r"(?<!\w)[A-Za-z_]\w{3,59}(?:\.(?:py|[jt]sx?|go|rs|rb|java|php|cs|[ch]|cpp|md|rst|json|ya?ml|toml)\b)?"
)
_NOT_PROSE = re.compile(r"[A-Za-z\d]_+[A-Za-z\d]|^_+[A-Za-z]|[a-z][A-Z]|[A-Za-z]\d|\.")
_ID = re.compile(r"(?i)^[\da-f]+$|(?:\d+[a-z]+){2}|[a-z]\d{4}")
"""A hash, a random id or a piece of one, which tells nothing of what a text is about."""
_DEFINED = re.compile(r"\b(?:def|class|fn|func|function|struct|interface|type|enum|const)\s+(\w+)")
_PATH = re.compile(r"[\w./-]*\w\.[A-Za-z]\w{0,4}\b")


def names_in(text: str) -> list[str]:
    """Return the words that look like code or like a file's name, rather than like prose."""
    return [word for word in _WORD.findall(text) if _NOT_PROSE.search(word)]


def distinctive_identifiers(text: str, known: Container[str], most: int) -> list[str]:
    """Return the names that are not `known` from elsewhere: what the text defines first, then what it mentions most."""
    counts = Counter(names_in(text))
    defined = set(_DEFINED.findall(text))
    unknown = (name for name in counts if name not in known and not _ID.search(name))
    return sorted(unknown, key=lambda name: -counts[name] - (2 if name in defined else 0))[:most]


def paths_in(text: str) -> set[str]:
    """Return the paths near the start of a text."""
    return {path.removeprefix("./") for path in _PATH.findall(text[:2000])}
