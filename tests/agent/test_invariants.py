"""Seeded random sessions: calls, cancels, crashes, folds, summaries and resumes, in any mix.

The provider refuses any request with an unpaired call, empty text or thinking from another prefix.
SEEDS=100 makes the long run.
"""

import os
import random
from dataclasses import replace
from itertools import pairwise

import httpx2
import pytest
from loopback import Failure, call, calls, say
from loopback.requests import Request
from loopback.server import dialect_at
from support import ROUTES, is_summary_request, write

from dynctx.events import Charge
from dynctx.ledger.totals import Totals
from dynctx.store.journal import read_journal

BREAKS = (b"fold", b"summary", b"prompt")


def some_reply(rng, request):
    if is_summary_request(request):
        return rng.choice([say("A summary."), say("A summary."), Failure(400, "no")])
    choices = [
        call("read", path="big.txt", offset=rng.randint(1, 300), limit=rng.randint(1, 120)),
        call("shell", command=f"echo fact-$(({rng.randrange(10**6)} + 1)); seq {rng.choice([5, 300, 9000])}"),
        call("write", path="made.txt", content="some text\n" * rng.randint(1, 80)),
        call("read", path="missing"),
        call("unknown"),
        call("shell", command="mkdir denied"),
    ]
    reply = calls(*rng.choices(choices, k=rng.randint(1, 3)), thinking=rng.choice(["", "Hm."]))
    reply.text = rng.choice(["", "Next.", "A long thought. " * 30])
    return rng.choices([reply, say("Done."), Failure(529), replace(reply, cut_after="{")], [20, 1, 1, 1])[0]


@pytest.fixture
def sent(agent, monkeypatch):
    """Each request for a step, with how many breaks of the prefix the journal held as it left.

    The provider's own list won't do: a cancelled request may reach it late, or never.
    """
    requests = []
    send = httpx2.AsyncClient.send

    def record(client, outgoing, **options):
        if not is_summary_request(
            request := Request(dialect_at(outgoing.url.path), outgoing.url.path, {}, outgoing.content)
        ):
            lines = agent.folder.journal.read_bytes()
            requests.append((request, sum(lines.count(b'"type":"%b"' % kind) for kind in BREAKS)))
        return send(client, outgoing, **options)

    monkeypatch.setattr(httpx2.AsyncClient, "send", record)
    return requests


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
async def test_the_invariants_hold(agent, provider, project, sent, seed):
    rng = random.Random(seed)
    model = random.Random(f"model {seed}")
    write(project / "big.txt", "".join(f"value_{n} = compute({n})\n" for n in range(500)))
    provider.window = 8000
    provider.play(*[lambda request: some_reply(model, request)] * 2000)
    options = {"model": ROUTES[seed % 3], "context_window": 8000, "deny": ["mkdir *"], "max_steps": 14, "retries": 30}
    for session in range(4):
        async with agent.harness(resume=bool(session), **options) as harness:
            for run in range(2):
                cancel_at = rng.choice([None, rng.randrange(60)])
                count = 0
                async for event in harness.stream(f"Request {session}.{run}"):
                    assert getattr(event, "status", None) != "error", event.reason
                    if (count := count + 1) == cancel_at:
                        harness.cancel()
            if rng.random() < 0.3:
                await harness.compact()
        for (earlier, breaks_before), (later, breaks) in pairwise(sent):
            assert later.continues(earlier) or breaks > breaks_before
        if rng.random() < 0.5:
            sent.clear()
            data = agent.folder.journal.read_bytes()
            agent.folder.journal.write_bytes(data[: -rng.randrange(1, min(9000, len(data) // 3))])

    provider.stop_script()
    provider.play(*[lambda request: say("A summary." if is_summary_request(request) else "Done.")] * 9)
    assert (await agent.run(resume=True, **options)).status == "done"
    assert len({(request.system, tuple(request.texts("tool"))) for request in provider.requests}) == 1
    events = list(read_journal(agent.folder.journal))
    made = [part.id for event in events if event.type == "response" for part in event.parts if part.kind == "call"]
    assert sorted(made) == sorted(event.id for event in events if event.type == "tool_result")
    transcript = agent.context("$CTX/history/chat.md").read_text()
    assert all(event.text.rstrip() in transcript for event in events if event.type in ("tool_result", "user"))
    assert all(event.text in provider.last.user_text for event in events if event.type == "user")
    for usage in [Totals(events).usage(), *(event.usage for event in events if isinstance(event, Charge))]:
        assert sum(share.input_tokens for share in usage.by_source.values()) == usage.input_tokens
    assert provider.too_long == 0
    assert {"fold", "summary"} & {event.type for event in events}
