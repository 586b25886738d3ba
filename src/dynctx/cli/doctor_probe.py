"""`dynctx doctor --probe`: the one check that makes requests to the model, and so costs money."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from pydantic_ai.exceptions import AgentRunError

from dynctx.cli.doctor_checks import Finding
from dynctx.config.settings import Settings
from dynctx.events import Event, Notice, Retry
from dynctx.ledger.prices import PriceList
from dynctx.providers.errors import explain
from dynctx.providers.local import COMFORTABLE_WINDOW, HOW_TO_RAISE
from dynctx.providers.probe import Probe, Trip
from dynctx.providers.registry import ModelConnection, connect, default_model
from dynctx.text import counted


def probed_model(root: Path, settings: Settings) -> Iterator[Finding]:
    """Try the model, and report its tool use, its reasoning, the cache and the cost."""
    yield from asyncio.run(_probe(connect(settings.model or default_model(), settings)))


async def _probe(connection: ModelConnection) -> list[Finding]:
    findings = []

    def warn(event: Event) -> None:
        if isinstance(event, Notice | Retry):
            findings.append(Finding("warning", event.text if isinstance(event, Notice) else event.reason))

    try:
        served = await connection.served_window()
        window = served or connection.window
        probe = Probe(connection, window, warn)
        await probe.round_trip()
        await probe.round_trip()
    except AgentRunError as error:
        findings = [Finding("error", f"{connection.name} failed. {explain(error)}")]
    else:
        findings.append(Finding("ok", f"{connection.name} answers, and has a window of {window:,} tokens."))
        if served and served < COMFORTABLE_WINDOW:
            findings.append(Finding("warning", f"That is little. {HOW_TO_RAISE[connection.model.system]}"))
        findings += [_tool_use(probe.trips), _reasoning(probe.trips), _cache(probe.trips[-1])]
    finally:
        await connection.close()
    return [*findings, *_cost(probe.trips, connection.prices)]


def _tool_use(trips: list[Trip]) -> Finding:
    if all(trip.used_result for trip in trips):
        return Finding("ok", "Tool use: it made the call and used the result, both times.")
    calls = sum(trip.called_tool for trip in trips)
    if not calls:
        return Finding("error", "Tool use: it made no call. dynctx needs a model and a server that support tools.")
    used = sum(trip.used_result for trip in trips)
    return Finding(
        "warning", f"Tool use: in two tries it made {counted(calls, 'call')} and used {counted(used, 'result')}."
    )


def _reasoning(trips: list[Trip]) -> Finding:
    if any(trip.reasoned for trip in trips):
        return Finding("ok", "Reasoning: it came, was sent back, and was accepted.")
    return Finding("untried", "Reasoning: none came with a call. If the model can reason, try --effort high.")


def _cache(repeat: Trip) -> Finding:
    sent = sum(request.input_tokens for request in repeat.requests)
    read = sum(request.cache_read_tokens for request in repeat.requests)
    if read:
        return Finding("ok", f"Cache: the repeat read {read:,} of its {sent:,} input tokens from it.")
    return Finding("warning", "Cache: the provider reported no hit on the repeat, so each step may be billed in full.")


def _cost(trips: list[Trip], prices: PriceList) -> Iterator[Finding]:
    if not (requests := [request for trip in trips for request in trip.requests]):
        return
    tokens = sum(request.input_tokens + request.output_tokens for request in requests)
    text = f"Cost: {counted(len(requests), 'request')} took {tokens:,} tokens"
    if prices.rates:
        yield Finding("ok", f"{text}, for ${sum(sum(prices.cost(request) or ()) for request in requests):.4f}.")
    else:
        yield Finding("warning", f"{text}. The price is unknown: set `prices`.")
