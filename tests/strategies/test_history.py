"""The `history` strategy and its control: the transcript, summaries, and what outlives them."""

import re

import pytest
from loopback import Failure, call, calls, say
from PIL import Image
from support import cli, is_summary_request, summarising, write

SMALL = {"context_window": 8000, "without": "fold"}


def noisy(n):
    return call("shell", command=f"echo marker-$(({n} * 1111)); seq -f 'filler line %g' 130")


async def test_the_transcript_is_live_numbered_and_does_not_find_its_own_searches(agent):
    search = call("grep", pattern="^## Step|^second line|needle-42$", path="$CTX/history/chat.md")
    *_, first, second = await agent.results(
        call("write", path="a", content="first\nsecond line\n"),
        call("shell", command="echo needle-$((6 * 7))"),
        search,
        search,
    )
    assert [row.partition(":")[2] for row in first.splitlines()[1:]] == [
        "## Step 1",
        "second line",
        "## Step 2",
        "needle-42",
        "## Step 3",
    ]
    assert second.count("needle-42") == 1
    assert "grep" not in agent.events[-1].usage.by_source


async def test_an_id_from_step_2_is_found_after_three_summaries(any_agent, provider, project):
    write(project / "AGENTS.md", "Always use tabs.")
    write(project / ".agents/skills/tidy/SKILL.md", "---\ndescription: Tidy.\n---\nBe tidy.")
    provider.window = 8000
    request = "Do it  *exactly*\nlike this."
    script = [
        calls(call("write", path="made.py", content=""), call("read", path="$CTX/skills/tidy/SKILL.md")),
        *(calls(noisy(n), call("read", path="."), thinking="Hm.") for n in range(2, 36)),
        call("grep", pattern="^marker-2222$", path="$CTX/history"),
    ]
    found = await any_agent.result(*summarising(provider, script), prompt=request, **SMALL)
    assert len(any_agent.of_type("summary")) >= 3
    assert found.endswith(":marker-2222")
    assert "marker-2222" not in provider.requests[-2].content.decode()
    for kept in (request, "Always use tabs.", "Files changed: made.py", "$CTX/skills/tidy/SKILL.md", "A summary."):
        assert provider.last.user_text.count(kept) == 1
    assert "$CTX/history/chat.md" in provider.last.user_text
    for earlier, later, bill in zip(provider.requests, provider.requests[1:], provider.bills[1:], strict=False):
        assert later.continues(earlier) != is_summary_request(earlier)
        assert bill["cache_read_tokens"] > 4000 or not is_summary_request(later)
    usage = any_agent.events[-1].usage
    assert usage.input_tokens == provider.billed()["input_tokens"]
    assert usage.input_tokens == sum(share.input_tokens for share in usage.by_source.values())
    assert "A summary." not in "".join(delta.text for delta in any_agent.of_type("delta"))

    before = provider.last
    await any_agent.run(*summarising(provider, []), resume=True, **SMALL)
    assert provider.requests[provider.requests.index(before) + 1].continues(before)


async def test_too_long_means_compact_and_retry(any_agent, provider):
    provider.window = 6000
    result = await any_agent.run(*summarising(provider, map(noisy, range(14))), without="fold")
    assert (result.status, result.steps) == ("done", 15)
    window = any_agent.of_type("notice")[0]
    assert window.text == f"The prompt was too long. Taking the window to be {window.window:,} tokens."
    assert 6000 <= window.window < 6500  # Responses doesn't state it, so the refused request's size is taken.
    assert provider.too_long <= 2


@pytest.mark.parametrize("failure", [Failure(400, "no"), call("read", path="."), say(" ")])
async def test_a_failed_summary_gives_way_to_a_mechanical_one(agent, provider, failure):
    result = await agent.run(*summarising(provider, map(noisy, range(24)), failure), **SMALL)
    assert result.status == "done"
    assert "mechanical" in agent.of_type("notice")[0].text
    assert f"Step {agent.of_type('summary')[-1].last_step}: shell" in provider.last.user_text
    assert provider.last.user_text.count("No model summarised") == 1


async def test_two_compactions_in_a_row_keep_calls_and_results_paired(any_agent, provider):
    both = calls(call("read", path="."), call("grep"), thinking="Hm.")
    provider.play(both, both, both, say("Done."), say("One."), say("Two."))
    async with any_agent.harness() as harness:
        await harness.run("First")
        await harness.compact()
        await harness.compact()
        await harness.run("Second")
    assert "Two." in provider.last.user_text
    assert "One." not in provider.last.user_text
    assert (len(provider.last.texts("call")), len(provider.last.results), provider.last.texts("thinking")) == (2, 2, [])
    assert provider.last.user_text.count("First") == 1


@pytest.mark.parametrize("known", [True, False])
async def test_a_window_that_is_too_small_is_one_clear_error(agent, provider, known):
    provider.window = 4000
    options = {"context_window": 4000} if known else {}
    result = await agent.run(*summarising(provider, [noisy(1)] * 9), prompt="Mind this. " * 900, **options)
    assert result.status == "error"
    assert "4,000 tokens is too small" in result.reason
    assert len(provider.requests) <= 5


async def test_the_control_has_the_same_summary_and_no_transcript(agent, provider):
    await agent.results(*summarising(provider, map(noisy, range(12))), context_window=8000, without="fold,history")
    assert "A summary." in provider.last.user_text
    assert "Do the task." in provider.last.user_text
    assert "$CTX/history" not in provider.last.content.decode()
    assert not agent.context("$CTX/history").exists()


async def test_earlier_sessions_can_be_grepped(agent):
    first = await agent.run(prompt="The password policy is XKCD-936.")
    found = await agent.result(call("grep", pattern="XKCD", path="$CTX/history"), mode="ask")
    assert found.startswith(f"$CTX/history/earlier/{first.session}.md\n")


def test_compacting_from_the_command_line(provider, project):
    provider.play(call("read", path="."), say("Done."), say("What happened."))
    cli("run", "Look")
    assert "Summarised" in cli("sessions", "compact").stdout
    assert "## Summary of steps 1-1\n\n```\nWhat happened." in cli("sessions", "show").stdout


async def test_a_step_too_long_to_keep_is_still_reported(agent, provider, project):
    write(project / "a", "a line of code in a file\n" * 900)
    step = calls(*[call("read", path="a")] * 6, call("shell", command="echo ran-$((6 * 7))"))
    await agent.run(*summarising(provider, [call("grep"), step]), **SMALL)
    assert "Step 2 ran" in provider.last.user_text
    assert "ran-42" in provider.last.user_text


@pytest.mark.parametrize("before", [[], ["Hi"]])
async def test_an_oversized_paste_does_not_block_the_session(agent, provider, before):
    provider.play(*[lambda request: say("A summary." if is_summary_request(request) else "Done.")] * 9)
    async with agent.harness(**SMALL) as harness:
        for prompt in (*before, "Mind this. " * 4000):
            events = [event async for event in harness.stream(prompt)]
        assert "too small" in events[-1].reason
        assert (await harness.run("Sorry, just say hi")).status == "done"
    assert "but for 1 that did not fit" in provider.last.user_text


async def test_images_and_an_overlong_summary_are_in_the_transcript(agent, provider, project):
    Image.new("RGB", (2, 2)).save(project / "a.png")
    script = [call("read", path="a.png"), *map(noisy, range(10))]
    await agent.run(*summarising(provider, script, say("so " * 1500 + "MIDDLE " + "so " * 1500 + "NEXT")), **SMALL)
    transcript = agent.context("$CTX/history/chat.md").read_text()
    assert agent.context(re.search(r"Image: (\S+)", transcript)[1]).read_bytes() == (project / "a.png").read_bytes()
    assert "MIDDLE" in transcript
    assert "so NEXT" in provider.last.user_text
