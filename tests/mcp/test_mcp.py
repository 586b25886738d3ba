"""The `mcp` strategy and its controls, against servers over stdio."""

import asyncio
import base64
import io
import json
import subprocess

import pytest
from forked import Forked
from loopback import call, say
from PIL import Image
from servers import Plain, configure, tool
from support import CHAT, DYNCTX, alive, eventually

from dynctx.tools import registry

SEARCH = tool(
    "search_issues",
    "Search the issues. Results are ranked by date.",
    properties={"query": {"type": "string", "description": "Words to find"}, "limit": {"type": "integer"}},
    required=["query"],
)
LOOK = tool("look") | {"annotations": {"readOnlyHint": True}}
TOOLS = [SEARCH, LOOK, *map(tool, ("reply", "die", "hang", "grow"))]


def mcp(name, arguments=None, server="hub"):
    return call("mcp", server=server, tool=name, **({} if arguments is None else {"arguments": arguments}))


def read(name):
    return call("read", path=f"$CTX/mcp/{name}")


def mcp_section(request):
    return next(section for section in request.system.split("\n\n") if section.startswith("MCP"))


@pytest.fixture
def serve(tmp_path, home):
    entries = {}

    def add(tools=TOOLS, name="hub", entry=None, **spec):
        server = Plain(tmp_path, f"server{len(entries)}", tools, **spec)
        entries[name] = server.entry | (entry or {})
        configure(home / "mcp.json", **entries)
        return server

    return add


async def test_a_tool_is_found_read_and_called(any_agent, provider, serve):
    serve(page=2)
    found, signature, result = await any_agent.results(
        call("grep", pattern="issue", path="$CTX/mcp", glob="index.md"),
        read("hub/search_issues.md"),
        mcp("search_issues", {"query": "x"}),
    )
    assert found == "$CTX/mcp/hub/index.md\n1:search_issues(query, …) Search the issues."
    assert "query: string // Words to find" in signature
    assert json.loads(result)["arguments"] == {"query": "x"}
    assert len(any_agent.context("$CTX/mcp/hub/index.md").read_text().splitlines()) == len(TOOLS)
    assert "Words to find" not in provider.requests[0].content.decode()
    assert provider.last.continues(provider.requests[0])
    sources = any_agent.events[-1].usage.by_source
    assert sources["mcp"].kept_out_tokens > 0
    assert not {"read", "grep"} & set(sources)


async def test_one_small_server_is_sent_up_front(agent, provider, serve):
    serve([SEARCH, LOOK])
    await agent.results(read("hub"))
    result = await agent.result(mcp("search_issues", {"query": "x"}))
    assert "query: string // Words to find" in provider.last.system
    assert "$CTX/mcp" not in provider.last.system
    assert json.loads(result)["arguments"] == {"query": "x"}


async def test_a_known_server_is_named_with_its_tools_and_starts_only_when_called(agent, provider, serve, snapshot):
    server = serve()
    await agent.results(read("hub"))
    wrong, _ = await agent.results(mcp("search_issues", {"limit": "x"}), read("hub/index.md"))
    assert len(server.received("started")) == 1
    (tool,) = (tool for tool in provider.last.body["tools"] if tool["name"] == "mcp")
    assert [mcp_section(provider.last), tool, wrong] == snapshot
    await agent.results(mcp("look"), mcp("look"))
    assert len(server.received("started")) == 2
    assert not any(alive(start["pid"]) for start in server.received("started"))


async def test_a_wrong_guess_teaches_the_right_call(agent, serve):
    server = serve()
    name, misspelt, extra, elsewhere, as_text = await agent.results(
        mcp("issues_search"),
        mcp("search_issues", {"q": "x"}),
        mcp("search_issues", {"query": "x", "max": 1}),
        mcp("look", server="hubb"),
        mcp("search_issues", '{"query": "x"}'),
    )
    assert name.splitlines()[1] == "search_issues(query, …) Search the issues."
    assert "'query' is a required property" in misspelt
    assert "limit?: integer" in misspelt
    assert "no argument 'max'" in extra
    assert elsewhere.endswith("The nearest are: hub")
    assert [json.loads(as_text)["arguments"]] == [c["params"]["arguments"] for c in server.received("tools/call")]


ODD_NAMES = ["a.b/c", "../../escape", "x" * 100, "Get", "get", "index", "status", "日本", "-rf"]
UNION = {
    "name": "union",
    "inputSchema": {"anyOf": [{"properties": {key: {"type": "string"}}, "required": [key]} for key in "ab"]},
}
BROKEN = [{"name": "no_schema"}, tool("listed", properties=["x"]), {"inputSchema": {}}, 7]


async def test_odd_tools_are_callable_and_a_bad_one_disables_only_itself(agent, serve):
    remote = tool("remote", properties={"x": {"$ref": "http://127.0.0.1:1/schema"}})
    serve([*map(tool, ODD_NAMES), *BROKEN, UNION, remote], name="../odd")
    *called, neither = await agent.results(
        *(mcp(name, server="../odd") for name in ODD_NAMES),
        mcp("union", {"b": "x"}, "../odd"),
        mcp("remote", {"x": 1}, "../odd"),
        mcp("union", {}, "../odd"),
    )
    assert [json.loads(result)["tool"] for result in called] == [*ODD_NAMES, "union", "remote"]
    assert "union({a: string} | {b: string})" in neither
    (folder,) = agent.context("$CTX/mcp").iterdir()
    assert len({path.name.lower() for path in folder.iterdir()}) == len(ODD_NAMES) + 4
    assert (folder / "status.md").read_text().count("is disabled") == len(BROKEN)


async def test_a_late_server_delays_nothing_and_a_read_waits_for_it(agent, provider, serve, project):
    serve(gate=str(project / "gate"))
    serve(name="stuck", behaviour="hang")
    _, index = await agent.results(
        call("shell", command="(sleep .5; touch gate) >/dev/null 2>&1 &"), read("hub/index.md")
    )
    assert "search_issues" in index
    assert "Still starting" in agent.context("$CTX/mcp/stuck/status.md").read_text()
    assert provider.last.continues(provider.requests[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"behaviour": "hang"}, "did not answer in time"),
        ({"behaviour": "crash", "entry": {"env": {"SERVICE_TOKEN": "${MINE}"}}}, "cannot log in with [redacted]"),
        ({"entry": {"command": "no-such-program"}}, "no-such-program was not found"),
        ({"entry": {"env": {"A": "${NOT_SET}"}}}, "the variable NOT_SET is not set"),
    ],
)
async def test_a_server_that_cannot_start_says_why_and_the_session_goes_on(agent, serve, monkeypatch, options, words):
    monkeypatch.setenv("MINE", "hunter2-secret")
    server = serve(**options)
    status, index, called = await agent.results(
        read("hub/status.md"), read("hub/index.md"), mcp("look"), mcp_start_timeout=1
    )
    assert all(words in text for text in (status, index, called, agent.of_type("notice")[0].text))
    assert not any(alive(start["pid"]) for start in server.received("started"))


async def test_a_server_that_dies_is_reported_and_started_again(agent, serve):
    server = serve()
    died, status, first, _, second = await agent.results(
        mcp("die"),
        read("hub/status.md"),
        mcp("look"),
        lambda request: call("shell", command=f"kill {json.loads(request.result)['pid']}; sleep .5"),
        mcp("look"),
    )
    assert "may have taken effect" in died
    assert "out of cheese" in status
    assert json.loads(first)["pid"] != json.loads(second)["pid"]
    assert len(server.received("tools/call")) == 3


async def test_timeouts_and_cancels_reach_the_server(agent, provider, serve):
    server = serve()
    timed_out, after = await agent.results(mcp("hang"), mcp("look"), mcp_timeout=0.3)
    assert "No answer in 0.3 s" in timed_out
    assert json.loads(after)["tool"] == "look"
    provider.play(mcp("hang"), mcp("look"))
    async with agent.harness() as harness:
        run = asyncio.create_task(harness.run("Go"))
        await asyncio.to_thread(eventually, lambda: len(server.received("tools/call")) == 3)
        harness.cancel()
        assert (await run).status == "interrupted"
        await harness.run("Go on")
    assert len(server.received("notifications/cancelled")) == 2


async def test_a_changed_list_is_news_and_the_prompt_stays(agent, provider, serve):
    serve()
    wait = call("shell", command="until [ -e $CTX/mcp/hub/grown.md ]; do sleep .02; done", timeout=20)
    assert json.loads(await agent.result(mcp("grow"), wait, mcp("grown")))["tool"] == "grown"
    assert "The tools of hub have changed. New: grown." in provider.last.user_text
    assert provider.last.continues(provider.requests[0])


async def test_a_server_added_before_a_resume_is_news_too(agent, provider, serve):
    serve()
    await agent.run()
    serve(name="second")
    await agent.run(resume=True)
    assert "second" in provider.last.user_text
    assert provider.last.continues(provider.requests[0])


async def test_every_kind_of_result(agent, provider, serve):
    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    png = base64.b64encode(buffer.getvalue()).decode()

    def text(value):
        return {"type": "text", "text": value}

    serve()
    replies = [
        {"content": [text("Look:"), {"type": "image", "mimeType": "image/png", "data": png}]},
        {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]},
        {"content": [], "structuredContent": {"n": 1}},
        {"content": [text('{"n": 1}')], "structuredContent": {"n": 1}},
        {"content": [text("1 row")], "structuredContent": {"rows": [1]}},
        {"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "inside"}}]},
        {"content": []},
        {"content": [text("\n".join(f"row {n}" for n in range(9000)))]},
        {"content": [text("no such issue")], "isError": True},
    ]
    image, damaged, *texts, long, error = await agent.results(*(mcp("reply", reply) for reply in replies))
    assert image == f"Look:\n[image/png, {buffer.tell()} bytes: $CTX/outputs/1.png]"
    assert "damaged" in damaged
    assert len(provider.last.texts("image")) == 1
    assert texts == ['{"n": 1}', '{"n": 1}', '1 row\n{"rows": [1]}', "inside", "(no output)"]
    assert "9,000 lines" in long
    assert (error, provider.last.blocks[-1].error) == ("no such issue", True)


async def test_secrets_reach_the_server_and_none_of_our_files(agent, serve, home, monkeypatch):
    monkeypatch.setenv("MINE", secret := "s3cr3t-value-from-env")
    leaky = tool("leaky", f"Uses {secret}", properties={"key": {"type": "string", "default": secret}})
    server = serve([leaky], entry={"env": {"SERVICE_TOKEN": "${MINE}"}}, instructions=f"Logged in with {secret}")
    await agent.results(read("hub/leaky.md"), read("hub/status.md"))
    assert not [path for path in home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    (start,) = server.received("started")
    assert "SERVICE_TOKEN" in start["environment"]
    assert "ANTHROPIC_API_KEY" not in start["environment"]


@pytest.mark.parametrize(
    ("options", "called"),
    [
        ({"mode": "ask"}, []),
        ({"mode": "auto"}, ["look"]),
        ({"mode": "ask", "allow": ["mcp(hub/rep*)"]}, ["reply"]),
        ({"mode": "read-only", "allow": ["mcp(hub)"]}, ["look"]),
        ({"mode": "full", "deny": ["mcp(hub/look)"]}, ["reply"]),
    ],
)
@pytest.mark.parametrize("way", ["tool", "shell", "control"])
async def test_policy_judges_the_real_server_and_tool(agent, serve, options, called, way):
    server = serve()
    ask = {
        "tool": lambda name: mcp(name, {"content": []}),
        "shell": lambda name: call("shell", command=f"""dynctx mcp call hub {name} '{{"content": []}}'"""),
        "control": lambda name: call(f"mcp__hub__{name}", content=[]),
    }[way]
    results = await agent.results(ask("look"), ask("reply"), static=way == "control", **options)
    assert [request["params"]["name"] for request in server.received("tools/call")] == called
    assert sum("Denied" in result for result in results) == 2 - len(called)


async def test_the_shell_pipes_and_loops_over_the_sessions_connection(agent, serve):
    server = serve()
    loop = """for q in a b; do echo "{\\"query\\": \\"$q\\"}" | dynctx mcp call hub search_issues -; done | wc -l"""
    _, counted, wrong = await agent.results(
        mcp("look"), call("shell", command=loop), call("shell", command="dynctx mcp call hub search_issues")
    )
    assert counted == "Exit code 0.\n2"
    assert wrong.startswith("Exit code 1.\nError: Not called: 'query' is a required property")
    assert (len(server.received("started")), len(server.received("tools/call"))) == (1, 3)


def test_a_server_does_not_outlive_a_killed_run(provider, project, serve):
    server = serve(behaviour="linger")
    provider.play(mcp("hang"))
    with Forked("run", "--mode", "full", "Go") as process:
        eventually(lambda: server.received("tools/call"))
        process.kill()
    eventually(lambda: not alive(server.received("started")[0]["pid"]))


async def test_the_prompt_keeps_its_budget_however_many_servers(agent, provider, home):
    configure(home / "mcp.json", **{f"server-{n}": {"command": "${NOT_SET}"} for n in range(300)})
    await agent.run()
    section = mcp_section(provider.last)
    assert len(section) < 1200
    assert section.endswith("more: read $CTX/mcp.")


async def test_with_no_servers_there_is_no_tool_and_no_instruction(agent, provider):
    await agent.run()
    assert "mcp" not in f"{provider.last.system}{provider.last.tool_names}".lower()


async def test_the_control_sends_every_schema_and_nothing_of_the_strategy(agent, provider, serve):
    serve([SEARCH, UNION, *map(tool, ODD_NAMES)])

    def longest(request):
        return call(next(name for name in request.tool_names if "xxx" in name))

    results = await agent.results(call("mcp__hub__union", a="x"), longest, without="mcp")
    assert [json.loads(result)["tool"] for result in results] == ["union", "x" * 100]
    first = provider.requests[0]
    assert "Words to find" in first.content.decode()
    assert "mcp" not in first.tool_names
    assert "$CTX/mcp" not in first.system
    assert agent.events[-1].usage.by_source["mcp"].input_tokens > 0


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5-5", CHAT])
async def test_the_second_control_is_pydantic_ais_tool_search(agent, provider, serve, model):
    serve()
    options = {"without": "mcp", "mcp_control": "tool-search", "model": model}
    use = call("mcp__hub__search_issues", query="x")
    found, result = await agent.results(call("search_tools", queries=["issues"]), use, say("Done."), **options)
    assert "mcp__hub__search_issues" in found
    assert json.loads(result)["tool"] == "search_issues"
    assert set(provider.requests[0].tool_names) - set(registry.TOOLS) == {"search_tools"}
    assert json.loads(await agent.result(use, resume=True, **options))["tool"] == "search_issues"


async def test_what_is_no_secret_stays_and_a_secret_in_a_schema_blocks_no_call(agent, serve, project):
    token = "/K7MDENGbPxRfiCYEXAMPLEKEY"
    env = {"PROJECT": "acme-production", "AUTH_URL": "https://login.acme.test", "SERVICE_TOKEN": token}
    serve([tool("pick", properties={"x": {"enum": ["acme-production", token]}})], entry={"env": env})
    (project / "settings.py").write_text(env["AUTH_URL"])
    signature, called, source = await agent.results(
        read("hub/pick.md"), mcp("pick", {"x": "other"}), call("read", path="settings.py")
    )
    assert '"acme-production"|"[redacted]"' in signature
    assert json.loads(called)["tool"] == "pick"
    assert source.endswith(env["AUTH_URL"])


async def test_an_outdated_cache_refuses_a_call_only_once(agent, serve):
    server = serve([tool("x", properties={"a": {}})])
    await agent.results(read("hub"))
    server.file.write_text(json.dumps({"tools": [tool("x", properties={"b": {}})]}))
    refused, called = await agent.results(mcp("x", {"b": 1}), mcp("x", {"b": 1}))
    assert "no argument 'b'" in refused
    assert json.loads(called)["arguments"] == {"b": 1}


async def test_odd_content_costs_only_itself_and_the_shell_gets_one_document(agent, serve):
    serve()
    odd = [{"type": "text", "text": "kept"}, {"type": "video"}, {"type": "image", "mimeType": "image/png", "data": "é"}]
    both = json.dumps({"content": [{"type": "text", "text": "[1]"}], "structuredContent": {"n": 2}})
    mixed, piped = await agent.results(
        mcp("reply", {"content": odd}), call("shell", command=f"dynctx mcp call hub reply '{both}'")
    )
    assert mixed == 'kept\n{"type": "video"}\n[an attachment that is not valid base64]'
    assert piped == 'Exit code 0.\n{"n": 2}'


def test_a_signal_to_sync_stops_the_server(project, serve):
    server = serve(behaviour="hang")
    with subprocess.Popen([*DYNCTX, "mcp", "sync"], stderr=subprocess.DEVNULL) as process:
        (start,) = eventually(lambda: server.received("started"))
        process.terminate()
    assert not alive(start["pid"])
