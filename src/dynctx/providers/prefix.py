"""Sends a long history without encoding it again on every step.

pydantic-ai and the SDKs walk the whole history several times for each request, which by step 500 takes
over 100 ms. But each request begins with the last one, whose JSON we have. So they are given a
placeholder and the new messages, and the HTTP client puts the kept JSON in the placeholder's place.
"""

import json
import secrets
from typing import Any

import httpx2
from pydantic_ai.messages import ModelRequest, UserPromptPart

from dynctx.config.tls import trusted

_TIMEOUT = httpx2.Timeout(600, connect=10)


class PrefixClient(httpx2.AsyncClient):
    """An HTTP client that remembers the messages which it has sent."""

    def __init__(self, transport: httpx2.AsyncBaseTransport | None = None) -> None:
        super().__init__(timeout=_TIMEOUT, transport=transport, verify=trusted())
        self.kept_exchanges = 0
        """How many exchanges the placeholder stands for."""
        self._mark = f"dynctx-{secrets.token_hex(16)}"
        self._kept = b""
        self._last: tuple[bytes, list[dict[str, Any]]] = (b"", [])
        """The last request's messages: those that were kept already, and the new ones."""

    def placeholder(self) -> ModelRequest:
        """Return the message to send in the place of the kept ones."""
        return ModelRequest([UserPromptPart(self._mark)])

    def keep(self, exchanges: int) -> None:
        """Keep the messages of the last request. They were `exchanges` exchanges, and will not change again."""
        before, new = self._last
        for item in new:  # A cache breakpoint belongs at the end of each request, and only four are allowed.
            if isinstance(item.get("content"), list):
                for block in item["content"]:
                    block.pop("cache_control", None)
        self._kept = _join_items(before, new)
        self.kept_exchanges = exchanges

    def forget(self) -> None:
        """Drop the kept messages, because the conversation no longer begins with them."""
        self.kept_exchanges = 0
        self._kept = b""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Send a request, with the kept JSON in the place of the placeholder if it has one."""
        body = json.loads(request.content)
        field = "messages" if "messages" in body else "input"
        if self._mark.encode() not in request.content:
            self._last = (b"", body[field])
            return await super().send(request, **options)
        items = body[field]
        start = next(index for index, item in enumerate(items) if self._mark.encode() in _encoded(item)) + 1
        self._last = (self._kept, items[start:])
        opening, closing = _encoded(body | {field: self._mark}).split(_encoded(self._mark))
        content = b"".join((opening, b"[", _join_items(*self._last), b"]", closing))
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        whole = httpx2.Request(
            request.method, request.url, headers=headers, content=content, extensions=request.extensions
        )
        return await super().send(whole, **options)


def _encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _join_items(before: bytes, items: list[dict[str, Any]]) -> bytes:
    """Append `items` to JSON values that are already encoded, with commas between them and no brackets."""
    return b",".join(filter(None, [before, *map(_encoded, items)]))
