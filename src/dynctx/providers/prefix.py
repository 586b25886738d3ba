"""Sends a long history without encoding it again on every step.

pydantic-ai and the SDKs walk the whole history several times for each request, which by step 500 takes
over 100 ms. But each request begins with the last one, whose JSON we have. So they are given a
placeholder and the new messages, and the HTTP client puts the kept JSON in the placeholder's place.
"""

import json
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from pydantic_ai.messages import ModelRequest, UserPromptPart


class _HeardStream(httpx2.AsyncByteStream):
    """A response's body that tells its client of every piece that arrives."""

    def __init__(self, stream: httpx2.AsyncByteStream, client: "PrefixClient") -> None:
        self._stream = stream
        self._client = client

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._stream:
            self._client.last_byte = time.monotonic()
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


class PrefixClient(httpx2.AsyncClient):
    """An HTTP client that remembers the messages which it has sent, where to, and when it last heard back."""

    def __init__(self, transport: httpx2.AsyncBaseTransport, stall_timeout: float = 600) -> None:
        """Its own timeout is longer than `stall_timeout`, which `StallWatch` keeps."""
        super().__init__(timeout=httpx2.Timeout(2 * stall_timeout + 10, connect=10), transport=transport)
        self.stall_timeout = stall_timeout
        self.last_byte = 0.0
        """When anything last arrived, on the monotonic clock."""
        self.last_url: httpx2.URL | None = None
        self.last_request: httpx2.Request | None = None
        """As it was sent, with the kept messages in it."""
        self._marks_its_end = False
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
        for item in new[-1:] if self._marks_its_end else ():  # That breakpoint moves on with the request's end.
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
        self.last_url = request.url
        self.last_request = self._spliced(request)
        response = await super().send(self.last_request, **options)
        if isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _HeardStream(response.stream, self)
        return response

    def _spliced(self, request: httpx2.Request) -> httpx2.Request:
        body = json.loads(request.content or "{}")
        self._marks_its_end = "cache_control" not in body
        field = "messages" if "messages" in body else "input"
        if self._mark.encode() not in request.content:
            self._last = (b"", body.get(field, []))
            return request
        items = body[field]
        start = next(index for index, item in enumerate(items) if self._mark.encode() in _encoded(item)) + 1
        self._last = (self._kept, items[start:])
        opening, closing = _encoded(body | {field: self._mark}).split(_encoded(self._mark))
        content = b"".join((opening, b"[", _join_items(*self._last), b"]", closing))
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        return httpx2.Request(
            request.method, request.url, headers=headers, content=content, extensions=request.extensions
        )


def _encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _join_items(before: bytes, items: list[dict[str, Any]]) -> bytes:
    """Append `items` to JSON values that are already encoded, with commas between them and no brackets."""
    return b",".join(filter(None, [before, *map(_encoded, items)]))
