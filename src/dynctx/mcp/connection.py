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
from dynctx.mcp.listing import ToolSieve, list_catalogue
from dynctx.mcp.replies import Reply, SessionExpired, read_reply
from dynctx.mcp.transports import Transport

_CHANGES = (
    types.ToolListChangedNotification,
    types.ResourceListChangedNotification,
    types.PromptListChangedNotification,
)


class Connection:
    def __init__(
        self,
        entry: Entry,
        root: Path,
        environment: Mapping[str, str],
        patience: float,
        on_listed: Callable[[Catalogue], None],
        on_lost: Callable[[str], None],
    ) -> None:
        """Starts to connect. `patience` is the seconds that connecting and listing may take."""
        self.settled = asyncio.Event()
        """Set once the server is listed or lost."""
        self._entry = entry
        self._root = root
        self._environment = environment
        self._patience = patience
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
        """A timeout or a cancel is passed on to the server."""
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
        self._ended, self._failure = True, self._failure or failure
        self._stale.set()

    async def _serve(self) -> None:
        launch = self._entry.launch
        assert launch
        # Old local servers hang or crash on the probe for the current protocol, but a new one refuses the old
        # handshake cleanly. Over HTTP the probe is safe.
        first, second = ("auto", "legacy") if launch.url else ("legacy", "auto")
        with self._scope:
            failure = await self._attempt(launch, first)
            if not self.settled.is_set() and _refused_handshake(failure):
                failure = await self._attempt(launch, second)
            reason = self._explain(failure)
            if not self.settled.is_set() and self._transport.may_be_sse:
                failure = await self._attempt(launch.model_copy(update={"type": "sse"}), "legacy")
                reason = self._explain(failure) if self.settled.is_set() else reason
            self._ended = True
            if not isinstance(self._failure, SessionNotFoundError):  # That is routine, and the caller connects again.
                self._on_lost(reason)
        self.settled.set()

    def _explain(self, failure: Exception | None) -> str:
        return self._transport.explain(self._failure or failure, self._entry.name, self._entry.redact)

    async def _attempt(self, launch: Launch, mode: str) -> Exception | None:
        """Lasts as long as the connection does."""
        self._ended = False
        self._transport = Transport(launch, self._root, self._environment, self._end)
        try:
            await self._hold(mode)
        except Exception as error:
            return error
        finally:
            self._client = None
        return None

    async def _hold(self, mode: str) -> None:
        sieve = ToolSieve()
        client = Client(
            self._transport.open(),
            mode=mode,
            client_info=types.Implementation(name="dynctx", version=version("dynctx")),
            message_handler=self._on_message,
            middleware=[sieve],
            cache=None,
            validate_tool_results=False,
        )
        with anyio.fail_after(self._patience) as deadline:
            async with client, anyio.create_task_group() as group:
                group.start_soon(self._listen, client)
                while not self._ended:
                    self._stale.clear()
                    catalogue = await list_catalogue(client, sieve)
                    self._client, deadline.deadline = client, float("inf")
                    self._on_listed(catalogue)
                    self.settled.set()
                    await self._stale.wait()
                    await asyncio.sleep(0.05 * (not self._ended))  # Changes come in bursts.
                    deadline.deadline = anyio.current_time() + self._patience
                group.cancel_scope.cancel()

    async def _on_message(self, message: Any) -> None:
        """How the older protocol versions tell of changes."""
        if isinstance(message, _CHANGES):
            self._stale.set()

    async def _listen(self, client: Client) -> None:
        """How the current version does. An older server, or one with nothing to tell, raises here."""
        with suppress(Exception):
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as changes:
                async for _ in changes:
                    self._stale.set()


def _refused_handshake(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_refused_handshake, error.exceptions))
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
