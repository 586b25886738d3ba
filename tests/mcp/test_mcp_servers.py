"""Servers that we did not write by hand: the official SDK's over HTTP, with OAuth, and third parties'."""

import json
import os
import socket
import subprocess
import sys
import threading
import urllib.request
import webbrowser
from contextlib import suppress
from pathlib import Path

import pytest
from loopback import call
from mcp.shared.auth import OAuthClientInformationFull
from servers import configure
from servers.current import TOKEN, Approving, Sessions, serving
from support import cli, eventually, write

from dynctx.mcp.transports import log_in


def mcp(server, name, /, **arguments):
    return call("mcp", server=server, tool=name, arguments=arguments)


@pytest.fixture
def third_party():
    if not (folder := os.environ.get("THIRD_PARTY_SERVERS")):
        pytest.skip("needs servers built on older SDKs, which .ci/run installs")
    return Path(folder)


async def test_the_current_protocol_with_resources_prompts_and_list_changes(agent, provider, home):
    with serving() as url:
        configure(home / "mcp.json", web={"url": url})
        results = await agent.results(
            mcp("web", "version"),
            mcp("web", "add", a=2, b=3),
            call("grep", pattern="note|greet", path="$CTX/mcp/web"),
            mcp("web", "resources/read", uri="note://x"),
            mcp("web", "prompts/get", name="greet", arguments={"who": "Ann"}),
            mcp("web", "grow"),
            call("shell", command="until [ -e $CTX/mcp/web/grown.md ]; do sleep .02; done", timeout=20),
        )
    assert results[:2] == ["2026-07-28", "5"]
    assert "greet(who) Ask for a greeting." in results[2]
    assert "note://{name} A note by its name." in results[2]
    assert results[3:] == ["the note x", "[user]\nGreet Ann.", "grew", "Exit code 0. No output."]


async def test_a_header_authenticates_and_a_wrong_one_is_named(agent, home, monkeypatch):
    monkeypatch.setenv("WEB_TOKEN", TOKEN)
    with serving(authority=Approving()) as url:
        headers = {
            name: {"Authorization": f"Bearer {token}"} for name, token in (("web", "${WEB_TOKEN}"), ("bad", "x"))
        }
        configure(home / "mcp.json", **{name: {"url": url, "headers": each} for name, each in headers.items()})
        added, refused = await agent.results(mcp("web", "add", a=1, b=1), mcp("bad", "add", a=1, b=1))
    assert added == "2"
    assert "HTTP 401: check its credentials" in refused


def test_oauth_login(project, home, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: urllib.request.urlopen(url).close())
    with serving(authority=Approving()) as url:
        cli("mcp", "add", "web", url)
        before = cli("mcp", "sync")
        assert (before.exit_code, "dynctx mcp login web" in before.stdout) == (1, True)
        assert "web: Connected, with 3 tools." in cli("mcp", "login", "web").stdout
        assert cli("mcp", "call", "web", "add", '{"a": 1, "b": 2}').stdout == "3\n"
        assert (home / "oauth").stat().st_mode & 0o077 == 0
        cli("mcp", "remove", "web")
        cli("mcp", "add", "web", url)
        assert "needs a login" in cli("mcp", "sync").stdout


def test_a_client_that_is_registered_already_is_used(project, home, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: urllib.request.urlopen(url).close())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    authority = Approving()
    authority.clients["ours"] = OAuthClientInformationFull(
        client_id="ours", redirect_uris=[f"http://localhost:{port}/callback"], token_endpoint_auth_method="none"
    )
    with serving(authority=authority) as url:
        configure(home / "mcp.json", web={"url": url, "oauth": {"clientId": "ours", "callbackPort": port}})
        assert "web: Connected" in cli("mcp", "login", "web").output
        authority.access.clear()
        assert cli("mcp", "call", "web", "add", '{"a": 1, "b": 2}').stdout == "3\n"
    assert list(authority.clients) == ["ours"]


async def test_tokens_are_refreshed_and_kept_until_the_server_takes_them_back(agent, home):
    async def browse(url):
        threading.Thread(target=lambda: urllib.request.urlopen(url).close()).start()

    def without(*tokens):
        return lambda _: [each.clear() for each in tokens] and mcp("web", "add", a=1, b=1)

    with serving(authority=(authority := Approving())) as url:
        configure(home / "mcp.json", web={"url": url})
        await log_in(url, None, browse)
        assert await agent.results(without(authority.access)) == ["2"]
        kept, refused = await agent.results(without(authority.access), without(authority.access, authority.refresh))
    assert kept == "2"
    assert refused.startswith("Not called")
    assert "dynctx mcp login web" in refused


async def test_an_expired_session_is_renewed_once_and_no_other_failure_is_retried(agent, home):
    with serving(app=(sessions := Sessions())) as url:
        configure(home / "mcp.json", web={"url": url})
        sessions.statuses = [404, None, 503, 404, 404]
        renewed, failed, twice, after = await agent.results(*[mcp("web", "add", a=1, b=1)] * 4)
    assert (renewed, after, agent.of_type("notice")) == ("2", "2", [])
    assert failed.endswith("(HTTP 503)")
    assert twice.startswith("Not called")


async def test_an_sse_server_is_found_without_a_type_and_may_send_a_large_result(agent, home):
    def app(server):
        server.add_tool(lambda: "x" * 1_100_000, name="large", structured_output=False)
        return server.sse_app(sse_path="/mcp")

    with serving(app=app) as url:
        configure(home / "mcp.json", web={"url": url}, wrong={"url": f"{url}/typo"})
        large, wrong = await agent.results(mcp("web", "large"), mcp("wrong", "add"))
    assert "1,100,000 bytes" in large
    assert "it answered HTTP 404" in wrong


def test_a_disabled_server_is_listed_and_never_started(project, home):
    configure(home / "mcp.json", off={"command": "touch", "args": ["started"], "disabled": True})
    (listed,) = json.loads(cli("mcp", "list", "--json").stdout)
    assert (listed["name"], listed["status"]) == ("off", "Unavailable: its entry is marked as disabled")
    assert [cli("mcp", "sync", *names).exit_code for names in ([], ["off"])] == [0, 1]
    assert "marked as disabled" in cli("mcp", "call", "off", "x").stderr
    assert list(project.iterdir()) == []


async def test_a_server_that_has_gone_is_an_error_not_a_hang(agent, home):
    with serving() as url:
        configure(home / "mcp.json", web={"url": url})
        await agent.results(mcp("web", "version"))
    assert "web is unavailable" in await agent.result(mcp("web", "version"))


async def test_mcp_server_git_over_stdio(agent, project, home):
    subprocess.run(["git", "init", "-q"], check=True)
    write(project / "new.txt", "")
    configure(home / "mcp.json", git={"command": sys.executable, "args": ["-m", "mcp_server_git"]})
    found, status = await agent.results(
        call("grep", pattern="^git_status", path="$CTX/mcp"), mcp("git", "git_status", repo_path=str(project))
    )
    assert "git_status(repo_path)" in found
    assert "new.txt" in status


CONVERT = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_mcp_server_time_over_http_through_mcp_proxy(agent, home, third_party, kind, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()

    def listening():
        with suppress(OSError), socket.create_connection(address):
            return True

    proxy = [third_party / "http/bin/mcp-proxy", "--host", address[0], "--port", str(address[1])]
    server = [sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC"]
    with subprocess.Popen([*proxy, "--", *server], stdout=subprocess.DEVNULL) as process:
        try:
            eventually(listening)
            configure(home / "mcp.json", time={"type": kind, "url": f"http://127.0.0.1:{address[1]}/{path}"})
            assert "T21:00:00+09:00" in await agent.result(mcp("time", "convert_time", **CONVERT))
        finally:
            process.kill()


async def test_a_server_on_sdk_1_2(agent, home, third_party):
    entry = {"command": str(third_party / "old/bin/mcp-server-time"), "args": ["--local-timezone", "UTC"]}
    configure(home / "mcp.json", time=entry)
    assert "T21:00:00+09:00" in await agent.result(mcp("time", "convert_time", **CONVERT))
