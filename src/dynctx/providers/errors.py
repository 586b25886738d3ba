"""A provider's refusal of a request as too large, and what it teaches about the model's window."""

import re

from pydantic_ai.exceptions import ModelContextWindowExceededError, ModelHTTPError

_TOO_LONG = re.compile(r"exceeds the available context size|exceed context limit")
"""llama.cpp's wording and that for older Claude models, which pydantic-ai does not know."""
_TOO_MANY_IMAGES = re.compile(r"too much media|too many images", re.IGNORECASE)
_STATED = re.compile(r"(?:(?:tokens|\+ \d+) > |context length is |(?:context size|tokens allowed) \()(\d+)")


def is_overflow(error: Exception) -> bool:
    """Whether a summary may mend it: there were too many tokens, bytes or images."""
    too_heavy = isinstance(error, ModelHTTPError) and error.status_code == 413
    return too_heavy or has_too_many_tokens(error) or bool(_TOO_MANY_IMAGES.search(str(error)))


def has_too_many_tokens(error: Exception) -> bool:
    return isinstance(error, ModelContextWindowExceededError) or bool(_TOO_LONG.search(str(error)))


def stated_window(error: Exception) -> int | None:
    found = _STATED.search(str(error))
    return int(found[1]) if found else None
