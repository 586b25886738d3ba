"""The unified diff of a change, in bounded time whatever the file's size."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from dynctx.workspace.text import decode

_CONTEXT = 3
_MOST_LINES = 50_000
_MOST_WORK = 20_000_000
"""The most that difflib is given: the number of lines times the number of places where they differ."""
_RANGE_START = re.compile(r"(?<= [-+])\d+")


def unified_diff(name: str, before: bytes, after: bytes) -> str:
    """Return the unified diff from `before` to `after`.

    If finding each change would take too long, everything from the first change to the last is shown as replaced.
    """
    old = decode(before).splitlines()
    new = decode(after).splitlines()
    same_at_start = _common_prefix_length(old, new)
    same_at_end = _common_prefix_length(reversed(old[same_at_start:]), reversed(new[same_at_start:]))
    head = max(0, same_at_start - _CONTEXT)
    tail = max(0, same_at_end - _CONTEXT)
    old = old[head : len(old) - tail]
    new = new[head : len(new) - tail]
    if old and new and _is_slow(old, new):
        rows = [f"--- {name}", f"+++ {name}", f"@@ -1,{len(old)} +1,{len(new)} @@"]
        rows += ["-" + "\n-".join(old), "+" + "\n+".join(new)]
    else:
        rows = list(difflib.unified_diff(old, new, name, name, lineterm=""))
    return "\n".join(_shift_hunk_header(row, head) if row[0] == "@" else row for row in rows)


def _shift_hunk_header(header: str, skipped: int) -> str:
    """Add the number of lines that were skipped at the start to the header's line numbers."""
    return _RANGE_START.sub(lambda start: str(int(start[0]) + skipped), header)


def _common_prefix_length(old: Iterable[str], new: Iterable[str]) -> int:
    """Count the equal lines at the start of both."""
    count = 0
    for ours, theirs in zip(old, new, strict=False):
        if ours != theirs:
            break
        count += 1
    return count


def _is_slow(old: list[str], new: list[str]) -> bool:
    """Return whether difflib would be slow. It may pass over all the lines once for each place where they differ."""
    if (lines := max(len(old), len(new))) > _MOST_LINES:
        return True
    ours = Counter(pairwise(old))
    theirs = Counter(pairwise(new))
    return min((ours - theirs).total(), (theirs - ours).total()) * lines > _MOST_WORK
