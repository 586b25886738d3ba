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


class Relevance:
    def __init__(self, pattern: Pattern) -> None:
        planned = plan(pattern)
        self._words = {
            word for text in _strings(planned.need if planned else "") for word in re.findall(r"\w{2,}", text.lower())
        }

    def of_file(self, path: str, texts: Sequence[str]) -> tuple[int, int]:
        """Lower comes first."""
        if is_prose(path) and not is_test(path):
            return 1, 0
        return 2 * is_test(path), min(map(self.of_line, texts))

    def of_line(self, text: str) -> int:
        """0 if it defines a name that was searched for, 1 if a longer one that holds it, and otherwise 2."""
        if not (found := _DEFINITION.match(text, 0, _LONGEST_DEFINITION)):
            return 2
        name = found[found.lastindex or 0].lower()
        return 0 if name in self._words else 1 if not self._words or any(word in name for word in self._words) else 2


def _strings(need: Need) -> Iterator[str]:
    if isinstance(need, AllOf | AnyOf):
        for part in need.parts:
            yield from _strings(part)
    else:
        yield need
