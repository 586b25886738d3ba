"""One session as an editor has it: its prompts, its updates in order, and its questions."""

import asyncio
import base64
import binascii
import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from acp import Client, schema

from dynctx.agent.user_input import UserInput, save_input
from dynctx.errors import DynctxError
from dynctx.events import Event, Result
from dynctx.harness.approvals import Answer, Question
from dynctx.harness.interactive import Interactive
from dynctx.harness.mentions import add_file
from dynctx.policy.actions import Action
from dynctx.serve.updates import Update, Updates, diff_content, text_content
from dynctx.session.running_call import running_call
from dynctx.workspace.images import IMAGE_SUFFIXES
from dynctx.workspace.text import digest


class EditorSession:
    def __init__(self, client: Client) -> None:
        self.cancelled = False
        """Whether the editor has cancelled its last prompt."""
        self._client = client
        self._stack = AsyncExitStack()
        self._turn = asyncio.Lock()
        self._outbox: asyncio.Queue[Update] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None

    async def open(self, root: Path, servers: Sequence[Any], options: Mapping[str, Any]) -> None:
        """The editor's MCP servers are the user's own choice, so they are trusted."""
        given = self._stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json"))  # noqa: SIM115
        json.dump({"mcpServers": {server.name: _entry(server) for server in servers}}, given)
        given.flush()
        configs = [*options.get("mcp_config", ()), given.name]
        self.talk = await self._stack.enter_async_context(
            Interactive(root, self._ask, **{**options, "mcp_config": configs})
        )
        given.close()
        self._updates = Updates(self.talk.session)
        for event in self.talk.past():
            self._pass_on(event, replay=True)
        self._stack.callback(self.talk.session.bus.subscribe(self._pass_on))

    def start_sending(self) -> None:
        """Once the editor knows the session's id. A second call does nothing."""
        if self._sender:
            return
        commands = {"compact": "Summarise the conversation now"}
        commands |= {name: skill.description for name, skill in self.talk.skills().items()}
        listed = [schema.AvailableCommand(name=name, description=text) for name, text in commands.items()]
        self._outbox.put_nowait(schema.AvailableCommandsUpdate(available_commands=listed))
        self._sender = asyncio.create_task(self._send())
        self._stack.callback(self._sender.cancel)

    async def flush(self) -> None:
        self.start_sending()
        assert self._sender
        empty = asyncio.create_task(self._outbox.join())
        try:
            await asyncio.wait([empty, self._sender], return_when=asyncio.FIRST_COMPLETED)
        finally:
            empty.cancel()

    async def prompt(self, blocks: Sequence[Any]) -> Result:
        if self._turn.locked():
            raise DynctxError("This session is still answering a prompt. Wait for it, or cancel it.")
        said = self._said(blocks)
        self.cancelled = False
        self.start_sending()
        async with self._turn:
            try:
                return await self.talk.send(None if said.text == "/compact" else said)
            finally:
                await self.flush()

    async def close(self) -> None:
        """A turn that is going on is cancelled, and ends first."""
        if self._turn.locked():
            self.cancel()
        async with self._turn:
            await self._stack.aclose()

    def cancel(self) -> None:
        """Once for each prompt: a second cancel would interrupt the tidying after the first."""
        if not self.cancelled:
            self.cancelled = True
            self.talk.cancel()

    def _said(self, blocks: Sequence[Any]) -> UserInput:
        session = self.talk.session
        text = "".join(map(self._words, blocks)).strip()
        if not text:
            raise DynctxError("The prompt is empty.")
        said = self.talk.compose(text, {})
        for block in blocks:
            match block:
                case schema.ImageContentBlock():
                    said.add_image(session, _decoded(block.data), "The image")
                case schema.ResourceContentBlock() if (path := _path(block.uri)) and path.exists():
                    add_file(session, said, path)
                case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                    if path := _path(resource.uri):
                        session.permissions.refuse_if_denied(Action("read", str(path)))
                    data = io.BytesIO(resource.text.encode(errors="replace"))
                    said.add_note(save_input(session, data, f"The editor's text of {self._words(block).strip()}"))
                case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                    self._add_blob(said, _decoded(blob.blob), blob)
                case schema.AudioContentBlock():
                    raise DynctxError("dynctx takes no audio.")
        return said

    def _add_blob(self, said: UserInput, data: bytes, blob: schema.BlobResourceContents) -> None:
        session, suffix = self.talk.session, Path(urlparse(blob.uri).path).suffix[:10].lower()
        if (blob.mime_type or "").startswith("image/") or suffix in IMAGE_SUFFIXES:
            said.add_image(session, data, blob.uri)
        else:
            (file := session.context.folder("attached") / f"{digest(data)[:8]}{suffix}").write_bytes(data)
            said.add_note(f"The attachment {blob.uri} ({len(data):,} bytes) is in {session.files.display_path(file)}")

    def _words(self, block: Any) -> str:
        if isinstance(block, schema.TextContentBlock):
            return block.text
        uri = getattr(getattr(block, "resource", block), "uri", None) or ""
        if isinstance(block, schema.ImageContentBlock) or not uri:
            return " [image] "
        lines = f"#{urlparse(uri).fragment}".rstrip("#")
        return f" {f'{self.talk.session.files.display_path(path)}{lines}' if (path := _path(uri)) else uri} "

    def _pass_on(self, event: Event, *, replay: bool = False) -> None:
        for update in self._updates.of(event, replay=replay):
            self._outbox.put_nowait(update)

    async def _send(self) -> None:
        while True:
            await self._client.session_update(session_id=self.talk.session_id, update=await self._outbox.get())
            self._outbox.task_done()

    async def _ask(self, question: Question) -> Answer:
        action = question.action
        shown = "\n".join(filter(None, [question.subject, action.detail, question.folder and f"in {question.folder}"]))
        content = diff_content(action.target, action.detail) if action.kind == "edit" else []
        content += text_content(action.reason if content else f"{shown}\n\n{action.reason}")
        options = [
            schema.PermissionOption(option_id="once", name="Allow once", kind="allow_once"),
            schema.PermissionOption(option_id="always", name=f"Always allow {question.always}", kind="allow_always"),
            schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
        ]
        call_id = running_call().outermost_id or next(reversed(self._updates.running), "shell")
        call = schema.ToolCallUpdate(tool_call_id=call_id, status="pending", content=content)
        await self.flush()
        response = await self._client.request_permission(
            session_id=self.talk.session_id, tool_call=call, options=options if question.always else options[::2]
        )
        if isinstance(response.outcome, schema.DeniedOutcome):  # The turn was cancelled. Word of that may come later.
            self.cancel()
            return Answer("deny")
        chosen = response.outcome.option_id
        if chosen != "deny" and call_id in self._updates.running:
            self._outbox.put_nowait(schema.ToolCallProgress(tool_call_id=call_id, status="in_progress"))
        return Answer("once" if chosen == "once" else "always" if chosen == "always" and question.always else "deny")


def _entry(server: Any) -> dict[str, Any]:
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {each.name: each.value for each in server.env}}
    if not isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
        raise DynctxError(f"The MCP server {server.name} has a transport that dynctx does not speak.")
    return {"type": server.type, "url": server.url, "headers": {each.name: each.value for each in server.headers}}


def _path(uri: str) -> Path | None:
    parts = urlparse(uri)
    return Path(unquote(parts.path).replace("\0", "")) if parts.scheme == "file" else None


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except binascii.Error as error:
        raise DynctxError("An attachment is not valid base64.") from error
