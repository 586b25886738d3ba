"""What a query holds besides words: paths, the frames of a traceback, and quoted messages."""

import re
from collections import Counter
from dataclasses import dataclass

from dynctx.codebase.search.tokenize import FILLERS, terms, words

KINDS = ("symbol", "sentence", "issue")
LONGEST = 20_000

_ONE_NAME = re.compile(r"[\w$]+(?:(?:\.|::|#|->)[\w$]+)*(?:\(\))?")
_FRAME = re.compile(r'File "([^"\n]{1,300})", line (\d+)|(?<![\w./\\-])([\w./\\-]{1,300}\.[a-z]{1,4})(?::|\(|#L)(\d+)')
_PATH = re.compile(r"(?<![\w./\\-])[\w./\\-]{1,300}")
_MESSAGE = re.compile(
    r"(?:Error|Exception|Warning|error|panic|\([\w.]+\)):? +(.{8,200})"
    r"|\"([^\"\n]{8,200})\"|“([^”\n]{8,200})”|(?<!\w)'([^'\n]{8,200})'"
)
_MOST_PATHS = 150
_MOST_PHRASES = 60
_PHRASE_TERMS = 4
_LONGEST_TITLE = 300
_LONGEST_SENTENCE = 200
_MOST_LINE_DIGITS = 9


@dataclass(frozen=True)
class Query:
    """An analysed query. `kind` is one of `KINDS`, and `title` is the first line."""

    kind: str
    text: str
    title: str
    terms: Counter[str]
    title_terms: Counter[str]
    identifiers: Counter[str]
    """The terms that stand for a name of several parts."""
    paths: list[str]
    frames: list[tuple[str, int]]
    """The path and line of each frame of a traceback, with the innermost last."""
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
    """Classify a query, and extract its terms, paths, frames and phrases."""
    text = query.strip()[:LONGEST].encode(errors="replace").decode()
    title = text.partition("\n")[0][:_LONGEST_TITLE]
    kind = _kind(text)
    mentioned = (path.replace("\\", "/").strip("./") for path in _PATH.findall(text))
    paths = list(dict.fromkeys(path for path in mentioned if "." in path or "/" in path))
    identifiers = Counter(word_terms[0] for word in words(text) if len(word_terms := terms(word).split()) > 1)
    return Query(
        kind=kind,
        text=text,
        title=title,
        terms=_terms(text),
        title_terms=_terms(title),
        identifiers=identifiers,
        paths=paths[:_MOST_PATHS],
        frames=_frames(text),
        phrases=_phrases(text, kind),
    )


def _kind(text: str) -> str:
    is_plain_word = text.isalpha() and text.islower()
    if _ONE_NAME.fullmatch(text) and not is_plain_word:
        return "symbol"
    if "\n" in text or len(text) > _LONGEST_SENTENCE:
        return "issue"
    return "sentence"


def _frames(text: str) -> list[tuple[str, int]]:
    """Return the path and line of each frame of a traceback, with the innermost last."""
    frames = []
    for found in _FRAME.finditer(text):
        path = found[1] or found[3]
        line = found[2] or found[4]
        frames.append((path.replace("\\", "/"), int(line[:_MOST_LINE_DIGITS])))
    is_python = "Traceback" in text or 'File "' in text
    return frames if is_python else frames[::-1]  # Only Python prints the innermost frame last.


def _terms(text: str) -> Counter[str]:
    """Count the terms of `text`, without filler words unless there are no others."""
    kept = [word for word in words(text) if word.lower() not in FILLERS]
    return Counter(terms(" ".join(kept) or text).split())


def _phrases(text: str, kind: str) -> list[tuple[str, ...]]:
    """Return short runs of terms from each message. A whole message would not match, since values were put in it."""
    messages = [text] if kind == "sentence" else [found[found.lastindex or 0] for found in _MESSAGE.finditer(text)]
    phrases = []
    for message in messages:
        if message.count(" ") < 2 or "/" in message[:3]:  # It has too few words, or is a path.
            continue
        run = terms(message).split()
        if len(run) > 2:
            starts = range(max(1, len(run) - _PHRASE_TERMS + 1))
            phrases += [tuple(run[start : start + _PHRASE_TERMS]) for start in starts]
    return list(dict.fromkeys(phrases))[:_MOST_PHRASES]
