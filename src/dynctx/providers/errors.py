"""Classifies a provider's errors, and puts them into words."""

import re

import httpx2
from pydantic_ai.exceptions import (
    ContentFilterError,
    ModelAPIError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelHTTPError,
)

from dynctx.config.network import proxy_for

LONGEST_WAIT = 300.0
"""A provider that asks for more seconds than this is not waited for."""

_TOO_LONG = re.compile(
    r"exceeds the available context size|exceed context limit|maximum prompt length|Request too large for.*tokens per"
    r"|prompt is too long|[Ii]nput is too long|input token count.*exceeds"
)
"""Wordings that pydantic-ai does not know: llama.cpp's, older Claude's, xAI's, and OpenAI's for a rate limit so low
that the request can never pass. The last are other providers' own, as OpenRouter passes them on."""
_BAD_REASONING = re.compile(
    r"thinking`? (or \S+ )?blocks?|thought.?signature|encrypted.?content|invalid `?signature"
    r"|required (following|.reasoning.) item",
    re.IGNORECASE,
)
_TOO_MANY_IMAGES = re.compile(r"too much media|too many images", re.IGNORECASE)
_STATED_WINDOW = re.compile(
    r"(?:(?:tokens|\+ \d+) > |(?:context|prompt) length is |\(TPM\): Limit |(?:context size|tokens allowed) \(?)(\d+)"
)


def is_overflow(error: Exception) -> bool:
    """Return whether a summary may mend the error, because there were too many tokens, bytes or images."""
    too_heavy = isinstance(error, ModelHTTPError) and error.status_code == 413
    return too_heavy or has_too_many_tokens(error) or bool(_TOO_MANY_IMAGES.search(str(error)))


def has_too_many_tokens(error: Exception) -> bool:
    """Return whether the provider refused a request for not fitting the model's window."""
    return isinstance(error, ModelContextWindowExceededError) or bool(_TOO_LONG.search(str(error)))


def refuses_reasoning(error: Exception) -> bool:
    """Return whether the provider refused the reasoning that was sent back to it."""
    return isinstance(error, ModelHTTPError) and error.status_code == 400 and is_about_reasoning(str(error))


def is_about_length(refusal: str) -> bool:
    return "context_length_exceeded" in refusal or bool(_TOO_LONG.search(refusal))


def is_about_reasoning(refusal: str) -> bool:
    return bool(_BAD_REASONING.search(refusal))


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
        if isinstance(detail, dict) and isinstance(metadata := detail.get("metadata"), dict) and "raw" in metadata:
            text += f": {metadata['raw']}"  # OpenRouter's own message is only "Provider returned error".
    text = " ".join(text.split())[:500].rstrip(".") + "."
    if isinstance(error, ModelAuthenticationError):
        text += " Check the API key."
    elif "Function tools with reasoning_effort" in text:
        text += " Use openai-responses: for this model. On Azure, name the deployment after its model."
    elif isinstance(error, ContentFilterError):
        text += " Try another model, or other words in a new session."
    elif isinstance(error, ModelAPIError) and (wait := asked_wait(error)) > LONGEST_WAIT:
        text += f" It asks for a wait of {wait:.0f} s; go on then with --continue."
    elif isinstance(error, ModelConnectionError):
        if cause := _first_cause(error):
            text += f" {cause.rstrip('.')}."
        if "CERTIFICATE_VERIFY_FAILED" in text:
            text += " Set SSL_CERT_FILE to a file that has your own authority's certificate."
    return " ".join([text, *getattr(error, "__notes__", ())])


def _first_cause(error: BaseException) -> str:
    """Return the words of the innermost error behind this one, as the SDKs only say "Connection error"."""
    words = ""
    cause = error.__cause__
    while cause:
        words = " ".join(str(cause).split())[:200] or words
        cause = cause.__cause__
    return "" if words in str(error) else words


def where(address: httpx2.URL, error: Exception) -> str:
    """Return a sentence that names the address of a failed request, and its proxy. Neither shows a password."""
    text = f"The address was {address.copy_with(userinfo=b'', query=None)}"
    if proxy := proxy_for(address):
        text += f", through the proxy {proxy.url}"
    text += "."
    if isinstance(error, ModelHTTPError) and error.status_code == 404:
        if "/v1/v1" in address.path:
            text += " Leave /v1 off the end of the base URL, as the SDK adds it."
        elif address.path == "/chat/completions":
            text += " The base URL should probably end in /v1."
    return text


def asked_wait(error: ModelAPIError) -> float:
    """Return the seconds that the provider asks us to wait, or 0. pydantic-ai reads only whole ones."""
    header = (error.headers or {}).get("retry-after", "") if isinstance(error, ModelHTTPError) else ""
    return error.retry_after or (float(header) if re.fullmatch(r"\d+\.\d+", header) else 0)
