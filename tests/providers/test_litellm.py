"""Other providers go through litellm, here to its Anthropic and OpenAI-compatible routes on loopback."""

import sys
from dataclasses import replace

import pytest
from loopback import Failure, call, say

from dynctx import DynctxError


@pytest.fixture(params=["litellm:anthropic/claude-sonnet-5-5", "hosted_vllm:some-model"])
def options(request, provider, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_KEY", provider.environment["OPENAI_API_KEY"])
    return {"model": request.param, "base_url": f"{provider.url}/v1" if "vllm" in request.param else provider.url}


async def test_it_streams_calls_tools_and_keeps_cache_tokens(agent, provider, options):
    result = await agent.run(call("shell", command="echo hi"), call("read", path="."), say("All done."), **options)
    assert result.text == "All done."
    assert [delta.text for delta in agent.of_type("delta")] == ["All ", "done."]
    assert provider.last.results == ["Exit code 0.\nhi", "(empty folder)"]
    assert result.usage.model_dump(include=set(provider.billed())) == provider.billed()
    assert result.usage.cache_read_tokens > 0
    assert (result.usage.cost is None) == ("vllm" in options["model"])


async def test_failures_are_retried_by_us_alone(agent, provider, project, options):
    cut = replace(call("shell", command="touch x"), cut_after='touch x"}')
    result = await agent.run(Failure(429, "slow", {"retry-after": "0.05"}), cut, say("Done."), **options)
    assert (result.status, len(provider.requests), len(agent.of_type("retry"))) == ("done", 3, 2)
    assert agent.of_type("retry")[0].seconds == 0.05
    assert not (project / "x").exists()
    precise = Failure(429, "slow", {"retry-after-ms": "40"})
    final = Failure(500, "no", {"x-should-retry": "false"})
    assert (await agent.run(precise, final, **options)).status == "error"
    assert [retry.seconds for retry in agent.of_type("retry")] == [0.04]


async def test_a_spent_quota_is_not_retried(agent, provider):
    result = await agent.run(
        Failure(429, "Top up", code="insufficient_quota"), model="litellm:openai/gpt-4.1", base_url=f"{provider.url}/v1"
    )
    assert (result.status, len(provider.requests)) == ("error", 1)


async def test_an_unknown_provider_and_a_missing_extra_are_named(agent, monkeypatch):
    with pytest.raises(DynctxError, match="no provider 'antropic'"):
        await agent.run(model="antropic:claude")
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(DynctxError, match=r"extra `litellm`.*uv tool install"):
        await agent.run(model="groq:some-model")
