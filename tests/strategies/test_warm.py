"""The `warm` strategy, and the notice of a cache miss. The cache lasts a fraction of a second here."""

import asyncio
import time

import pytest
from loopback import call
from person import Person
from support import CHAT, RESPONSES

from dynctx.context import warming
from dynctx.context.warming import refresh_pays
from dynctx.ledger.prices import Rates
from dynctx.providers.registry import ModelConnection
from dynctx.strategies import warm

SECONDS = 0.8
RATES = Rates(input=1, cache_read=0.1, cache_write=1.25, output=5)
LONG_TASK = "Some words. " * 2000


@pytest.fixture
def brief(provider, monkeypatch):
    provider.cache_seconds = SECONDS
    monkeypatch.setattr(ModelConnection, "cache_seconds", SECONDS)
    monkeypatch.setattr(warming, "_SHARE_OF_A_LIFETIME", 0.4)


@pytest.mark.parametrize(
    ("tokens", "away", "pays"),
    [(50_000, None, True), (50_000, 270, True), (50_000, 810, True), (50_000, 1080, False), (500, None, False)],
)
def test_a_refresh_has_to_be_likely_to_pay(tokens, away, pays):
    assert refresh_pays(tokens, RATES, 300, away) == pays


async def test_the_cache_outlasts_a_long_command_and_the_control_is_told_of_its_miss(agent, provider, brief):
    result = await agent.run(call("shell", command="sleep 1.2"), prompt=LONG_TASK)
    assert provider.bills[-1]["cache_read_tokens"] > 5000
    assert all(each.prefixes == provider.requests[0].prefixes for each in provider.refreshes)
    assert result.usage.by_source["warm"].cache_read_tokens > 5000
    assert result.usage.model_dump(include=set(provider.billed())) == provider.billed()
    assert agent.of_type("notice") == []

    provider.refreshes.clear()
    await agent.run(call("shell", command="sleep 1.2"), prompt=LONG_TASK, without="warm")
    [notice] = agent.of_type("notice")
    assert (provider.refreshes, "which cost $" in notice.text, "It had expired" in notice.text) == ([], True, True)


async def test_a_refresh_that_is_under_way_when_the_command_ends_is_charged(
    agent, project, provider, brief, monkeypatch
):
    bill = provider._refresh

    def slowly(request):
        answer = bill(request)
        (project / "refreshing").touch()
        time.sleep(0.5)
        return answer

    monkeypatch.setattr(provider, "_refresh", slowly)
    waits = call("shell", command="until [ -e refreshing ]; do sleep 0.02; done")
    result = await agent.run(waits, prompt=LONG_TASK, warm_refreshes=1)
    assert len(provider.refreshes) == 1
    assert result.usage.model_dump(include=set(provider.billed())) == provider.billed()


async def test_it_has_a_cap_and_stops_with_a_programs_run(agent, provider, brief):
    async with agent.harness(warm_refreshes=1) as harness:
        provider.play(call("shell", command="sleep 1"))
        await harness.run(LONG_TASK)
        await asyncio.sleep(SECONDS)
    assert len(provider.refreshes) == 1


async def test_it_waits_for_a_person_but_not_after_a_sleep_or_an_exit(project, provider, brief, monkeypatch):
    monkeypatch.setattr(warm, "refresh_pays", lambda *_: True)
    person = Person(project, provider)
    async with person.session() as talk:
        await person.turn(LONG_TASK)
        while not talk.warm.is_active:
            await asyncio.sleep(0.01)
        time.sleep(SECONDS)
        await asyncio.sleep(SECONDS / 2)
        assert (len(provider.refreshes), talk.warm.is_active) == (1, False)
        await person.turn("And?")
    count = len(provider.refreshes)
    await asyncio.sleep(SECONDS / 2)
    assert len(provider.refreshes) == count


async def test_a_miss_with_no_cause_of_ours_is_named(agent, provider):
    await agent.run(
        call("read", path="."), lambda _: provider._cache.clear() or call("read", path="."), prompt=LONG_TASK
    )
    [notice] = agent.of_type("notice")
    assert "the provider or a gateway dropped it" in notice.text


async def test_openai_gets_one_cache_key_for_a_session(agent, provider):
    for model in (RESPONSES, CHAT):
        result = await agent.run(call("read", path="."), model=model)
        assert {request.body["prompt_cache_key"] for request in provider.requests[-2:]} == {f"dynctx-{result.session}"}
    await agent.run(model="openai:some-local-model")
    assert "prompt_cache_key" not in provider.last.body


async def test_the_long_cache_is_asked_for_and_priced(agent, provider):
    short = await agent.run(prompt=LONG_TASK)
    provider._cache.clear()
    long = await agent.run(prompt=LONG_TASK, long_cache=True)
    assert provider.last.content.count(b'"1h"') == provider.last.content.count(b'"cache_control"') >= 2
    assert long.usage.cost == pytest.approx(short.usage.cost * 2 / 1.25, rel=0.05)
