"""The order in which a model is shown matches: definitions, then uses, then prose, and tests last."""

import re
from collections.abc import Iterator, Sequence

from dynctx.codebase.grep.plan import AllOf, AnyOf, Need, Pattern, plan
from dynctx.workspace.file_kinds import is_prose, is_test

_MODIFIERS = (
    "export|default|pub(?:\\([a-z]+\\))?|public|private|protected|internal|static|final|abstract|async|unsafe|extern"
    "|virtual|override|sealed|partial|declare|inline|typedef"
)
_DEFINITION = re.compile(
    rf"\s*+(?:(?:{_MODIFIERS})\s+)*(?:def(?:\s+self\.)?|class|fn|func(?:\s*\([^)]*\))?|function\*?|interface|trait"
    r"|type|module|namespace|record|macro_rules!|\#\s*define)(?:\s+|(?<=\.))(\w+)"
    rf"|\s*+(?:(?:{_MODIFIERS})\s+)*(?:struct|enum|union)\s+(\w+)\s*(?:[{{<(:]|$)"
    r"|(?:(?:export|pub)\s+)?(?:(?:const|let|var|static)\s+)?(\w+)\s*(?::[^=(]+)?=(?!=)"
    rf"|(?:\s++(?:{_MODIFIERS})\s|(?![A-Z_0-9]+\(|return\b)(?=\w))(?:[\w:<>,\[\]?]++[\s*&]+)*?(?:\w+::)*(\w+)\((?!.*;\s*$)"
)
_LONGEST_DEFINITION = 400

# The ranks of a line. Lower comes first.
_DEFINES_THE_NAME = 0
_DEFINES_A_LONGER_NAME = 1
_OTHER_LINE = 2

# The ranks of a file.
_CODE = 0
_PROSE = 1
_TEST = 2


class Relevance:
    """Gives sort keys for the files and lines that match a pattern."""

    def __init__(self, pattern: Pattern) -> None:
        planned = plan(pattern)
        self._words = {
            word for text in _strings(planned.need if planned else "") for word in re.findall(r"\w{2,}", text.lower())
        }

    def of_file(self, path: str, texts: Sequence[str]) -> tuple[int, int]:
        """Return the sort key of a file whose matching lines are `texts`. Lower comes first."""
        test = is_test(path)
        if is_prose(path) and not test:
            return _PROSE, 0
        return _TEST if test else _CODE, min(map(self.of_line, texts))

    def of_line(self, text: str) -> int:
        """Return 0 if the line defines a name that was searched for, 1 if a longer name that holds it, or else 2."""
        if not (found := _DEFINITION.match(text, 0, _LONGEST_DEFINITION)):
            return _OTHER_LINE
        name = found[found.lastindex or 0].lower()
        if name in self._words:
            return _DEFINES_THE_NAME
        if not self._words or any(word in name for word in self._words):
            return _DEFINES_A_LONGER_NAME
        return _OTHER_LINE


def _strings(need: Need) -> Iterator[str]:
    """Yield every string that occurs in `need`."""
    if isinstance(need, AllOf | AnyOf):
        for part in need.parts:
            yield from _strings(part)
    else:
        yield need
