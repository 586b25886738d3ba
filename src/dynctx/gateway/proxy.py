"""The gateway as an ASGI app. It passes everything on to one upstream, and looks only into requests to a model."""

import asyncio
import json
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import httpx2
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from dynctx.config.network import ProxyTransport
from dynctx.errors import DynctxError
from dynctx.gateway.conversations import Conversations, Turn
from dynctx.gateway.formats.anthropic import Anthropic
from dynctx.gateway.formats.base import Format, Json
from dynctx.gateway.formats.openai import Chat, Responses
from dynctx.gateway.ledger import Account
from dynctx.gateway.metering import UsageReader
from dynctx.gateway.warming import Warmer
from dynctx.providers.errors import is_about_length, is_about_reasoning
from dynctx.store.secrets import Secrets

_FORMATS: dict[str, Format] = {"/messages": Anthropic(), "/chat/completions": Chat(), "/responses": Responses()}
_FOR_ONE_HOP = {
    b"connection",
    b"keep-alive",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
    b"proxy-authorization",
}
_NOT_PASSED_ON = {*_FOR_ONE_HOP, b"host", b"content-length", b"expect"}
_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "session_id")
_KEY_HEADERS = ("x-api-key", "api-key", "authorization")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LARGEST_REQUEST = 200_000_000


class Gateway:
    """Forwards requests to `upstream`. Keys are among the headers that it passes on, and it stores none."""

    def __init__(
        self, upstream: str, root: Path, account: Account, *, observe: bool = False, warm: bool = False
    ) -> None:
        self._upstream = _checked(upstream)
        self._account = account
        self._observe = observe
        self._keys = Secrets(os.environ)
        self._conversations = Conversations(root, account, self._keys, observe=observe)
        self._client = httpx2.AsyncClient(transport=ProxyTransport(), timeout=httpx2.Timeout(None, connect=15))
        self._warmer = Warmer(self._client) if warm else None

    async def close(self) -> None:
        if self._warmer:
            self._warmer.close()
        await self._client.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if refusal := _refusal(request):
            await refusal(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            content = await request.body()
            # Once the body has been read, the next thing to be received is that the client has gone.
            gone = asyncio.ensure_future(receive())
            answering = asyncio.create_task(self._answer(request, content, send))
            try:
                await asyncio.wait([gone, answering], return_when=asyncio.FIRST_COMPLETED)
            finally:
                gone.cancel()
                answering.cancel()
                await asyncio.wait([answering])
            if not answering.cancelled():
                answering.result()

    async def _answer(self, request: Request, content: bytes, send: Send) -> None:
        format = next((each for end, each in _FORMATS.items() if request.url.path.endswith(end)), None)
        if request.method != "POST":
            format = None
        session = next((request.headers[name] for name in _SESSION_HEADERS if name in request.headers), "")
        self._keys.add(request.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS)
        turn = await self._begin(format, content, session) if format else None
        if format:
            self._account.waiting_since = time.monotonic()
        try:
            response = await self._send(request, to_json(turn.body) if turn and turn.body else content, format)
            if format and response.status_code == 400 and not self._observe:
                response = await self._retried(request, content, format, turn, response)
            if format:
                self._account.provider_failed = await _is_the_providers_fault(response)
        except (httpx2.HTTPError, DynctxError) as error:
            self._account.provider_failed = True
            cause = str(error) or type(error).__name__
            await _error(502, f"dynctx's gateway can't reach {self._upstream.host}: {cause}")(
                request.scope, request.receive, send
            )
            return
        is_stream = "event-stream" in response.headers.get("content-type", "")
        reader = UsageReader(format, is_stream=is_stream) if format and turn and response.is_success else None
        headers = [(name, value) for name, value in response.headers.raw if name.lower() not in _FOR_ONE_HOP]
        try:
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for piece in response.stream:  # type: ignore[union-attr]
                if reader:
                    reader.feed(piece)
                await send({"type": "http.response.body", "body": piece, "more_body": True})
            if format:
                self._account.waiting_since = None
            await send({"type": "http.response.body", "body": b""})
        except httpx2.HTTPError:
            return  # The server then breaks the connection, so the client sees that the stream was cut.
        finally:
            await _to_the_end(self._finish(response, turn, reader, session))

    async def _begin(self, format: Format, content: bytes, session: str) -> Turn | None:
        """Decide what to send. After any fault of ours, the request goes as it came."""
        try:
            return await self._conversations.begin(format, _parsed(content), session)
        except Exception as error:
            self._note_fault(error)
            return None

    async def _retried(
        self, request: Request, content: bytes, format: Format, turn: Turn | None, refusal: httpx2.Response
    ) -> httpx2.Response:
        """Answer a 400 that we may have caused: try without the earlier reasoning, and then without our folds too."""
        blames_reasoning = is_about_reasoning(await _text_of(refusal))
        if not (blames_reasoning or (turn and turn.body and turn.body != turn.outline.body)):
            return refusal
        try:
            if turn and blames_reasoning:
                await self._conversations.retreat(turn, gives_up=False)
                response = await self._send(request, to_json(turn.body or turn.outline.body), format)
                if response.status_code != 400:
                    return response
                await response.aclose()
            response = await self._send(request, to_json(_without_reasoning(format, _parsed(content))), format)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._note_fault(error)
            return refusal
        if not response.is_success:
            await response.aclose()
            return refusal
        if turn:
            self._account.faults.append("The provider refused a folded request, so that conversation went on unfolded.")
            with suppress(OSError):
                await self._conversations.retreat(turn, gives_up=True)
        return response

    async def _send(self, request: Request, content: bytes, format: Format | None) -> httpx2.Response:
        headers = [(name, value) for name, value in request.headers.raw if name not in _NOT_PASSED_ON]
        if format:  # The usage figures have to be read from the answer.
            headers = [*(pair for pair in headers if pair[0] != b"accept-encoding"), (b"accept-encoding", b"identity")]
        base = self._upstream.raw_path.rstrip(b"/")
        path = request.scope["raw_path"]
        if base.endswith(b"/v1") and path.startswith(b"/v1/"):
            base = base.removesuffix(b"/v1")
        query = request.scope["query_string"]
        url = self._upstream.copy_with(raw_path=base + path + (b"?" + query if query else b""))
        outgoing = httpx2.Request(request.method, url, headers=headers, content=content or None)
        outgoing.extensions["timeout"] = self._client.timeout.as_dict()
        return await self._client.send(outgoing, stream=True)

    async def _finish(
        self, response: httpx2.Response, turn: Turn | None, reader: UsageReader | None, session: str
    ) -> None:
        await response.aclose()
        if not (turn and reader):
            return
        billed = reader.billed()
        try:
            await self._conversations.book(turn, billed)
        except Exception as error:
            self._note_fault(error)
        if self._warmer:
            self._warmer.start(session, turn, response.request, billed)

    def _note_fault(self, error: Exception) -> None:
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
            cause = "it is compressed, or not JSON"
        self._account.faults.append(f"A request was passed on without being folded or booked: {cause}.")


async def _to_the_end(work: Coroutine[Any, Any, None]) -> None:
    """Finish some work even if we are cancelled meanwhile, as we are when a client hangs up on the last byte."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


def _parsed(content: bytes) -> Json:
    """Parse a request. JavaScript writes half an emoji as a lone surrogate, which becomes a question mark."""
    try:
        return cast(Json, from_json(content, cache_strings="keys"))
    except ValueError:
        return cast(Json, from_json(json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace")))


async def _text_of(response: httpx2.Response) -> str:
    """Read an error's body, and leave it to be passed on."""
    content = b"".join([piece async for piece in response.stream])  # type: ignore[union-attr]
    await response.aclose()
    response.stream = httpx2.ByteStream(content)
    return content.decode(errors="replace")


async def _is_the_providers_fault(response: httpx2.Response) -> bool:
    """Return whether an answer is an error, other than that the client has sent too much."""
    if response.status_code == 400:
        return not is_about_length(await _text_of(response))
    return not response.is_success and response.status_code != 413


def _without_reasoning(format: Format, body: Json) -> Json:
    kept = (format.without_reasoning(each) if format.is_models(each) else each for each in body[format.messages_field])
    return body | {format.messages_field: [message for message in kept if message]}


def _checked(upstream: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(upstream.strip())
        if url.scheme in ("http", "https") and url.host and not url.query:
            return url
    raise DynctxError("The upstream must be an address such as https://api.anthropic.com, with no query.")


def _refusal(request: Request) -> JSONResponse | None:
    """Refuse what a web page sends, also by a name that it has pointed at this machine, and what we can't pass on."""
    headers = request.headers
    host = headers.get("host", "").rpartition(":")[0].strip("[]") or headers.get("host")
    if "origin" in headers or "sec-fetch-site" in headers or host not in _LOOPBACK:
        return _error(403, "dynctx's gateway takes no requests from web pages, and only those addressed to loopback.")
    if "websocket" in headers.get("upgrade", "").lower():
        return _error(426, "dynctx's gateway speaks only HTTP.")  # On this status codex goes over to HTTP.
    if not request.scope["raw_path"].startswith(b"/"):
        return _error(400, "dynctx's gateway has one upstream, and is no general proxy.")
    if int(headers.get("content-length", 0)) > _LARGEST_REQUEST:
        return _error(413, f"dynctx's gateway takes requests of up to {_LARGEST_REQUEST:,} bytes.")
    return None


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"type": "error", "error": {"type": "api_error", "message": message}}, status)
