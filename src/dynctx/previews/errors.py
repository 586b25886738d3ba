"""The lines of a log that look like errors, sorted into kinds and counted."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from dynctx.workspace.ripgrep import Ripgrep

# In order of how much a line tells. Each is searched apart, so a flood of warnings can't hide one failure.
_PATTERNS = (
    r"^E {2,}\S|\w(Error|Exception)(:|$)|(^|[\s:\[])((?i:error)(\[\w+\]| \w*\d+)?|(?i:fatal)|panic):|panicked at",
    r"\b(FAIL|FAILED|FAILURE|ERROR|FATAL|CRITICAL)\b|^Traceback |^\s*not ok |ERR!|Segmentation fault|[✗✘✕]",
    r"(?i)\b(errors?|failed|failures?|exception|denied|refused|not found|timed out|undefined|cannot)\b",
    r"(?i)\bwarn(ing)?\b|\wWarning:",
)
_HARMLESS = re.compile(
    r"\b(PASSED|XFAIL|SKIPPED)\b|\.\.\. ok$|^\s*(ok |[✓✔])|(?<![\d.])0 (errors|failed|failures)"
    r'|": (null|false|0|""|\[\]|\{\}),?$'
    r"|^\s*(except\b.*:|(\} *)?catch ?\(.*|class \w+.*:)$"
)
_NUMBERS = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")
_VALUES = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`)|(?<==)\S+|(?<!\S)\S*(?:/|::|@)\S*|\b\w+_\w+""")
_ERROR_NAME = re.compile(r"\b\w+(?:Error|Exception|Warning)\b|\b[A-Z]{1,3}\d{3,5}\b|\bE[A-Z]{4,}\b")
_WORD = re.compile(r"[^\W\d]+")
_COMPARED_CHARS = 300
_LEAST_SHARED_WORDS = 0.7
_MOST_EXAMINED = 100_000
_MOST_KINDS = 300
_MOST_SAMPLES = 20


@dataclass
class Kind:
    """Lines that report the same error, but for such as a number, a name or a path."""

    names: frozenset[str]
    """The exceptions and error codes in them."""
    words: frozenset[str]
    pattern: str
    """The regex that found them."""
    count: int = 0
    samples: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The number and text of its first lines that differ in more than their numbers."""

    def covers(self, names: frozenset[str], words: frozenset[str]) -> bool:
        differing = max(len(words - self.words), len(self.words - words))
        return names == self.names and differing <= (1 - _LEAST_SHARED_WORDS) * min(len(words), len(self.words))


@dataclass
class Errors:
    """What a search for errors found."""

    kinds: list[Kind] = field(default_factory=list)
    """The most telling first, and among equals the rare before the common."""
    lines: set[int] = field(default_factory=set)
    is_complete: bool = True
    """False if there were too many to examine, so that the counts are lower bounds."""


def find_errors(path: Path) -> Errors:
    errors = Errors()
    flags = ["--text", "--line-number", "--no-mmap", "--max-columns=4000", "--max-columns-preview"]
    for pattern in _PATTERNS:
        kinds: list[Kind] = []
        by_form: dict[str, Kind | None] = {}
        with closing(Ripgrep(path.parent, [path.name], flags).raw("--regexp", pattern)) as matches:
            for match in islice(matches, _MOST_EXAMINED):
                digits, _, text = match.decode(errors="replace").rstrip("\r\n").partition(":")
                if int(digits) in errors.lines or _HARMLESS.search(text):
                    continue
                errors.lines.add(int(digits))
                form = _NUMBERS.sub("", text[:_COMPARED_CHARS]) + "".join(
                    re.findall(r"\b[A-Z]{1,3}\d{3,5}\b", text)[:1]
                )
                if form not in by_form:
                    by_form[form] = _kind_of(text[:_COMPARED_CHARS], kinds, pattern)
                if kind := by_form[form]:
                    kind.count += 1
                    if len(kind.samples) < _MOST_SAMPLES:
                        kind.samples.setdefault(form, (int(digits), text))
            if next(matches, None):
                errors.is_complete = False
        errors.kinds += sorted(kinds, key=lambda kind: kind.count > 3)
    return errors


def _kind_of(text: str, kinds: list[Kind], pattern: str) -> Kind | None:
    """Return the kind that a line is of, adding it to `kinds` if it is new and there is room."""
    if len(kinds) == _MOST_KINDS:
        return None
    names = frozenset(_ERROR_NAME.findall(text))
    words = frozenset(_WORD.findall(_NUMBERS.sub("", _VALUES.sub("", text))))
    if not (kind := next((each for each in kinds if each.covers(names, words)), None)):
        kinds.append(kind := Kind(names, words, pattern))
    return kind
