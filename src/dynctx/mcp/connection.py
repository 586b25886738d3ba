"""A live connection to one server. The SDK's client must be entered and left by one task, so it has its own."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import BaseModel, ValidationError

from dynctx.errors import DynctxError
from dynctx.mcp.catalogue import GET_PROMPT, READ_RESOURCE, Catalogue
from dynctx.mcp.config import Entry
from dynctx.mcp.launch import Launch
from dynctx.mcp.listing import ToolFilter, list_catalogue
from dynctx.mcp.replies import Reply, SessionExpired, read_reply
from dynctx.mcp.transports import Transport

_CHANGES = (
    types.ToolListChangedNotification,
    types.ResourceListChangedNotification,
    types.PromptListChangedNotification,
)
_DEBOUNCE_SECONDS = 0.05  # Changes come in bursts.


class Connection:
    """A connection to one server, which starts to connect as soon as it is made.

    Connecting and listing may take `start_timeout` seconds. `on_listed` is given each new catalogue, and `on_lost` the
    reason why the connection ended.
    """

    def __init__(
        self,
        entry: Entry,
        root: Path,
        environment: Mapping[str, str],
        start_timeout: float,
        on_listed: Callable[[Catalogue], None],
        on_lost: Callable[[str], None],
    ) -> None:
        self.settled = asyncio.Event()
        """Set once the server is listed or lost."""
        self._entry = entry
        self._root = root
        self._environment = environment
        self._start_timeout = start_timeout
        self._on_listed = on_listed
        self._on_lost = on_lost
        self._client: Client | None = None
        self._stale = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._ended = False
        self._failure: Exception | None = None
        self._task = asyncio.create_task(self._serve())

    @property
    def usable(self) -> bool:
        return not (self._ended or self._task.done())

    async def call(self, name: str, arguments: dict[str, Any], timeout: float, *, is_tool: bool) -> Reply:
        """Call a tool, read a resource or get a prompt. A timeout or a cancellation is passed on to the server."""
        if not (client := self._client):
            raise DynctxError("The connection was lost. The next call starts it again.")
        try:
            async with asyncio.timeout(timeout):
                result: BaseModel
                if name == READ_RESOURCE and not is_tool:
                    result = await client.read_resource(arguments["uri"])
                elif name == GET_PROMPT and not is_tool:
                    result = await client.get_prompt(arguments["name"], arguments.get("arguments"))
                else:
                    result = await client.call_tool(name, arguments)
        except (TimeoutError, RequestTimeoutError) as error:
            raise DynctxError(f"No answer in {timeout:g} s, so it was cancelled. It may have taken effect.") from error
        except (ConnectionClosedError, SessionNotFoundError, OAuthError) as error:
            self._end(error)
            await asyncio.wait([self._task])
            if isinstance(error, SessionNotFoundError):
                raise SessionExpired("Not called: the server keeps forgetting its session.") from error
            if isinstance(error, OAuthError):
                raise DynctxError("Not called: it was not authorised.") from error
            raise DynctxError("The connection was lost, and the call may have taken effect.") from error
        except (MCPError, ValidationError, RuntimeError) as error:
            status = self._transport.refusal  # The SDK's words for an error page don't give it.
            return Reply([f"{error} (HTTP {status})" if status else str(error)], failed=True)
        return read_reply(result.model_dump(mode="json", by_alias=True, exclude_none=True))

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])

    def _end(self, failure: Exception | None = None) -> None:
        """Ask the connection's task to stop, and remember the first failure."""
        self._ended = True
        self._failure = self._failure or failure
        self._stale.set()

    async def _serve(self) -> None:
        """Connect with each handshake and transport that may fit, and report why the connection ended."""
        launch = self._entry.launch
        assert launch
        # Old local servers hang or crash on the probe for the current protocol, but a new one refuses the old
        # handshake cleanly. Over HTTP the probe is safe.
        modes = ("auto", "legacy") if launch.url else ("legacy", "auto")
        with self._scope:
            failure = await self._attempt(launch, modes[0])
            if not self.settled.is_set() and _refused_handshake(failure):
                failure = await self._attempt(launch, modes[1])
            reason = self._explain(failure)
            if not self.settled.is_set() and self._transport.may_be_sse:
                failure = await self._attempt(launch.model_copy(update={"type": "sse"}), "legacy")
                if self.settled.is_set():  # Otherwise SSE was a wrong guess, and the first reason stands.
                    reason = self._explain(failure)
            self._ended = True
            if not isinstance(self._failure, SessionNotFoundError):  # That is routine, and the caller connects again.
                self._on_lost(reason)
        self.settled.set()

    def _explain(self, failure: Exception | None) -> str:
        return self._transport.explain(self._failure or failure, self._entry.name, self._entry.redact)

    async def _attempt(self, launch: Launch, mode: str) -> Exception | None:
        """Connect, and return only when the connection has ended: with the error, if there was one."""
        self._ended = False
        self._transport = Transport(launch, self._root, self._environment, self._end)
        try:
            await self._stay_connected(mode)
        except Exception as error:
            return error
        finally:
            self._client = None
        return None

    async def _stay_connected(self, mode: str) -> None:
        """List what the server offers, and again after each change, until the connection ends."""
        tool_filter = ToolFilter()
        client = Client(
            self._transport.open(),
            mode=mode,
            client_info=types.Implementation(name="dynctx", version=version("dynctx")),
            message_handler=self._on_message,
            middleware=[tool_filter],
            cache=None,
            validate_tool_results=False,
        )
        with anyio.fail_after(self._start_timeout) as deadline:
            async with client, anyio.create_task_group() as group:
                group.start_soon(self._listen, client)
                while not self._ended:
                    self._stale.clear()
                    catalogue = await list_catalogue(client, tool_filter)
                    self._client = client
                    deadline.deadline = float("inf")
                    self._on_listed(catalogue)
                    self.settled.set()
                    await self._stale.wait()
                    await asyncio.sleep(0 if self._ended else _DEBOUNCE_SECONDS)
                    deadline.deadline = anyio.current_time() + self._start_timeout
                group.cancel_scope.cancel()

    async def _on_message(self, message: Any) -> None:
        """Note a change that the server announces in the way of the older protocol versions."""
        if isinstance(message, _CHANGES):
            self._stale.set()

    async def _listen(self, client: Client) -> None:
        """Subscribe to changes in the way of the current protocol version.

        With an older server, or one that has nothing to announce, the SDK raises. That is ignored.
        """
        with suppress(Exception):
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as changes:
                async for _ in changes:
                    self._stale.set()


def _refused_handshake(error: BaseException | None) -> bool:
    """Return whether the server answered the handshake with an error, as opposed to going away."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_refused_handshake, error.exceptions))
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
