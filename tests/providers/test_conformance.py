"""One scenario on every route, against a server that speaks the provider's own format and keeps its rules."""

from dataclasses import replace

import pytest
from loopback import Failure, call, calls, say
from PIL import Image
from support import ANTHROPIC, CHAT, RESPONSES, Agent, summarising, write

ROUTES = {
    "anthropic": (ANTHROPIC, None),
    "openai-responses": (RESPONSES, None),
    "openai-chat": (CHAT, None),
    "gemini": ("gemini:gemini-3.1-pro-preview", "gemini"),
    "vertex": ("vertex:gemini-3.1-pro-preview", "vertex"),
    "openrouter": ("openrouter:anthropic/claude-sonnet-5.5", "openrouter"),
    "deepseek": ("deepseek:deepseek-flash", "deepseek"),
    "azure-responses": ("azure:gpt-6.1-sol", "azure"),
    "azure-chat": ("azure:gpt-4.1", "azure"),
    "bedrock": ("bedrock:us.anthropic.claude-sonnet-5-5", "bedrock"),
    "xai": ("xai:grok-4.3", "xai-grpc"),
    "xai-chat": ("xai:grok-4.3", "xai"),
    "litellm-anthropic": ("litellm:anthropic/claude-sonnet-5-5", None),
    "litellm-gemini": ("litellm:gemini/gemini-3.1-pro-preview", "gemini"),
}
RETURNS_NO_REASONING = {"openai-chat", "azure-chat", "xai-chat"}


def thinking(reply):
    return replace(reply, thinking="Let me see.")


@pytest.fixture(params=ROUTES)
def route(request, project, provider, monkeypatch):
    model, dialect = ROUTES[request.param]
    environment = provider.environment_for(dialect) if dialect else {}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GEMINI_API_BASE", f"{provider.url}/v1beta")
    monkeypatch.setenv("DYNCTX_EFFORT", "high")
    agent = Agent(project, provider, model)
    agent.name = request.param
    return agent


async def test_the_scenario(route, provider, project):
    Image.new("RGB", (8, 8)).save(project / "dot.png")
    for number in range(8):
        write(project / f"{number}.txt", "".join(f"line {line} of file {number}\n" for line in range(400)))

    # A switch from another provider, whose reasoning and ids this one has never seen.
    other = RESPONSES if "claude" in route.model else ANTHROPIC
    await route.run(thinking(call("read", path=".")), thinking(say("Seen.")), model=other)

    # Parallel calls with reasoning and an image. The ledger has what the provider billed, the cache included.
    provider.bills.clear()
    both = thinking(calls(call("shell", command="echo one"), call("read", path="dot.png")))
    result = await route.run(both, thinking(call("shell", command="echo two")), say("Done."), resume=True)
    assert (result.status, result.reason) == ("done", None)
    assert "one" in provider.last.results[1]
    assert len(provider.last.texts("image")) == 1
    if route.name not in RETURNS_NO_REASONING:
        assert len(provider.last.texts("thinking")) == 2
    assert result.usage.model_dump(include=set(provider.billed())) == provider.billed()
    assert result.usage.cache_read_tokens > 0
    assert result.usage.cost > 0

    # A resume, a rate limit and a cut stream, whose call is not run.
    earlier = provider.last
    cut = replace(call("shell", command="touch cut"), cut_after="touch cut")
    result = await route.run(Failure(429, "Slow down"), cut, say("Again."), resume=True)
    assert (result.status, len(route.of_type("retry")), (project / "cut").exists()) == ("done", 2, False)
    assert provider.last.continues(earlier)

    # A fold in the middle of a turn, which the provider's rule on reasoning has to survive.
    reads = [thinking(call("read", path=f"{number}.txt")) for number in range(8)]
    result = await route.run(*summarising(provider, reads), resume=True, context_window=30_000)
    assert (result.status, result.reason) == ("done", None)
    assert route.of_type("fold")

    # An overflow, and the summary that it leads to.
    provider.window = sum(block.tokens for block in provider.last.blocks) + 1000
    result = await route.run(*summarising(provider, reads[:3]), resume=True, without="fold")
    assert (result.status, result.reason) == ("done", None)
    assert provider.too_long > 0
    assert route.of_type("summary")
