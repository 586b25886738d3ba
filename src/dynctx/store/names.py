"""File names for things that others have named."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 64
_DIGEST_LENGTH = 8


def safe_names(names: Iterable[str], reserved: Iterable[str] = (), longest: int = _LONGEST) -> dict[str, str]:
    """Map each name to one of letters, digits, `_` and `-` that no other has, even if case is ignored.

    A name that is already safe is kept. Any other gets a digest, so the result doesn't depend on the order.
    """
    names = list(names)
    taken = Counter(name.lower() for name in (*names, *reserved))
    safe = {}
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9_-]|^-", "_", name)
        if plain == name and 0 < len(name) <= longest and taken[name.lower()] == 1:
            safe[name] = name
        else:
            digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
            suffix = f"-{digest[:_DIGEST_LENGTH]}"
            safe[name] = plain[: longest - len(suffix)] + suffix
    return safe
