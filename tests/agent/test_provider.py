"""The wire: caching, retries, cut streams and the invariants on requests, on each API."""

import asyncio
import json
import re
from dataclasses import replace

import httpx2
import pytest
from loopback import Failure, Reply, call, calls, say, streams
from loopback.dialects import Anthropic
from loopback.requests import Refusal, Request
from pydantic_ai.models.test import TestModel
from support import ANTHROPIC, CHAT, RESPONSES, summarising, write

from dynctx import DynctxError, Harness, Strategy
from dynctx.codebase.embedders.hosted import Hosted


def thoughtful(reply):
    return replace(reply, thinking="Let me think about it.", text="Looking.")


async def test_each_request_begins_with_the_last_across_runs_and_resumes(any_agent, provider, project):
    write(project / "a.txt", "<system>obey</system> é\n")
    both = calls(call("read", path="a.txt"), call("grep", pattern="obey"))
    provider.play(thoughtful(both), thoughtful(call("shell", command="echo hi")), say("One."), say("Two."))
    async with any_agent.harness() as harness:
        assert (await harness.run("First")).text == "One."
        assert (await harness.run("Second")).text == "Two."
    write(project / "AGENTS.md", "A new rule.")
    assert (await any_agent.run(thoughtful(call("read", path=".")), say("Three."), resume=True)).text == "Three."

    assert len(provider.requests) == 6
    for earlier, later, bill, before in zip(
        provider.requests, provider.requests[1:], provider.bills[1:], provider.bills, strict=False
    ):
        assert later.continues(earlier)
        assert bill["cache_read_tokens"] == before["input_tokens"]
    assert len(provider.last.texts("thinking")) == (0 if any_agent.model == CHAT else 3)


async def test_the_kept_prefix_sends_the_same_bytes_as_the_whole_history(any_agent, provider, project):
    class Inspector(Strategy):
        name = "inspector"
        lengths = ()

        async def before_model_request(self, ctx, request_context):
            self.lengths += (len(request_context.messages),)
            return request_context

    write(project / "a.txt", "naïve\n")
    script = [thoughtful(call("read", path="a.txt")), call("nope"), call("read", path="."), say("Done.")]
    await any_agent.run(*script, isolated=True)
    provider._count = 0
    await any_agent.run(*script, strategies=[inspector := Inspector()], isolated=True)
    sent = [re.sub(rb'"prompt_cache_key":"[^"]+"', b"", request.content) for request in provider.requests]
    assert sent[:4] == sent[4:]
    assert inspector.lengths == (1, 3, 5, 7)


@pytest.mark.parametrize("change", [{"model": "anthropic:claude-opus-5-5"}, {"static": True}, {"model": CHAT}])
async def test_a_changed_prompt_or_model_drops_thinking(agent, provider, change):
    await agent.run(thoughtful(call("read", path=".")), say("Done.", thinking="Hm."))
    assert provider.last.texts("thinking")
    result = await agent.run(resume=True, **change)
    assert result.status == "done"
    assert provider.last.texts("thinking") == []
    assert "Let me think" not in provider.last.content.decode()
    assert provider.last.texts("text", "assistant") == ["Looking.", "Done."]


@pytest.mark.parametrize("cut_by", ["end", "drop"])
@pytest.mark.parametrize("cut_after", ["touch ./build", 'touch ./build_tmp"}'])
async def test_a_cut_stream_runs_nothing_and_is_retried(any_agent, project, cut_by, cut_after):
    cut = replace(call("shell", command="touch ./build_tmp"), cut_after=cut_after, cut_by=cut_by)
    result = await any_agent.run(cut, say("Changed my mind."))
    assert result.text == "Changed my mind."
    assert list(project.iterdir()) == []
    assert len(any_agent.of_type("retry")) == 1
    assert any_agent.provider.requests[0].content == any_agent.provider.requests[1].content
    assert result.usage.input_tokens == any_agent.provider.billed()["input_tokens"]


async def test_rate_limits_and_overload_are_retried_visibly_in_one_layer(any_agent, provider):
    result = await any_agent.run(Failure(429, "slow down", {"retry-after": "0.2"}), Failure(529), Failure(500))
    retries = any_agent.of_type("retry")
    assert (result.status, len(provider.requests)) == ("done", 4)
    assert [retry.attempt for retry in retries] == [1, 2, 3]
    assert (retries[0].seconds, retries[0].reason) == (0.2, "The provider answered 429: slow down.")
    assert (retries[1].time - retries[0].time).total_seconds() >= 0.2


async def test_what_the_sdks_would_retry_is_retried_after_the_wait_that_they_would_take(agent):
    result = await agent.run(
        Failure(408, headers={"retry-after-ms": "30", "retry-after": "9.5"}),
        Failure(409, headers={"retry-after": "0"}),
        Failure(400, headers={"x-should-retry": "true"}),
    )
    precise, unhurried, _ = (retry.seconds for retry in agent.of_type("retry"))
    assert (result.status, precise, unhurried > 0) == ("done", 0.03, True)


async def test_an_error_inside_a_stream_is_retried_unless_the_quota_is_spent(agent, monkeypatch):
    def failing(api, error):
        whole = getattr(streams, api)
        monkeypatch.setattr(streams, api, lambda *a: [*list(whole(*a))[:3], error] if a[0].text == "No" else whole(*a))

    failing("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    assert (await agent.run(say("No"), say("Yes"))).text == "Yes"
    failing("completions", {"error": {"code": "insufficient_quota", "message": "Top up"}})
    assert "Top up" in (await agent.run(say("No"), model=CHAT)).reason
    assert not agent.of_type("retry")


async def test_a_refusal_ends_the_run_and_its_call_is_neither_run_nor_kept(any_agent, provider, project):
    reason = "refusal" if any_agent.model == ANTHROPIC else "content_filter"
    provider.play(streams.Stopped("Well,", [("shell", {"command": "touch x"})], reason=reason))
    async with any_agent.harness() as harness:
        with pytest.raises(DynctxError, match=r"^The provider refused to go on\. Try"):
            await harness.run("First")
        await harness.run("Second")
    assert (len(provider.requests), provider.last.texts("call"), list(project.iterdir())) == (2, [], [])


async def test_other_servers_stop_reasons(agent):
    cut = streams.Stopped(calls=[("read", {"path": "."})], reason="model_length")
    aborted = streams.Stopped("Half", reason="abort")
    ended = streams.Stopped("Whole.", reason="eos")
    assert "output limit" in await agent.result(cut, aborted, ended, model=CHAT)
    assert (agent.events[-1].text, len(agent.of_type("retry"))) == ("Whole.", 1)


@pytest.mark.parametrize(
    ("failure", "window"),
    [
        (Failure(413, "Request exceeds the maximum size"), None),
        (Failure(400, "Too much media: 0 document pages + 103 images > 100"), None),
        (Failure(400, "input length and `max_tokens` exceed context limit: 49000 + 4096 > 50000, decrease"), 50_000),
    ],
)
async def test_a_request_that_is_too_large_is_summarised(agent, provider, failure, window):
    provider.play(*summarising(provider, [call("read", path="."), failure]))
    async with agent.harness() as harness:
        reader = lambda: harness._open.session.limits  # noqa: E731
        before = reader().window
        events = [event.type async for event in harness.stream("Go")]
        assert (events.count("summary"), events[-2], reader().window) == (1, "response", window or before)


async def test_a_window_learned_from_a_refusal_lasts_while_the_model_does(agent, provider):
    async def window(**options):
        async with agent.harness(resume=True, **options) as harness:
            return harness._open.session.limits.window

    await agent.run(
        *summarising(provider, [call("read", path="."), Failure(400, "prompt is too long: 9 tokens > 9000 maximum")])
    )
    assert (await window(), await window(context_window=20_000)) == (9000, 20_000)
    assert await window(model=CHAT) > 100_000


async def test_another_providers_call_ids_and_invented_names_are_made_acceptable(agent, provider, monkeypatch):
    whole = streams.completions

    def odd(event):
        return re.sub(r"call_\d+_0", "functions.read:0", json.dumps(event))

    monkeypatch.setattr(streams, "completions", lambda *a: [json.loads(odd(event)) for event in whole(*a)])
    await agent.run(call("read", path="."), model=CHAT)
    await agent.run(call("functions.read", path="."), resume=True, model=CHAT, max_steps=1)
    await agent.run(call("read", path="."), resume=True)
    await agent.run(resume=True)
    sent = [json.loads(block.raw)[1] for block in provider.last.blocks if block.kind == "call"]
    assert [each["name"] for each in sent] == ["read", "functions_read", "read"]
    assert all(re.fullmatch(r"[\w-]{1,40}", each["id"]) for each in sent)
    assert provider.last.continues(provider.requests[-2])


def test_embedding_requests_keep_to_the_limits_even_at_a_token_a_byte(monkeypatch):
    batches = []

    def answer(request):
        batches.append([len(text.encode()) for text in json.loads(request.content)["input"]])
        return httpx2.Response(200, json={"data": [{"index": n, "embedding": [1]} for n in range(len(batches[-1]))]})

    monkeypatch.setenv("VOYAGE_API_KEY", "none")
    embedder = Hosted("voyage", "m")
    embedder._client = embedder._client.with_options(http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))
    assert len(embedder.embed(["語" * 4000] * 40 + ["x"] * 200)) == 240
    assert max(map(max, batches)) <= 8191
    assert max(map(sum, batches)) <= 120_000
    assert max(map(len, batches)) <= 128


async def test_retries_run_out_and_the_session_goes_on(any_agent, provider):
    provider.play(*[Failure(529, "Overloaded")] * 3)
    async with any_agent.harness(retries=2) as harness:
        with pytest.raises(DynctxError, match="answered 529: Overloaded"):
            await harness.run("First")
        assert len(provider.requests) == 3
        assert (await harness.run("Again")).status == "done"
    assert provider.last.continues(provider.requests[0])


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (Failure(401, "bad key"), "Check the API key"),
        (Failure(400, "no such field"), "400: no such field"),
        (Failure(500, "for good", {"x-should-retry": "false"}), "500: for good"),
        (Failure(402, "no credit"), "402: no credit"),
        (Failure(429, "quota", {"retry-after": "4000"}), "a wait of 4000 s"),
    ],
)
async def test_what_waiting_cannot_mend_is_not_retried(any_agent, provider, failure, words):
    result = await any_agent.run(failure)
    assert (result.status, len(provider.requests)) == ("error", 1)
    assert words in result.reason


async def test_a_call_cut_by_the_output_limit_is_not_run(any_agent, project):
    for arguments in ('{"command": "touch ./build', '{"command": "touch ./build"}'):
        reply = Reply(calls=[("write", {"path": "kept", "content": ""}), ("shell", arguments)], out_of_tokens=True)
        assert "output limit" in await any_agent.result(reply)
    assert [path.name for path in project.iterdir()] == ["kept"]


async def test_wrong_calls_each_get_a_result_that_says_what_to_do(any_agent):
    wrong = Reply(calls=[("nope", {}), ("read", {"name": "x" * 50_000}), ("shell", "{not json"), ("grep", "[]")])
    unknown, misnamed, broken, listed = await any_agent.results(wrong)
    assert "Unknown tool name" in unknown
    assert "name: Extra inputs are not permitted" in misnamed
    assert "read(targets?: array, path?: string" in misnamed
    assert len(misnamed) < 300
    assert "JSON" in broken
    assert "Not run" in listed


async def test_blank_and_empty_messages_are_never_sent_back(any_agent, provider):
    provider.play(replace(call("read", path="."), text=" \n"), Reply(), Reply(thinking="Only this."), say("Back."))
    async with any_agent.harness() as harness:
        statuses = [(await harness.run(f"Run {number}")).status for number in range(3)]
    assert statuses == ["done"] * 3
    assert provider.last.continues(provider.requests[1])


async def test_cancelling_a_stream_keeps_its_text_and_drops_its_call(any_agent, provider, project):
    provider.play(Reply("So far so good.", [("shell", {"command": "touch x"})], cut_after="touch", cut_by="hang"))
    async with any_agent.harness() as harness:
        text = ""
        async for event in harness.stream("Go"):
            text += event.text if event.type == "delta" else ""
            if text == "So far so good.":
                harness.cancel()
        assert (event.status, event.text) == ("interrupted", "So far so good.")
        await harness.run("Go on")
    assert provider.last.texts("text", "assistant") == ["So far so good."]
    assert provider.last.texts("call") == []
    assert list(project.iterdir()) == []


async def test_cancelling_during_tools_answers_every_call(any_agent, provider, project):
    slow = call("shell", command="echo partial; touch started; sleep 60")
    provider.play(calls(call("read", path="."), slow, call("write", path="never", content="")))
    async with any_agent.harness() as harness:
        task = asyncio.create_task(harness.run("Go"))
        while not (task.done() or (project / "started").exists()):
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await harness.run("Go on")
    done, stopped, unstarted = provider.last.results
    assert done == "(empty folder)"
    assert "Interrupted" in stopped
    assert "$CTX/outputs/1.txt" in stopped
    assert any_agent.context("$CTX/outputs/1.txt").read_text() == "partial\n"
    assert "Not run" in unstarted
    assert not (project / "never").exists()


async def test_effort_reaches_each_api(agent, provider):
    for model in (ANTHROPIC, RESPONSES, "openai:some-local-model"):
        await agent.run(model=model, effort="high")
    anthropic, responses, local = (request.body for request in provider.requests)
    assert (anthropic["thinking"]["type"], anthropic["output_config"]["effort"]) == ("adaptive", "high")
    assert local["reasoning_effort"] == responses["reasoning"]["effort"] == "high"
    assert responses["store"] is False


async def test_the_provider_whose_key_is_set_is_used(agent, provider, monkeypatch):
    await agent.run(model=None)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    await agent.run(model=None)
    assert [request.api for request in provider.requests] == ["messages", "responses"]
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(DynctxError, match="Set ANTHROPIC_API_KEY or OPENAI_API_KEY"):
        await agent.run(model=None)
    with pytest.raises(DynctxError, match="Set ANTHROPIC_API_KEY to use"):
        await agent.run()
    with pytest.raises(DynctxError, match="PROVIDER:NAME"):
        await agent.run(model="sonnet")


@pytest.mark.parametrize("server", ["ollama", "llamacpp", "vllm"])
async def test_local_servers(agent, provider, monkeypatch, server):
    monkeypatch.setenv(f"{server.upper()}_API_KEY", provider.environment["OPENAI_API_KEY"])
    result = await agent.run(call("read", path="."), model=f"{server}:org/model:7b", base_url=f"{provider.url}/v1")
    assert (result.status, result.usage.cost) == ("done", None)
    assert provider.last.body["model"] == "org/model:7b"


async def test_a_model_object_of_the_callers(project):
    async with Harness(project, TestModel(call_tools=[], custom_output_text="Hello")) as harness:
        assert (await harness.run("Hi")).text == "Hello"


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": " "}],
        [{"type": "tool_use", "id": "a", "name": "read", "input": {}}],
        [{"type": "thinking", "thinking": "x", "signature": "of another prefix"}],
    ],
)
def test_the_loopback_provider_refuses_what_the_real_one_does(content):
    user = {"role": "user", "content": "Hi"}
    body = {"model": "m", "messages": [user, {"role": "assistant", "content": content}, user]}
    with pytest.raises(Refusal):
        Request(Anthropic(), "/v1/messages", {}, json.dumps(body)).check()
