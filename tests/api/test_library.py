"""dynctx inside other programs: the capability, an app's tools and hooks, and tracing."""

import asyncio
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import call, calls, say
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, UsageLimits
from support import cli, summarising, write

from dynctx import DynamicContext
from dynctx.config.settings import Settings
from dynctx.providers.registry import connect

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capfd):
    def run(name, prompt):
        monkeypatch.setattr(sys, "argv", [name, prompt])
        runpy.run_path(EXAMPLES / name, run_name="__main__")
        return capfd.readouterr().out

    return run


async def stream(agent, prompt, history=None):
    """The loopback provider only streams."""

    async def ignore(_, events):
        async for _ in events:
            pass

    return await agent.run(
        prompt, message_history=history, event_stream_handler=ignore, usage_limits=UsageLimits(request_limit=None)
    )


def host(model, **options):
    route = connect(model, Settings())
    output = options.pop("output_type", str)
    return Agent(
        route.model,
        model_settings=route.settings,
        output_type=output,
        system_prompt="The host's.",
        capabilities=[DynamicContext(**options)],
    )


def test_the_example_of_an_own_agent(provider, project, example):
    provider.play(call("nightly_log"), call("grep", pattern="step 777 ", path="$CTX/outputs/1.txt"), say("The disk."))
    assert example("own_agent.py", "Why?") == "The disk.\n"
    preview, found = provider.last.results
    assert ("the disk is full" in preview, len(preview) < 2000, "778:step 777 ok" in found) == (True, True, True)
    assert "You look after the build." in provider.last.system
    assert json.loads(cli("usage", "--json").stdout)["input_tokens"] == provider.billed()["input_tokens"]


async def test_the_host_keeps_its_tools_retries_and_output_type(agent):
    class Finding(BaseModel):
        count: int

    own = host(agent.model, output_type=Finding, deny_tools=["read"])
    tries = []

    @own.tool_plain
    def read(number: int) -> dict:
        tries.append(number)
        if number < 2:
            raise ModelRetry("More.")
        return {"ok": True}

    agent.provider.play(
        call("read", number=1),
        call("read", number=2),
        call("write", path="a", content=""),
        call("final_result", count=3),
    )
    assert ((await stream(own, "Go.")).output, tries) == (Finding(count=3), [1, 2])
    assert "needs approval" in agent.provider.last.result


async def test_summaries_shorten_the_hosts_requests_and_pointers_outlive_a_run(any_agent, project):
    provider = any_agent.provider
    own = host(any_agent.model, context_window=8000, mode="full", without="fold")
    write(project / "AGENTS.md", "Use tabs.")
    steps = [calls(call("shell", command=f"seq {n}000 {n}300"), thinking="Hm.") for n in range(1, 15)]
    provider.window = 8000
    provider.play(*summarising(provider, steps))
    first = await stream(own, "The task.")
    assert (provider.too_long, len(first.all_messages()), "1299" in str(first.all_messages())) == (0, 30, True)
    assert [
        text in provider.last.text for text in ("A summary.", "Use tabs.", "The task.", "The host's.", "\n1299\n")
    ] == [True] * 4 + [False]
    provider.stop_script()
    provider.play(*summarising(provider, [call("grep", pattern="^1299$", path="$CTX/history/chat.md")]))
    await stream(own, "Again.", first.all_messages())
    assert ":1299" in provider.last.result


async def test_a_fold_reaches_the_hosts_request(agent):
    agent.provider.play(*(call("shell", command=f"seq {n}000 {n}600") for n in range(1, 31)))
    await stream(host(agent.model, mode="full", context_window=24_000), "Go.")
    assert any("[folded" in result for result in agent.provider.last.results)


def test_the_example_of_tools_and_hooks(provider, project, example):
    provider.play(
        call("owner", path="billing.py"), call("shell", command="ls"), call("read", path="a@b.c"), say("Them.")
    )
    assert example("tools_and_hooks.py", "Who?") == "calling owner\ncalling shell\ncalling read\nThem.\n"
    assert provider.last.results == [
        "payments (address withheld)",
        "Denied: this app runs no commands",
        "a (address withheld) does not exist.",
    ]


async def test_hooks_reach_a_subagent_and_stay_with_the_controls(agent):
    seen = []

    async def before(started):
        seen.append(started.name)

    await agent.run(call("explore", task="Look."), call("read", path="."), say("Seen."), before_tool=before)
    await agent.run(call("grep", pattern="a"), before_tool=before, static=True)
    assert seen == ["explore", "read", "grep"]


async def test_the_example_of_tracing_whose_spans_hold_no_text(agent):

    agent.provider.play(call("grep", pattern="sesame"), say("sesame"))
    printed = await asyncio.to_thread(
        subprocess.check_output, [sys.executable, EXAMPLES / "tracing.py", "sesame"], text=True
    )
    assert ['"execute_tool grep"' in printed, "gen_ai.usage.input_tokens" in printed, "sesame" in printed] == [
        True,
        True,
        False,
    ]


def test_the_embedding_example(provider, project, example):
    provider.play(call("write", path="a.py", content="x = 1\n"), call("write", path="a.sh", content=""), say("Half."))
    printed = example("embed.py", "Write two files")
    assert "+x = 1" in printed
    assert "Half." in printed
    assert [path.name for path in project.iterdir()] == ["a.py"]
    assert "only lets you edit Python files" in provider.last.result


def test_the_own_strategy_example(provider, project, example):
    write(project / "CHANGELOG.md", "".join(f"1.{n}: added feature {n}\n" for n in range(900)))
    provider.play(call("grep", pattern="feature 77$", path="$CTX/changelog"), lambda request: say(request.result))
    printed = example("own_strategy.py", "Which release?")
    strategy, control = map(int, re.findall(r"(\d+) tokens", printed))
    assert "1.77: added" in printed
    assert 0 < strategy < control / 10
    assert "$CTX/changelog" not in provider.last.system
