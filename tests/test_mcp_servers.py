"""Servers that we did not write by hand: the official SDK's over HTTP, with OAuth, and third parties'."""

import os
import socket
import subprocess
import sys
import urllib.request
import webbrowser
from contextlib import suppress
from pathlib import Path

import pytest
from loopback import call
from servers import configure
from servers.current import TOKEN, serving
from support import cli, eventually, write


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
    with serving(protected=True) as url:
        headers = {
            name: {"Authorization": f"Bearer {token}"} for name, token in (("web", "${WEB_TOKEN}"), ("bad", "x"))
        }
        configure(home / "mcp.json", **{name: {"url": url, "headers": each} for name, each in headers.items()})
        added, refused = await agent.results(mcp("web", "add", a=1, b=1), mcp("bad", "add", a=1, b=1))
    assert added == "2"
    assert "HTTP 401: check its credentials" in refused


def test_oauth_login(project, home, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: urllib.request.urlopen(url).close())
    with serving(protected=True) as url:
        cli("mcp", "add", "web", url)
        before = cli("mcp", "sync")
        assert (before.exit_code, "dynctx mcp login web" in before.stdout) == (1, True)
        assert "web: Connected, with 3 tools." in cli("mcp", "login", "web").stdout
        assert cli("mcp", "call", "web", "add", '{"a": 1, "b": 2}').stdout == "3\n"
        assert (home / "oauth").stat().st_mode & 0o077 == 0
        cli("mcp", "remove", "web")
        cli("mcp", "add", "web", url)
        assert "needs a login" in cli("mcp", "sync").stdout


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
