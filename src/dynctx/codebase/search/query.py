"""What a query holds besides words: names, paths, the frames of a traceback, and quoted messages."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from dynctx.codebase.search.tokenize import FILLERS, terms, words

KINDS = ("symbol", "sentence", "issue")
LONGEST = 20_000

_ONE_NAME = re.compile(r"[\w$]+(?:(?:\.|::|#|->)[\w$]+)*(?:\(\))?")
_DOTTED = re.compile(r"\b[^\W\d]\w*+(?:(?:\.|::)[^\W\d]\w*+)*+")
_LOOKS_LIKE_CODE = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]|\.|::")
_FRAME = re.compile(r'File "([^"\n]{1,300})", line (\d+)|(?<![\w./\\-])([\w./\\-]{1,300}\.[a-z]{1,4})(?::|\(|#L)(\d+)')
_PATH = re.compile(r"(?<![\w./\\-])[\w./\\-]{1,300}")
_MESSAGE = re.compile(
    r"(?:Error|Exception|Warning|error|panic|\([\w.]+\)):? +(.{8,200})"
    r"|\"([^\"\n]{8,200})\"|“([^”\n]{8,200})”|(?<!\w)'([^'\n]{8,200})'"
)
_MOST_NAMES, _MOST_PHRASES, _PHRASE = 150, 60, 4


@dataclass(frozen=True)
class Query:
    kind: str
    text: str
    title: str
    terms: Counter[str]
    title_terms: Counter[str]
    identifiers: Counter[str]
    """The terms that stand for a name of several parts."""
    names: Counter[str]
    """What may be the name of a definition, or `Class.name`."""
    title_names: Counter[str]
    paths: list[str]
    frames: list[tuple[str, int]]
    """The innermost last."""
    phrases: list[tuple[str, ...]]

    @property
    def as_name(self) -> str:
        """The whole text, as the index would write it if it were `Class.name`."""
        return re.sub(r"::|#|->", ".", self.text).removesuffix("()")

    @property
    def wants_tests(self) -> bool:
        return self.kind != "issue" and "test" in self.terms

    @property
    def wants_prose(self) -> bool:
        return self.kind != "issue" and not self.terms.keys().isdisjoint(("doc", "document", "readm", "guid"))


def analyse(query: str) -> Query:
    text = query.strip()[:LONGEST].encode(errors="replace").decode()
    title = text.partition("\n")[0][:300]
    is_name = _ONE_NAME.fullmatch(text) and not (text.isalpha() and text.islower())
    kind = "symbol" if is_name else "issue" if "\n" in text or len(text) > 200 else "sentence"
    frames = [
        ((found[1] or found[3]).replace("\\", "/"), int((found[2] or found[4])[:9])) for found in _FRAME.finditer(text)
    ]
    mentioned = (path.replace("\\", "/").strip("./") for path in _PATH.findall(text))
    paths = list(dict.fromkeys(path for path in mentioned if "." in path or "/" in path))
    order = 1 if "Traceback" in text or 'File "' in text else -1  # Only Python prints the innermost frame last.
    every_word = kind != "issue"
    names = _names(text, every_word), _names(title, every_word)
    identifiers = Counter(own[0] for word in words(text) if len(own := terms(word).split()) > 1)
    return Query(
        kind,
        text,
        title,
        _terms(text),
        _terms(title),
        identifiers,
        *names,
        paths[:_MOST_NAMES],
        frames[::order],
        _phrases(text, kind),
    )


def _terms(text: str) -> Counter[str]:
    kept = [word for word in words(text) if word.lower() not in FILLERS]
    return Counter(terms(" ".join(kept) or text).split())


def _names(text: str, every_word: bool) -> Counter[str]:
    found: Counter[str] = Counter()
    for match in _DOTTED.finditer(text.replace("#", ".").replace("->", ".") if every_word else text):
        marked = text[match.end() : match.end() + 1] in ("(", "`") or match[0][0].isupper()
        if (every_word or marked or _LOOKS_LIKE_CODE.search(match[0])) and match[0].lower() not in FILLERS:
            parts = re.split(r"\.|::", match[0])
            found.update([*parts, *map(".".join, pairwise(parts))])
    return Counter(dict(found.most_common(_MOST_NAMES)))


def _phrases(text: str, kind: str) -> list[tuple[str, ...]]:
    """Short runs of each message, since the code has gaps where the message has values."""
    messages = [text] if kind == "sentence" else [found[found.lastindex or 0] for found in _MESSAGE.finditer(text)]
    runs = (terms(message).split() for message in messages if message.count(" ") >= 2 and "/" not in message[:3])
    found = (
        tuple(run[at : at + _PHRASE]) for run in runs for at in range(max(1, len(run) - _PHRASE + 1)) if len(run) > 2
    )
    return list(dict.fromkeys(found))[:_MOST_PHRASES]
