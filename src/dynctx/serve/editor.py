"""This module runs one session for an editor: its prompts, its updates in order, and its questions."""

import asyncio
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from acp import Client, schema

from dynctx.errors import DynctxError
from dynctx.events import Event, Result
from dynctx.harness.approvals import Answer, Question
from dynctx.harness.harness import compact_focus
from dynctx.harness.interactive import Interactive
from dynctx.serve.prompts import compose_prompt
from dynctx.serve.updates import Content, Update, Updates, diff_content, text_content
from dynctx.session.running_call import running_call

_NO_CALL = "shell"
"""The call id under which a background job asks for permission while no call is running."""


class EditorSession:
    """Connects one harness to an Agent Client Protocol client."""

    def __init__(self, client: Client) -> None:
        self.cancelled = False
        """Whether the editor has cancelled its last prompt."""
        self._client = client
        self._stack = AsyncExitStack()
        self._turn = asyncio.Lock()
        self._outbox: asyncio.Queue[Update] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None

    async def open(self, root: Path, servers: Sequence[Any], options: Mapping[str, Any]) -> None:
        """Open the session and queue its past. The editor's MCP servers are the user's choice, so are trusted."""
        config_file = self._stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json"))  # noqa: SIM115
        entries = {server.name: _server_entry(server) | {"literal": True} for server in servers}
        json.dump({"mcpServers": entries}, config_file)
        config_file.flush()
        configs = [*options.get("mcp_config", ()), config_file.name]
        self.harness = await self._stack.enter_async_context(
            Interactive(root, self._ask, **{**options, "mcp_config": configs})
        )
        config_file.close()
        self._updates = Updates(self.harness.session)
        for event in self.harness.past():
            self._queue_updates(event, replay=True)
        self._stack.callback(self.harness.session.bus.subscribe(self._queue_updates))

    def start_sending(self) -> None:
        """Start sending updates, once the editor knows the session's id. A second call does nothing."""
        if self._sender:
            return
        commands = {"compact": "Summarise the conversation now"}
        commands |= self.harness.composer.descriptions()
        takes = schema.UnstructuredCommandInput(hint="arguments")
        listed = [schema.AvailableCommand(name=name, description=text, input=takes) for name, text in commands.items()]
        self._outbox.put_nowait(schema.AvailableCommandsUpdate(available_commands=listed))
        self._sender = asyncio.create_task(self._send())
        self._stack.callback(self._sender.cancel)

    async def flush(self) -> None:
        """Wait until every queued update is sent, or sending has failed."""
        self.start_sending()
        assert self._sender
        empty = asyncio.create_task(self._outbox.join())
        try:
            await asyncio.wait([empty, self._sender], return_when=asyncio.FIRST_COMPLETED)
        finally:
            empty.cancel()

    async def prompt(self, blocks: Sequence[Any]) -> Result:
        """Run one turn, or a summary for `/compact`, and return once its updates are sent."""
        if self._turn.locked():
            raise DynctxError("This session is still answering a prompt. Wait for it, or cancel it.")
        is_text = len(blocks) == 1 and isinstance(blocks[0], schema.TextContentBlock)
        focus = compact_focus(blocks[0].text) if is_text else None
        message = compose_prompt(self.harness, blocks) if focus is None else None
        self.cancelled = False
        self.start_sending()
        async with self._turn:
            try:
                return await self.harness.send(message, focus or "")
            finally:
                await self.flush()

    async def close(self) -> None:
        """Close the session, after cancelling any turn and waiting for it to end."""
        if self._turn.locked():
            self.cancel()
        async with self._turn:
            await self._stack.aclose()

    def cancel(self) -> None:
        """Cancel the turn, at most once, as a second cancel would interrupt the cleanup after the first."""
        if not self.cancelled:
            self.cancelled = True
            self.harness.cancel()

    def _queue_updates(self, event: Event, *, replay: bool = False) -> None:
        for update in self._updates.of(event, replay=replay):
            self._outbox.put_nowait(update)

    async def _send(self) -> None:
        while True:
            await self._client.session_update(session_id=self.harness.session_id, update=await self._outbox.get())
            self._outbox.task_done()

    async def _ask(self, question: Question) -> Answer:
        """Put a permission question to the editor, after the updates that came before it."""
        call_id = running_call().outermost_id or next(reversed(self._updates.running), _NO_CALL)
        shown_id = self._updates.id_of(call_id)
        call = schema.ToolCallUpdate(tool_call_id=shown_id, status="pending", content=_question_content(question))
        await self.flush()
        response = await self._client.request_permission(
            session_id=self.harness.session_id, tool_call=call, options=_permission_options(question)
        )
        if isinstance(response.outcome, schema.DeniedOutcome):  # The turn was cancelled. Word of that may come later.
            self.cancel()
            return Answer("deny")
        chosen = response.outcome.option_id
        if chosen != "deny" and call_id in self._updates.running:
            self._outbox.put_nowait(schema.ToolCallProgress(tool_call_id=shown_id, status="in_progress"))
        if chosen == "once":
            return Answer("once")
        if chosen == "always" and question.always:
            return Answer("always")
        return Answer("deny")


def _question_content(question: Question) -> list[Content]:
    """Return what the editor shows with a permission request: the diff or else the target, and the reason."""
    action = question.action
    if action.kind == "edit" and (diff := diff_content(action.target, action.detail)):
        return diff + text_content(action.reason)
    folder = f"in {question.folder}" if question.folder else ""
    shown = "\n".join(line for line in (question.subject, action.detail, folder) if line)
    return text_content(f"{shown}\n\n{action.reason}")


def _permission_options(question: Question) -> list[schema.PermissionOption]:
    options = [schema.PermissionOption(option_id="once", name="Allow once", kind="allow_once")]
    if question.always:
        name = f"Always allow {question.always}"
        options.append(schema.PermissionOption(option_id="always", name=name, kind="allow_always"))
    options.append(schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"))
    return options


def _server_entry(server: Any) -> dict[str, Any]:
    """Return an editor's MCP server as an entry of `mcpServers`."""
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {each.name: each.value for each in server.env}}
    if not isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
        raise DynctxError(f"The MCP server {server.name} has a transport that dynctx does not speak.")
    return {"type": server.type, "url": server.url, "headers": {each.name: each.value for each in server.headers}}
