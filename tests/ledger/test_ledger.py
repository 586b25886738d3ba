"""The ledger: the provider's totals, shares that sum to them, and limits."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import call, say
from support import CHAT, cli, write

from dynctx import DynctxError
from dynctx.config.settings import Prices
from dynctx.events import Share
from dynctx.ledger.prices import PriceList
from dynctx.ledger.shares import Piece, Window

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
PRICES = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}


def assert_shares_sum(usage):
    for name in (*COUNTS, "cost"):
        assert sum(getattr(share, name) for share in usage.by_source.values()) == pytest.approx(getattr(usage, name))
        assert all(getattr(share, name) >= 0 for share in usage.by_source.values())


async def test_totals_are_the_providers_and_shares_sum_to_them(any_agent, provider, project):
    write(project / "AGENTS.md", "Be brief.")
    result = await any_agent.run(call("shell", command="seq 20000"), call("read", path="AGENTS.md"), call("grep"))
    assert result.usage.model_dump(include=set(COUNTS)) == provider.billed()
    assert result.usage.cost > 0
    assert {"prompt", "tools", "user", "instructions", "outputs", "shell", "read", "grep"} <= set(
        result.usage.by_source
    )
    for charge, bill in zip(any_agent.of_type("usage"), provider.bills, strict=True):
        assert charge.usage.model_dump(include=set(COUNTS)) == bill
        assert_shares_sum(charge.usage)
    assert_shares_sum(result.usage)


async def test_cost_follows_each_kind_of_token(agent, provider):
    usage = (await agent.run(call("read", path="."), prices=PRICES)).usage
    bill = provider.billed()
    fresh = bill["input_tokens"] - bill["cache_read_tokens"] - bill["cache_write_tokens"]
    dollars = (
        fresh * 2 + bill["cache_read_tokens"] * 0.2 + bill["cache_write_tokens"] * 2.5 + bill["output_tokens"] * 10
    )
    assert usage.cost == pytest.approx(dollars / 1e6)
    last = agent.of_type("usage")[-1].usage.by_source
    assert last["tools"].cache_read_tokens == last["tools"].input_tokens
    assert last["read"].cache_write_tokens == last["read"].input_tokens


@pytest.mark.parametrize(
    "read_back",
    [
        call("read", path="$CTX/outputs/1.txt", limit=100),
        call("grep", pattern="1", path="$CTX/outputs"),
        call("shell", command='head -100 "$CTX"/outputs/1.txt'),
    ],
)
async def test_a_read_back_is_charged_to_the_strategy(agent, provider, read_back):
    usage = (await agent.run(call("shell", command="seq 20000"), read_back)).usage
    before, after = (charge.usage.by_source["outputs"].input_tokens for charge in agent.of_type("usage")[1:])
    assert after - before == provider.bills[2]["input_tokens"] - provider.bills[1]["input_tokens"]
    assert not {"read", "grep"} & set(usage.by_source)
    assert 40_000 < usage.by_source["outputs"].kept_out_tokens < 80_000


async def test_a_resumed_session_keeps_its_shares(agent):
    await agent.run(call("shell", command="seq 20000"), call("grep"))
    before = agent.of_type("usage")[-1].usage.by_source
    await agent.run(resume=True)
    after = agent.of_type("usage")[0].usage.by_source
    for source in ("tools", "outputs", "grep"):
        assert after[source].input_tokens == before[source].input_tokens


_PIECES = st.lists(st.builds(Piece, st.sampled_from("abc"), st.integers(1, 500)), max_size=4)


@given(st.lists(st.tuples(_PIECES, _PIECES, st.lists(st.integers(0, 9000), min_size=4, max_size=4)), max_size=8))
def test_shares_sum_whatever_a_provider_reports(requests):
    window = Window()
    prices = PriceList(None, "m", Prices(**PRICES))
    window.pieces.append(Piece("prompt", 100))
    for added, written, (fresh, read, stored, output) in requests:
        window.pieces += added
        totals = Share(
            input_tokens=fresh + read + stored, cache_read_tokens=read, cache_write_tokens=stored, output_tokens=output
        )
        assert_shares_sum(window.charge(totals, written, prices))


async def test_usage_as_json_and_as_a_table(agent, provider):
    await agent.run(call("shell", command="seq 20000"))
    await agent.run(resume=True)
    data = json.loads(cli("usage", "--json").stdout)
    assert {name: data[name] for name in COUNTS} == provider.billed()
    assert data["shares_are_estimates"]
    assert len(json.loads(cli("usage", data["session"][-6:], "--requests", "--json").stdout)) == 3
    table = cli("usage").stdout
    for expected in (f"{data['input_tokens']:,}", f"{data['by_source']['outputs']['kept_out_tokens']:,}", "█", "estim"):
        assert expected in table


async def test_max_steps_stops_cleanly_and_can_be_continued(agent, provider):
    result = await agent.run(*[call("read", path=".")] * 3, max_steps=2)
    assert (result.status, result.steps, len(provider.requests)) == ("max_steps", 2, 2)
    assert (await agent.run(resume=True)).status == "done"
    assert len(provider.last.results) == 3


async def test_max_cost_stops_at_the_first_request_that_reaches_it(agent):
    result = await agent.run(*[call("read", path=".")] * 50, max_cost=0.006)
    costs = [charge.usage.cost for charge in agent.of_type("usage")]
    assert result.status == "max_cost"
    assert sum(costs[:-1]) < 0.006 <= sum(costs)


async def test_max_cost_is_never_silently_unenforced(agent):
    with pytest.raises(DynctxError, match="needs prices"):
        await agent.run(model="openai:local", max_cost=1)
    silent = call("read", path=".")
    silent.usage = False
    result = await agent.run(silent, say("Done."), model=CHAT, max_cost=1)
    assert (result.status, result.usage.unmeasured_requests) == ("max_cost", 1)


async def test_steps_are_unlimited_by_default(agent):
    result = await agent.run(*[call("read", path="missing")] * 70)
    assert (result.status, result.steps) == ("done", 71)
