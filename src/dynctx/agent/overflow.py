"""A provider's refusal of a request as too large, and what it teaches about the model's window."""

import re

from pydantic_ai.exceptions import ModelContextWindowExceededError, ModelHTTPError

from dynctx.events import Notice

_TOO_LONG = re.compile(r"exceeds the available context size|exceed context limit")
"""llama.cpp's wording and that for older Claude models, which pydantic-ai does not know."""
_TOO_MANY_IMAGES = re.compile(r"too much media|too many images", re.IGNORECASE)
_STATED = re.compile(r"(?:(?:tokens|\+ \d+) > |context length is |(?:context size|tokens allowed) \()(\d+)")
_LEARNED = "The prompt was too long. Taking the window to be "


def is_overflow(error: Exception) -> bool:
    """Whether a summary may mend it: there were too many tokens, bytes or images."""
    too_heavy = isinstance(error, ModelHTTPError) and error.status_code == 413
    return too_heavy or has_too_many_tokens(error) or bool(_TOO_MANY_IMAGES.search(str(error)))


def has_too_many_tokens(error: Exception) -> bool:
    return isinstance(error, ModelContextWindowExceededError) or bool(_TOO_LONG.search(str(error)))


def stated_window(error: Exception) -> int | None:
    found = _STATED.search(str(error))
    return int(found[1]) if found else None


def window_notice(window: int) -> Notice:
    """It is also how a resumed session knows, so its words are part of the journal's format."""
    return Notice(text=f"{_LEARNED}{window:,} tokens.")


def noticed_window(notice: Notice) -> int | None:
    found = re.fullmatch(rf"{re.escape(_LEARNED)}(\d[\d,]*) tokens\.", notice.text)
    return int(found[1].replace(",", "")) if found else None
