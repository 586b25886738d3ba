"""Refreshes Anthropic's prompt cache, by sending the last request again with `max_tokens: 0`."""

import json
from collections.abc import Mapping
from typing import Any

import httpx2

from dynctx.errors import DynctxError
from dynctx.events import Share

_SECONDS = 60


def anthropic_usage(usage: Mapping[str, Any]) -> Share:
    """Convert Anthropic's usage figures, whose `input_tokens` leaves out the cached ones."""
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return Share(
        input_tokens=usage["input_tokens"] + read + written,
        output_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


async def refresh(client: httpx2.AsyncClient, last: httpx2.Request) -> Share:
    """Send a refresh and return its usage. Raise `DynctxError` if the provider does not, or would not, take it."""
    body = json.loads(last.content)
    if body.get("thinking", {}).get("type") == "enabled":
        raise DynctxError("Anthropic takes no refresh with a fixed thinking budget. `long_cache = true` may help.")
    body.pop("stream", None)
    headers = [(name, value) for name, value in last.headers.raw if name.lower() != b"content-length"]
    content = json.dumps(body | {"max_tokens": 0}, ensure_ascii=False).encode()
    timeouts = {"timeout": httpx2.Timeout(_SECONDS).as_dict()}
    request = httpx2.Request("POST", last.url, headers=headers, content=content, extensions=timeouts)
    try:
        # The base class's own method, so that this does not count as the last request.
        response = await httpx2.AsyncClient.send(client, request)
        return anthropic_usage(response.raise_for_status().json()["usage"])
    except httpx2.HTTPStatusError as error:
        raise DynctxError(f"The provider answered {error.response.status_code}.") from error
    except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
        raise DynctxError(f"It failed with {type(error).__name__}.") from error
