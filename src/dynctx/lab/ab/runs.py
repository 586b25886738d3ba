"""A finished run's measures, from its journal and its outcome. No model and no workspace is needed."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from dynctx.events import Event, PromptSet, Result, ToolStarted, Usage
from dynctx.lab.ab.records import Outcome, Slot
from dynctx.lab.ab.retrieval import retrieval
from dynctx.ledger.totals import Totals
from dynctx.store.journal import read_journal

_FILES_CONSIDERED = 5


@dataclass(frozen=True)
class Run:
    slot: Slot
    outcome: Outcome
    status: str
    usage: Usage
    measures: dict[str, float]
    """Those that apply to it."""
    offered: frozenset[str]
    """Tools, and `mcp:SERVER` for each server."""
    calls: Counter[str]

    @property
    def solved(self) -> bool:
        return bool(self.measures["success"])


def finished_run(slot: Slot) -> Run | None:
    if not (outcome := slot.finished()):
        return None
    events = list(read_journal(slot.journal))
    if not (result := next((event for event in reversed(events) if isinstance(event, Result)), None)):
        return None
    usage = Totals(events).usage()
    measures = {
        "success": float(_is_solved(slot, outcome, result)),
        **usage.model_dump(include={"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}),
        **({} if usage.cost is None else {"cost": usage.cost}),
        "steps": result.steps,
        "seconds": outcome.seconds,
        **retrieval(slot.task, outcome.read, outcome.symbols_read, outcome.gold_symbols),
        **({"real_citations": outcome.real_citations / outcome.citations} if outcome.citations else {}),
    }
    calls = Counter(name for event in events if isinstance(event, ToolStarted) for name in _used(event, outcome))
    status = "timeout" if result.status == "interrupted" else result.status
    return Run(slot, outcome, status, usage, measures, _offered(events, outcome), calls)


def _is_solved(slot: Slot, outcome: Outcome, result: Result) -> bool:
    """By gold files, all must be among the first few that it names or changes: listing everything earns nothing."""
    if verdicts := [each.passed for each in (outcome.check, outcome.judged) if each]:
        return all(verdicts)
    if gold := set(slot.task.gold):
        return gold <= set(outcome.named[: max(_FILES_CONSIDERED, 2 * len(gold))])
    return result.status == "done"


def _offered(events: list[Event], outcome: Outcome) -> frozenset[str]:
    tools = {json.loads(tool.text)["name"] for event in events if isinstance(event, PromptSet) for tool in event.tools}
    return frozenset({*(name for name in tools if not name.startswith("mcp")), *(f"mcp:{s}" for s in outcome.servers)})


def _used(call: ToolStarted, outcome: Outcome) -> list[str]:
    """An MCP call counts for its server, however it was made."""
    piped = re.findall(r"dynctx mcp call ['\"]?([^\s'\"]+)", str(call.arguments.get("command", "")))
    servers = [
        server
        for server in outcome.servers
        if server in piped
        or (call.name == "mcp" and call.arguments.get("server") == server)
        or call.name.startswith(f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__")
    ]
    return [*[call.name] * (not call.name.startswith("mcp")), *(f"mcp:{server}" for server in servers)]
