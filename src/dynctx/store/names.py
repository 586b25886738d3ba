"""File names for things that others have named."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 64


def safe_names(names: Iterable[str], reserved: Iterable[str] = (), longest: int = _LONGEST) -> dict[str, str]:
    """For each name, one of letters, digits, `_` and `-` that no other has, even if case is ignored.

    A name that is already such is kept. Any other gets a digest, so it doesn't depend on the order.
    """
    names = list(names)
    taken = Counter(name.lower() for name in (*names, *reserved))
    safe = {}
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9_-]|^-", "_", name)
        if plain == name and 0 < len(name) <= longest and taken[name.lower()] == 1:
            safe[name] = name
        else:
            safe[name] = f"{plain[: longest - 9]}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
    return safe
