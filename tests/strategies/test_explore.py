"""The `explore` subagent."""

import asyncio
import threading

from loopback import Failure, call, calls, say
from support import write

from dynctx.agent.budget import LAST_CALL
from dynctx.ledger.totals import Totals
from dynctx.store.journal import read_journal


async def test_only_the_checked_answer_comes_back_and_all_is_on_the_ledger(agent, project, provider, snapshot):
    write(project / "src/a.py", "one\nbulky_text\n")
    for path in ("src/(b)/c.py", "my dir/d.py"):
        write(project / path, "x")
    answer = "See `src/a.py:2`, src/a.py:1-9 and gone.py:1, on example.com:443 and xs[a.b:10]."
    answer += " Also (a.py:2), src/(b)/c.py:1, `my dir/d.py:1`, src/a.py#L7 and src/a.py:1,900."
    script = (
        call("explore", task="Where?"),
        call("read", path="src/a.py"),
        call("write", path="x", content=""),
        say(answer),
    )
    result = await agent.result(*script)
    main = provider.requests[0]
    sub = provider.requests[1]
    assert (sub.system, sub.tool_names, result) == snapshot
    assert "Do the task" not in sub.user_text
    assert "bulky_text" not in str(provider.last.body)
    assert provider.last.continues(main)
    assert not (project / "x").exists()
    assert "bulky_text" in agent.context("outputs/1.txt").read_text()
    assert "read" in [each.event.name for each in agent.of_type("nested") if each.event.type == "tool_call"]
    usage = agent.events[-1].usage
    assert usage.input_tokens == provider.billed()["input_tokens"]
    assert usage.by_source["explore"].input_tokens > 3 * 500
    assert Totals(read_journal(agent.folder.journal)).usage() == usage


async def test_several_run_at_once_on_a_cheaper_model(agent, provider):
    together = threading.Barrier(2, timeout=20)

    def answer(request):
        together.wait()
        return say(f"{request.body['model']} on {request.user_text[-1]}")

    script = calls(call("explore", task="A"), call("explore", task="B")), answer, answer
    results = await agent.results(*script, explore_model="anthropic:claude-haiku-4-5")
    assert [each.split("\n")[0] for each in results] == ["claude-haiku-4-5 on A", "claude-haiku-4-5 on B"]
    assert len({each.split()[-1] for each in results}) == 2


async def test_budgets_ask_for_an_answer_and_then_stop(agent, project, provider):
    write(project / "big", "word word word\n" * 1500)
    look = call("read", path="big")
    assert (await agent.result(call("explore", task="?"), look, say("Half."), explore_tokens=9000)).startswith("Half.")
    assert LAST_CALL in provider.requests[-2].user_text
    result = await agent.result(call("explore", task="?"), look, look, explore_steps=2)
    assert result.startswith("The subagent did not finish. It ran out of its budget.")


async def test_a_failure_is_a_failed_call(agent):
    result = await agent.result(call("explore", task="?"), Failure(401, "no"))
    assert result.startswith("The subagent did not finish. The provider answered 401")


async def test_a_cancel_reaches_it(agent, provider):
    asked = threading.Event()
    release = threading.Event()

    def hang(request):
        asked.set()
        release.wait(20)
        return say("Late.")

    provider.play(call("explore", task="?"), hang)
    async with agent.harness() as harness:
        run = asyncio.create_task(harness.run("Go."))
        await asyncio.to_thread(asked.wait)
        harness.cancel()
        assert (await run).status == "interrupted"
        assert "Interrupted." in agent.context("outputs/1.txt").read_text()
        await harness.run("Go on.")
        release.set()
    assert "$CTX/outputs/1.txt" in provider.last.result
