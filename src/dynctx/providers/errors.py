"""Classifies a provider's errors, and puts them into words."""

import re

from pydantic_ai.exceptions import (
    ContentFilterError,
    ModelAPIError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelHTTPError,
)

LONGEST_WAIT = 300.0
"""A provider that asks for more seconds than this is not waited for."""

_TOO_LONG = re.compile(r"exceeds the available context size|exceed context limit")
"""llama.cpp's wording and that for older Claude models, which pydantic-ai does not know."""
_TOO_MANY_IMAGES = re.compile(r"too much media|too many images", re.IGNORECASE)
_STATED_WINDOW = re.compile(r"(?:(?:tokens|\+ \d+) > |context length is |(?:context size|tokens allowed) \()(\d+)")


def is_overflow(error: Exception) -> bool:
    """Return whether a summary may mend the error, because there were too many tokens, bytes or images."""
    too_heavy = isinstance(error, ModelHTTPError) and error.status_code == 413
    return too_heavy or has_too_many_tokens(error) or bool(_TOO_MANY_IMAGES.search(str(error)))


def has_too_many_tokens(error: Exception) -> bool:
    """Return whether the provider refused a request for not fitting the model's window."""
    return isinstance(error, ModelContextWindowExceededError) or bool(_TOO_LONG.search(str(error)))


def stated_window(error: Exception) -> int | None:
    """Return the window that a refusal names, in tokens."""
    found = _STATED_WINDOW.search(str(error))
    return int(found[1]) if found else None


def explain(error: Exception) -> str:
    """Return a provider's failure in one line, with the way out where we know one."""
    text = str(error)
    if isinstance(error, ModelHTTPError):
        detail = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
        text = f"The provider answered {error.status_code}: "
        text += str(detail.get("message", detail) if isinstance(detail, dict) else detail)
    text = " ".join(text.split())[:500].rstrip(".") + "."
    if isinstance(error, ModelAuthenticationError):
        text += " Check the API key."
    elif isinstance(error, ContentFilterError):
        text += " Try another model, or other words in a new session."
    elif isinstance(error, ModelAPIError) and (wait := asked_wait(error)) > LONGEST_WAIT:
        text += f" It asks for a wait of {wait:.0f} s; go on then with --continue."
    elif isinstance(error, ModelConnectionError) and (request := getattr(error.__cause__, "request", None)):
        text += f" ({request.url.netloc.decode()})"
    return text


def asked_wait(error: ModelAPIError) -> float:
    """Return the seconds that the provider asks us to wait, or 0. pydantic-ai reads only whole ones."""
    header = (error.headers or {}).get("retry-after", "") if isinstance(error, ModelHTTPError) else ""
    return error.retry_after or (float(header) if re.fullmatch(r"\d+\.\d+", header) else 0)
