"""`dynctx serve acp`, through the SDK's own client."""

import asyncio
import base64
import io
import os
import socket
import sys
from contextlib import asynccontextmanager

import pytest
from acp import RequestError, connect_to_agent, run_agent, schema, spawn_agent_process
from loopback import Failure, Reply, call, say
from loopback.requests import Request
from loopback.streams import Stopped
from PIL import Image
from support import DYNCTX, write

from dynctx.serve.acp import _Agent


class Editor:
    def __init__(self):
        self.updates = []
        self.questions = []
        self.choices = []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        if not self.choices:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        kind = self.choices.pop(0)
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind):
        return "".join(update.content.text for update in self.of(kind))

    async def prompt(self, session, text, *more):
        blocks = [schema.TextContentBlock(type="text", text=text), *more]
        return (await self.agent.prompt(session_id=session, prompt=blocks)).stop_reason


@asynccontextmanager
async def connected():
    """To an agent in this process."""
    editor = Editor()
    agent = _Agent({})
    (ours, to_agent), (theirs, to_us) = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    serving = asyncio.create_task(run_agent(agent, to_us, theirs))
    editor.agent = connect_to_agent(editor, to_agent, ours)
    try:
        await editor.agent.initialize(protocol_version=1)
        yield editor
    finally:
        await editor.agent.close()
        to_agent.close()
        await serving
        to_us.close()
        await asyncio.gather(*map(agent.close_session, list(agent.sessions)))


@asynccontextmanager
async def spawned():
    editor = Editor()
    async with spawn_agent_process(editor, *DYNCTX, "serve", "acp", env=dict(os.environ)) as (editor.agent, _):
        hello = await editor.agent.initialize(protocol_version=1)
        assert (hello.protocol_version, hello.agent_capabilities.load_session) == (1, True)
        yield editor


async def test_a_session_with_calls_and_permissions_is_listed_and_loaded_again(project, provider):
    write(project / "a.py", "x = 1\n")
    async with spawned() as editor:
        session = (await editor.agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        editor.choices = ["allow_once", "allow_always", "reject_once"]
        provider.play(
            call("edit", path="a.py", old="1", new="2"),
            call("shell", command="touch b"),
            call("shell", command="touch c"),
            call("shell", command="rm b"),
            say("All done.", thinking="Hm."),
        )
        assert await editor.prompt(session, "Change it.") == "end_turn"
        assert (editor.text("agent_message_chunk"), editor.text("agent_thought_chunk")) == ("All done.", "Hm.")
        assert [update.kind for update in editor.of("tool_call")] == ["edit", "execute", "execute", "execute"]
        assert [update.status for update in editor.of("tool_call_update")] == [
            *["in_progress", "completed"] * 2,
            "completed",
            "failed",
        ]
        assert [asked.status for asked, _ in editor.questions] == ["pending"] * 3
        asked = editor.questions[0][0]
        first = editor.of("tool_call")[0]
        assert (asked.tool_call_id, first.locations[0].path) == (first.tool_call_id, str(project / "a.py"))
        assert (asked.content[0].old_text, asked.content[0].new_text) == ("x = 1\n", "x = 2\n")
        assert editor.of("usage_update")[-1].cost.amount > 0
    assert sorted(path.name for path in project.iterdir()) == ["a.py", "b", "c"]
    async with connected() as editor:
        listed = (await editor.agent.list_sessions(cwd=str(project))).sessions
        assert [(each.session_id, each.title) for each in listed] == [(session, "Change it.")]
        await editor.agent.load_session(cwd=str(project), session_id=session, mcp_servers=[])
        assert (editor.text("user_message_chunk"), editor.text("agent_message_chunk")) == ("Change it.", "All done.")
        assert len(editor.of("tool_call")) == 4
        await editor.prompt(session, "And now?")
        assert "All done." in provider.last.text


async def test_cancel_errors_modes_attachments_and_the_editors_servers(project, provider):
    literal = [schema.EnvVariable(name="PASSWORD", value="${NOT_A_VARIABLE}")]
    time = schema.McpServerStdio(name="clock", command=sys.executable, args=["-m", "mcp_server_time"], env=literal)
    async with connected() as editor:
        session = (await editor.agent.new_session(cwd=str(project), mcp_servers=[time])).session_id
        provider.play(call("shell", command="touch asked"))
        assert await editor.prompt(session, "Go.") == "cancelled"
        assert (len(provider.requests), (project / "asked").exists()) == (1, False)

        await editor.agent.set_session_mode(session_id=session, mode_id="full")
        provider.play(call("shell", command="touch began; sleep 60"))
        turn = asyncio.create_task(editor.prompt(session, "Go."))
        while not (project / "began").exists():
            await asyncio.sleep(0.02)
        await editor.agent.cancel(session_id=session)
        assert await turn == "cancelled"

        provider.play(Failure(401, "bad key"))
        with pytest.raises(RequestError, match="bad key"):
            await editor.prompt(session, "Go.")

        link = schema.ResourceContentBlock(type="resource_link", name="x", uri=write(project / "a b", "saved").as_uri())
        buffer = schema.TextResourceContents(uri=(project / "new.py").as_uri(), text="unsaved")
        provider.play(call("mcp", server="clock", tool="get_current_time", arguments={"timezone": "UTC"}))
        await editor.prompt(session, "See", link, schema.EmbeddedResourceContentBlock(type="resource", resource=buffer))
        assert "a b reads:\nsaved" in provider.last.text
        assert "unsaved" in provider.last.text
        assert "UTC" in provider.last.results[-1]
        blob = schema.BlobResourceContents(uri="file:///x.pdf", blob="JVBERg==")
        await editor.prompt(session, "See", schema.EmbeddedResourceContentBlock(type="resource", resource=blob))
        assert "(4 bytes) is in $CTX/attached/" in provider.last.text


async def test_error_codes_the_output_limit_a_close_in_mid_turn_and_a_replayed_image(project, provider):
    async def code(request):
        with pytest.raises(RequestError) as caught:
            await request
        return caught.value.code

    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    image = schema.ImageContentBlock(
        type="image", mime_type="image/png", data=base64.b64encode(buffer.getvalue()).decode()
    )
    async with connected() as editor:
        agent = editor.agent
        session = (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        provider.play(say("Half", out_of_tokens=True), Reply(out_of_tokens=True), say("Whole."))
        assert [await editor.prompt(session, "Go.") for _ in range(3)] == ["max_tokens", "max_tokens", "end_turn"]

        assert await code(agent.load_session(cwd=str(project), session_id=session[:-1], mcp_servers=[])) == -32002
        assert await code(agent.load_session(cwd=str(project.parent), session_id=session, mcp_servers=[])) == -32002
        assert await code(agent.load_session(cwd=".", session_id=session, mcp_servers=[])) == -32602
        assert await code(agent.list_sessions(cwd=".")) == -32602

        provider.play(say("Well, then", cut_after="Well", cut_by="hang"))
        turn = asyncio.create_task(editor.prompt(session, "See", image))
        await asyncio.to_thread(provider.hanging.wait, 30)
        await agent.close_session(session_id=session)
        assert await turn == "cancelled"
        assert await code(editor.prompt(session, "Go.")) == -32002

        await agent.load_session(cwd=str(project), session_id=session, mcp_servers=[])
        assert editor.of("user_message_chunk")[-1].content.data == image.data


async def test_a_refusal_and_a_missing_key_have_the_protocols_own_answers(project, provider, monkeypatch):
    async with connected() as editor:
        session = (await editor.agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        provider.play(Stopped("Well,", reason="refusal"))
        assert await editor.prompt(session, "Go.") == "refusal"
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.delenv("OPENAI_API_KEY")
        with pytest.raises(RequestError, match="ANTHROPIC_API_KEY") as caught:
            await editor.agent.new_session(cwd=str(project), mcp_servers=[])
        assert caught.value.code == RequestError.auth_required().code


async def test_call_ids_that_a_provider_repeats_are_distinct_for_the_editor(project, provider, monkeypatch):
    monkeypatch.setattr(Request, "check", lambda _: None)  # Such a provider accepts its own ids.

    def reply(_):
        provider._count = 0
        return call("read", path=".")

    async with connected() as editor:
        session = (await editor.agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        provider.play(reply, reply)
        await editor.prompt(session, "Go.")
        started = [update.tool_call_id for update in editor.of("tool_call")]
        assert len(set(started)) == 2
        assert [update.tool_call_id for update in editor.of("tool_call_update")] == started
