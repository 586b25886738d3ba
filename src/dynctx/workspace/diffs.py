"""The unified diff of a change, in bounded time whatever the file's size."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from dynctx.workspace.text import decode

_CONTEXT = 3
_MOST_LINES, _MOST_WORK = 50_000, 20_000_000
_RANGE_START = re.compile(r"(?<= [-+])\d+")


def unified_diff(name: str, before: bytes, after: bytes) -> str:
    """Where finding each change would take too long, all from the first to the last is shown as replaced."""
    old, new = (decode(data).splitlines() for data in (before, after))
    head = _shared(old, new)
    tail = _shared(reversed(old[head:]), reversed(new[head:]))
    head, tail = max(0, head - _CONTEXT), max(0, tail - _CONTEXT)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if old and new and _is_slow(old, new):
        rows = [f"--- {name}", f"+++ {name}", f"@@ -1,{len(old)} +1,{len(new)} @@"]
        rows += ["-" + "\n-".join(old), "+" + "\n+".join(new)]
    else:
        rows = list(difflib.unified_diff(old, new, name, name, lineterm=""))
    return "\n".join(_RANGE_START.sub(lambda at: str(int(at[0]) + head), row) if row[0] == "@" else row for row in rows)


def _shared(old: Iterable[str], new: Iterable[str]) -> int:
    count = 0
    for ours, theirs in zip(old, new, strict=False):
        if ours != theirs:
            break
        count += 1
    return count


def _is_slow(old: list[str], new: list[str]) -> bool:
    """difflib may pass over all the lines once for each place where they differ."""
    if (lines := max(len(old), len(new))) > _MOST_LINES:
        return True
    ours, theirs = Counter(pairwise(old)), Counter(pairwise(new))
    return min((ours - theirs).total(), (theirs - ours).total()) * lines > _MOST_WORK
