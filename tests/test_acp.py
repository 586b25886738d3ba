"""`dynctx serve acp`, through the SDK's own client."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest
from acp import RequestError, schema, spawn_agent_process
from loopback import Failure, call, say
from support import DYNCTX, write


class Editor:
    def __init__(self):
        self.updates, self.questions, self.choices = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        if not self.choices:
            await self.agent.cancel(session_id=session_id)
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
    editor = Editor()
    async with spawn_agent_process(editor, *DYNCTX, "serve", "acp", env=dict(os.environ)) as (editor.agent, _):
        hello = await editor.agent.initialize(protocol_version=1)
        assert (hello.protocol_version, hello.agent_capabilities.load_session) == (1, True)
        yield editor


async def test_a_session_with_calls_and_permissions_is_listed_and_loaded_again(project, provider):
    write(project / "a.py", "x = 1\n")
    async with connected() as editor:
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
        assert [update.status for update in editor.of("tool_call_update")] == ["completed"] * 3 + ["failed"]
        asked, first = editor.questions[0][0], editor.of("tool_call")[0]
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
    time = schema.McpServerStdio(name="clock", command=sys.executable, args=["-m", "mcp_server_time"], env=[])
    async with connected() as editor:
        with pytest.raises(RequestError, match="no sessions"):
            await editor.agent.load_session(cwd=str(project), session_id="missing", mcp_servers=[])
        session = (await editor.agent.new_session(cwd=str(project), mcp_servers=[time])).session_id
        with pytest.raises(RequestError):
            await editor.agent.load_session(cwd=str(project.parent), session_id=session, mcp_servers=[])
        provider.play(call("shell", command="touch asked"))
        assert await editor.prompt(session, "Go.") == "cancelled"
        assert not (project / "asked").exists()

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
