"""The gateway between a real SDK and the strict provider. The client is dynctx with no folding of its own."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import httpx2
import pytest
from loopback import Failure, call, say
from loopback.dialects import KEY
from support import cli, write

from dynctx.errors import DynctxError
from dynctx.gateway import conversations, warming
from dynctx.gateway.branch import Branch
from dynctx.gateway.formats.anthropic import Anthropic
from dynctx.gateway.ledger import Account
from dynctx.gateway.outline import Outline
from dynctx.gateway.proxy import Gateway
from dynctx.gateway.records import Records
from dynctx.gateway.serving import expire_files, serving
from dynctx.store.secrets import Secrets

PLAIN = {"without": ["fold", "warm"], "isolated": True}
HEADERS = {"x-api-key": KEY}


@pytest.fixture
def through(provider, project, monkeypatch):
    """Serves a gateway in front of the provider, points the SDKs at it, and gives its account."""

    @asynccontextmanager
    async def gateway(upstream=None, **options):
        account = Account()
        async with serving(Gateway(upstream or provider.url, project, account, **options)) as url:
            monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
            monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
            async with httpx2.AsyncClient(base_url=url, headers=HEADERS, trust_env=False) as client:
                account.client = client
                yield account

    return gateway


def reads(project, numbers, thinking="Hmm."):
    files = (write(project / f"{n}.txt", f"The code of {n} is c{n}x.\n" + "Some more words.\n" * 400) for n in numbers)
    return [replace(call("read", path=file.name), thinking=thinking) for file in files]


def address(server):
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def breaks(requests):
    return sum(not later.continues(earlier) for earlier, later in pairwise(requests))


def conversation(steps, task="Count.", model="claude-sonnet-4-5"):
    """Return an Anthropic request with so many long results, and a breakpoint at its end."""
    messages = [{"role": "user", "content": [{"type": "text", "text": task}]}]
    for step in range(steps):
        use = {"type": "tool_use", "id": f"c{step}", "name": "look", "input": {}}
        result = {"type": "tool_result", "tool_use_id": f"c{step}", "content": f"{task} {step} " + "word " * 1000}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    tools = [{"name": "look", "input_schema": {"type": "object"}}]
    return {"model": model, "max_tokens": 99, "stream": True, "tools": tools, "messages": messages}


async def send(account, *steps, **options):
    for count in steps:
        response = await account.client.post("/v1/messages", json=conversation(count, **options))
    return response


async def test_it_folds_saves_the_text_and_books_the_providers_figures(any_agent, provider, project, through):
    async with through() as account:
        result = await any_agent.run(*reads(project, range(24)), **PLAIN)
    assert (result.status, account.faults) == ("done", [])
    assert 0 < breaks(provider.requests) == account.folds < 6
    assert "c0x" not in provider.last.results[0].replace("; c0x", "")
    folder = re.search(r"write (\S+) for \$CTX", provider.last.text)[1]
    name = re.search(r"\$CTX/([\w.-]+md)", provider.last.results[0])[1]
    assert "The code of 0 is c0x." in (Path(folder) / name).read_text()
    assert account.totals.usage().model_dump(include=set(provider.billed())) == provider.billed()
    assert re.search(r"25 requests sent .*\n.* kept about .* and saved about \$", "\n".join(account.sentences()))


async def test_the_saving_that_it_reports_is_the_real_one(through, provider):
    async with through(observe=True) as unfolded:
        await send(unfolded, *range(30), task="One.")
    async with through() as folded:
        await send(folded, *range(30), task="Two.")
    before = unfolded.totals.usage()
    after = folded.totals.usage()
    assert after.cost < 0.85 * before.cost
    assert folded.dollars_saved == pytest.approx(before.cost - after.cost, rel=0.1)
    assert folded.tokens_saved == pytest.approx(before.input_tokens - after.input_tokens, rel=0.05)


async def test_after_a_restart_the_prefix_and_its_reasoning_still_hold(
    any_agent, provider, project, through, monkeypatch
):
    async with through() as account:
        await any_agent.run(*reads(project, range(22)), **PLAIN)
    assert account.folds
    before = provider.last
    monkeypatch.setattr(Branch, "parts_to_fold", lambda _: [])  # The next fold may be due just now.
    async with through():
        await any_agent.run(say("Again."), resume=True, **PLAIN)
    assert provider.last.continues(before)


async def test_the_folds_that_a_release_stored_are_repeated(through, provider, home, monkeypatch):
    [records] = (Path(__file__).parents[1] / "stored/1/gateway").glob("*.jsonl")
    write(home / "gateway" / records.name, records.read_bytes())
    monkeypatch.setattr(Branch, "parts_to_fold", lambda _: [])
    async with through() as account:
        await send(account, 14)
    assert "[folded: $CTX/9-54745.md]" in provider.last.text


async def test_a_rewind_a_side_request_and_a_compaction_leave_the_prefixes_alone(through, provider):
    async with through() as account:
        await send(account, *range(20))
        sent = list(provider.requests)
        await send(account, 0, 1, task="A subagent.")
        await send(account, 3, 15, 19)
        assert [request.content for request in provider.requests[-3:]] == [sent[n].content for n in (3, 15, 19)]
        await send(account, 0, task="A summary of all that.")
        assert provider.last.body == conversation(0, task="A summary of all that.")
    assert (account.folds > 0, account.faults) == (True, [])


async def test_observing_changes_no_byte_and_usage_shows_it(through, provider, home):
    sent = [json.dumps(conversation(steps) | {"new_field": 1.10}, indent=1).encode() for steps in range(20)]
    async with through(observe=True) as account:
        for content in sent:
            await account.client.post("/v1/messages?beta=true", content=content, headers={"anthropic-beta": "x"})
    assert [request.content for request in provider.requests] == sent
    assert (provider.last.path, provider.last.headers["anthropic-beta"]) == ("/v1/messages?beta=true", "x")
    shown = json.loads(cli("usage", "--json").output)
    assert {name: shown[name] for name in provider.billed()} == provider.billed()
    assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


async def test_errors_and_unknown_paths_pass_through(through, provider):
    provider.play(Failure(429, "Slow down", headers={"retry-after": "7"}), *[Failure(400, "No credit")] * 2)
    async with through() as account:
        limited = await send(account, 1)
        refused = await send(account, 1)
        unknown = await account.client.post("/v2/new", json={})
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "7")
    assert refused.json()["error"]["message"] == "No credit"
    assert (unknown.status_code, unknown.json()) == (404, {"error": {"message": "Not found"}})


@pytest.mark.parametrize("content", [b"", b"[]", b"{", b'{"messages": [1]}', b'{"messages": [{"role": "user"}]}'])
async def test_what_it_cannot_read_goes_on_as_it_came(through, content):
    async def echo(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(len(content))
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1") as server, through(address(server)) as account:
        response = await account.client.post("/v1/messages", content=content)
    assert (response.status_code, response.content) == (200, content)


async def test_it_streams_and_a_cancel_reaches_the_provider(through):
    hung_up = asyncio.Event()

    async def endless(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: first\n\n")
        await reader.read()
        hung_up.set()
        writer.close()

    async with await asyncio.start_server(endless, "127.0.0.1") as server, through(address(server)) as account:
        async with account.client.stream("POST", "/v1/messages", json=conversation(0)) as response:
            assert await anext(response.aiter_lines()) == "data: first"
            assert not hung_up.is_set()
        await asyncio.wait_for(hung_up.wait(), 10)


@pytest.mark.parametrize(
    "headers", [{"origin": "https://example.com"}, {"sec-fetch-site": "cross-site"}, {"host": "example.com:80"}]
)
async def test_a_web_page_is_refused(through, provider, headers):
    async with through() as account:
        response = await account.client.post("/v1/messages", json=conversation(0), headers=headers)
    assert (response.status_code, provider.requests) == (403, [])


async def test_an_upstream_that_is_down_or_no_address_is_named(through):
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1") as server:
        closed = address(server)
    async with through(closed) as account:
        response = await send(account, 0)
    assert (response.status_code, "can't reach 127.0.0.1" in response.text) == (502, True)
    with pytest.raises(DynctxError, match="must be an address"):
        Gateway("api.anthropic.com", Path(), Account())


async def test_a_fault_of_ours_after_a_fold_still_gets_an_answer(agent, provider, project, through, monkeypatch):
    async with through() as account:
        await agent.run(*reads(project, range(22)), **PLAIN)
        assert account.folds
        monkeypatch.setattr(Branch, "request", lambda *_: 1 / 0)
        result = await agent.run(*reads(project, [30]), resume=True, **PLAIN)
    assert (result.status, agent.of_type("retry")) == ("done", [])
    assert "ZeroDivisionError" in account.faults[0]
    assert all("bound to a different conversation" in refusal for refusal in provider.refusals)
    provider.refusals.clear()


@pytest.mark.parametrize(("words", "retries"), [("No.", 1), ("`thinking` blocks cannot be modified", 2)])
async def test_a_fold_that_the_provider_refuses_is_given_up(through, provider, words, retries):
    def strict(request):
        provider.play(strict)
        return Failure(400, words) if "[folded" in request.text else say("Done.")

    provider.play(strict)
    async with through() as account:
        statuses = {(await send(account, steps)).status_code for steps in range(20)}
    assert (statuses, len(provider.requests)) == ({200}, 20 + retries)
    assert "went on unfolded" in account.faults[0]


async def test_with_no_room_on_the_disk_nothing_is_folded(through, provider, monkeypatch):
    async def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(conversations, "append_text", full)
    async with through() as account:
        await send(account, *range(20))
    assert (breaks(provider.requests), len(provider.bills)) == (0, 20)
    assert "No space left" in account.faults[0]


async def test_twenty_conversations_at_once_keep_apart(through, provider, project):
    async with through() as account:
        await asyncio.gather(*(send(account, *range(15), task=f"Task {n}.") for n in range(20)))
    assert (account.folds >= 20, account.faults) == (True, [])
    assert all(len(set(re.findall(r"Task \d+\.", request.text))) == 1 for request in provider.requests)
    assert len(json.loads(cli("usage", "--by", "session", "--json").output)) == 20


@pytest.mark.parametrize("warm", [False, True])
async def test_it_refreshes_the_cache_only_when_asked_to(through, provider, monkeypatch, warm):
    monkeypatch.setattr(warming, "refresh_interval", lambda _: 0.02)
    monkeypatch.setattr(warming, "refresh_pays", lambda *_: True)
    async with through(warm=warm) as account:
        await send(account, 2)
        for _ in range(500 if warm else 10):
            await asyncio.sleep(0.02)
            if account.totals.usage().requests == 12:
                break
    assert len(provider.refreshes) == (11 if warm else 0)
    assert ("warm" in account.totals.usage().by_source) is warm


async def send_changed(account, change):
    """Send a growing conversation, with each request's JSON passed through `change`."""
    for steps in range(20):
        await account.client.post("/v1/messages", content=change(json.dumps(conversation(steps))))


async def test_a_key_in_a_result_is_not_saved_and_half_an_emoji_stops_nothing(through, home, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "another_key_123456")
    async with through() as account:
        await send_changed(account, lambda text: text.replace("Count. 0", rf"{KEY} another_key_123456 \ud83d"))
    stored = "".join(file.read_text() for file in home.rglob("*") if file.is_file())
    assert ("[redacted] [redacted] ?" in stored, KEY in stored, "another_key" in stored) == (True, False, False)
    assert (account.totals.usage().requests, account.faults) == (20, [])


async def test_with_no_tools_nothing_is_folded(through):
    async with through() as account:
        await send_changed(account, lambda text: re.sub(r'"tools": .*?\], ', "", text))
    assert (account.totals.usage().requests, account.folds) == (20, 0)


def test_calls_that_share_an_id_are_not_folded():
    body = conversation(12)
    for message in body["messages"][1:3]:
        message["content"] *= 2
    outline = Outline.of(Anthropic(), body, lambda _: None)
    branch = Branch(outline, Secrets({}))
    branch.catch_up(outline, Records("none"))
    assert [part.step for part in branch.state.backlog.foldable(())] == list(range(2, 10))


async def test_old_files_expire(through, home):
    async with through() as account:
        await send(account, *range(22))
    expire_files(1)
    assert list(home.glob("gateway/ctx/*/*.md"))
    expire_files(-1)
    assert [file for file in (home / "gateway").rglob("*") if file.is_file()] == []
