"""Calling MCP tools under the session's policy: through the one `mcp` tool, a tool for each, or the shell."""

import asyncio
import json
import mimetypes
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic_ai import Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import BinaryContent

from dynctx.errors import DynctxError
from dynctx.mcp.catalogue import ToolSpec
from dynctx.mcp.replies import Reply
from dynctx.mcp.server import Server, find_server
from dynctx.policy.actions import Action
from dynctx.session.call_hooks import CallHooks
from dynctx.session.permissions import Denied
from dynctx.session.running_call import running
from dynctx.session.session import Session
from dynctx.tools.base import Traits, tool
from dynctx.workspace.images import load_picture

DESCRIPTION = "Call an MCP server's tool. A wrong call returns the right signature."

_COMBINATORS = ("anyOf", "oneOf", "allOf")

# Models often write an object of no fixed shape as a string of JSON.
_Arguments = Annotated[dict[str, Any], BeforeValidator(lambda v: json.loads(v or "{}") if isinstance(v, str) else v)]


class McpCaller:
    """Calls the tools of a session's servers, once policy allows it."""

    def __init__(
        self, session: Session, servers: Mapping[str, Server], may_call: Callable[[str], bool] = lambda _: True
    ) -> None:
        self._may_call = may_call
        self._session = session
        self._servers = servers

    async def for_model(self, server: str, name: str, arguments: dict[str, Any]) -> Any:
        """Return a call's text and images. Each attachment is also saved as a file."""
        reply = await self._call(server, name, arguments)
        texts = list(reply.texts)
        images = []
        for media_type, data in reply.attachments:
            place = self._session.files.display_path(self._save(media_type, data))
            texts.append(f"[{media_type[:60]}, {len(data):,} bytes: {place}]")
            if media_type.startswith("image/") and self._session.limits.takes_images:
                try:
                    picture = await asyncio.to_thread(load_picture, data, "It")
                    images.append(BinaryContent(picture.data, media_type=picture.media_type))
                except DynctxError as error:
                    texts.append(str(error))
        return ["\n".join(texts), *images] if images else "\n".join(texts)

    async def for_shell(self, server: str, name: str, arguments: dict[str, Any]) -> str:
        """Return a call's text for a pipe. The user's hooks see it as they would the model's own call."""
        with running("") as call:
            given: dict[str, Any] = {"server": server, "tool": name, "arguments": arguments}
            hooks = CallHooks(self._session, call, "mcp", given)
            reply = await self._call(server, name, (await hooks.before() or given)["arguments"])
            text = reply.piped(str(self._save(*attachment)) for attachment in reply.attachments)
            return await hooks.after(text, failed=False) or text

    async def _call(self, server_name: str, name: str, arguments: dict[str, Any]) -> Reply:
        server = find_server(self._servers, server_name)
        target = f"{server.name}/{name}"
        if not self._may_call(target):
            raise Denied(f"Denied: {target} is not among your tools.")
        detail = json.dumps(arguments, ensure_ascii=False)
        self._session.permissions.refuse_if_denied(Action("mcp", target, read_only=True))
        spec = await server.tool(name, arguments)
        await self._session.permit(Action("mcp", target, detail, read_only=spec.read_only))
        reply = await server.call(name, arguments)
        if reply.failed:
            raise DynctxError(reply.text or f"{target} failed, and gave no reason.")
        return reply

    def _save(self, media_type: str, data: bytes) -> Path:
        path = self._session.outputs.new().with_suffix(mimetypes.guess_extension(media_type) or ".bin")
        path.write_bytes(data)
        self._session.outputs.enforce_quota()
        return path


@tool(DESCRIPTION, subject=("server", "tool"), asks_permission=True, from_strategy=True)
async def mcp(caller: McpCaller, server: str, tool: str, arguments: _Arguments | None = None) -> Any:
    return await caller.for_model(server, tool, arguments or {})


def direct_tool(caller: McpCaller, server: str, spec: ToolSpec, name: str, *, deferred: bool) -> Tool[Any]:
    """Return one MCP tool as a tool of its own, with its whole schema, under `name`."""

    async def call(**arguments: Any) -> Any:
        try:
            return await caller.for_model(server, spec.name, arguments)
        except DynctxError as error:
            raise ToolFailed(str(error)) from error

    direct = Tool[Any].from_schema(call, name, spec.description, _flattened(spec.parameters), sequential=True)
    direct.metadata = Traits(asks_permission=True).as_metadata()
    direct.strict = False
    direct.defer_loading = deferred
    return direct


def _flattened(schema: dict[str, Any]) -> dict[str, Any]:
    """Merge a union at the top of a schema, which providers refuse. Calls are still checked against the real one."""
    branches = [branch for key in _COMBINATORS for branch in schema.get(key, ()) if isinstance(branch, dict)]
    properties = {name: field for part in (*branches, schema) for name, field in part.get("properties", {}).items()}
    return {key: value for key, value in schema.items() if key not in _COMBINATORS} | {"properties": properties}
