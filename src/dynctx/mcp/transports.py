"""Opening a connection with the official SDK, and saying why one failed."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
    authorize_in_browser,
)
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from dynctx.config.network import ProxyTransport
from dynctx.config.paths import home, private_folder
from dynctx.errors import DynctxError
from dynctx.mcp.launch import Launch, OAuthClient
from dynctx.shell.capture import Capture
from dynctx.store.capped import CappedFile

# What the SDK logs of a broken server reaches the user through its status, not as a traceback.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())

OpenUrl = Callable[[str], Awaitable[object]]

_STDERR_QUOTA = 20_000
_STDERR_SHOWN = 600
_ERROR_SHOWN = 300
_LARGEST_MESSAGE = 200_000_000
_HTTP_TIMEOUT_SECONDS = 30


class Transport:
    """One attempt to reach a server. `on_end` is called when the server closes its side."""

    def __init__(self, launch: Launch, root: Path, environment: Mapping[str, str], on_end: Callable[[], None]) -> None:
        self.stderr = ""
        """The end of what a local server printed, once it has stopped."""
        self.refusal: int | None = None
        """The last HTTP error status."""
        self._launch = launch
        self._root = root
        self._environment = environment
        self._on_end = on_end

    def open(self) -> AbstractAsyncContextManager[Any]:
        """Return a context manager that connects, and gives the streams that the SDK's client needs."""
        if not (url := self._launch.url):
            return self._stdio(self._launch.command or "")
        return self._sse(url) if self._launch.type == "sse" else self._http(url)

    @property
    def may_be_sse(self) -> bool:
        """Return whether the entry names no type, and the refusal is one that an older SSE server would give."""
        return not self._launch.type and self.refusal in (400, 404, 405)

    @asynccontextmanager
    async def _stdio(self, command: str) -> AsyncIterator[Any]:
        """Run a local server, and keep the end of what it prints to stderr."""
        launch = self._launch
        parameters = StdioServerParameters(
            command=os.path.expanduser(command),  # noqa: PTH111
            args=launch.args,
            env={**self._environment, **launch.env},
            cwd=self._root / os.path.expanduser(launch.cwd or "."),  # noqa: PTH111
        )
        reader, writer = os.pipe()
        with tempfile.NamedTemporaryFile() as log, open(writer, "w") as errors:  # noqa: PTH123
            capture = Capture(reader, CappedFile(Path(log.name), _STDERR_QUOTA), str)
            try:
                async with self._watched(stdio_client(parameters, errors)) as streams:
                    yield streams
            finally:
                capture.drain()
                capture.close()
                self.stderr = Path(log.name).read_text("utf-8").strip()

    @asynccontextmanager
    async def _watched(self, opening: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
        """Open a transport, and call `on_end` as soon as the server closes it.

        The SDK reports a dead server only when a request fails, which is too late to know if that was carried out.
        """
        async with opening as (incoming, outgoing), anyio.create_task_group() as group:
            send, relayed = anyio.create_memory_object_stream[Any]()
            group.start_soon(self._relay, incoming, send)
            yield relayed, outgoing
            group.cancel_scope.cancel()

    async def _relay(self, incoming: Any, send: Any) -> None:
        try:
            async with send:
                async for message in incoming:
                    await send.send(message)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            return
        self._on_end()

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        async with (
            self._http_client(url) as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=_LARGEST_MESSAGE) as streams,
        ):
            yield streams

    def _sse(self, url: str) -> AbstractAsyncContextManager[Any]:
        def client(*_: object, **__: object) -> httpx2.AsyncClient:
            return self._http_client(url)

        return self._watched(sse_client(url, httpx_client_factory=client, max_sse_event_size=_LARGEST_MESSAGE))

    def _http_client(self, url: str) -> httpx2.AsyncClient:
        """Make a client with no read timeout, as a stream may be idle for hours. Each call has its own limit."""
        headers = self._launch.headers
        auth = None if "authorization" in map(str.lower, headers) else _auth(url, self._launch.oauth)
        timeout = httpx2.Timeout(_HTTP_TIMEOUT_SECONDS, read=None)
        hooks = {"response": [self._note_status]}
        return httpx2.AsyncClient(
            headers=headers, auth=auth, timeout=timeout, event_hooks=hooks, transport=ProxyTransport()
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.refusal = response.status_code if response.is_error else None

    def explain(self, error: BaseException | None, name: str, redact: Callable[[str], str]) -> str:
        """Return why the connection failed or ended, in words. `error` is None if the server just went away."""
        causes = _causes(error) if error else []
        if any(isinstance(cause, AuthorizationRequiredError) for cause in causes):
            return f"it needs a login: the user must run `dynctx mcp login {name}`"
        if self.refusal in (401, 403):
            return f"it answered HTTP {self.refusal}: check its credentials"
        if self.refusal:
            return f"it answered HTTP {self.refusal}"
        if causes and isinstance(causes[0], FileNotFoundError):
            return redact(f"{causes[0].filename} was not found")
        if not causes:
            reason = "it stopped"
        elif isinstance(causes[0], TimeoutError | asyncio.CancelledError):
            reason = "it did not answer in time"
        else:
            reason = redact(str(causes[0]) or type(causes[0]).__name__)[:_ERROR_SHOWN].rstrip(".")
        if self.stderr:
            reason += f". Its last output:\n{redact(self.stderr)[-_STDERR_SHOWN:]}"
        return reason


def _causes(error: BaseException) -> list[BaseException]:
    """Flatten exception groups and chains of causes into one list."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for inner in error.exceptions for cause in _causes(inner)]
    if error.__cause__:
        return [error, *_causes(error.__cause__)]
    return [error]


class _GivenClient(OAuthSteps):
    """Uses the client that an entry names, with whichever authoriser the server names."""

    def __init__(self, client_id: str, secret: str | None) -> None:
        self._client_id = client_id
        self._secret = secret

    async def get_client(self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /) -> RegisteredClient:
        issuer = discovery.authorization_server.issuer
        return RegisteredClient(issuer=issuer, client_id=self._client_id, client_secret=self._secret)


def _auth(url: str, client: OAuthClient | None = None) -> UserAuth:
    """Return an authenticator that sends and refreshes stored tokens. It never opens a browser by itself."""
    store = FileOAuthStore(private_folder(home() / "oauth"), encryption_key=None)
    client = client or OAuthClient()
    settings = ServerSettings(
        scopes=client.scopes.split() if isinstance(client.scopes, str) else client.scopes,
        redirect_uri=f"http://localhost:{client.callback_port}/callback" if client.callback_port else None,
        allow_fixed_redirect_uri=bool(client.callback_port),
    )
    steps = _GivenClient(client.client_id, client.client_secret) if client.client_id else None
    return OAuthApp("dynctx", store=store, steps=steps, server_settings={url: settings}).auth(url, user_id="local")


async def log_in(url: str, client: OAuthClient | None, open_url: OpenUrl) -> None:
    """Have the user authorise us in a browser, and store the tokens."""
    try:
        await authorize_in_browser(_auth(url, client), open_url=open_url)
    except OAuthError as error:
        raise DynctxError(f"The login failed: {error}") from error


async def log_out(url: str) -> None:
    """Delete the stored tokens, without revoking them."""
    await _auth(url).delete_tokens(revoke=False)
