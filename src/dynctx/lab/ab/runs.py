"""Computes a finished run's measures from its journal and its outcome. No model and no workspace is needed."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from dynctx.events import Event, PromptSet, Result, ToolStarted, Usage
from dynctx.lab.ab.records import Outcome, Slot
from dynctx.lab.ab.retrieval import retrieval
from dynctx.ledger.totals import Totals
from dynctx.store.journal import read_journal


@dataclass(frozen=True)
class Run:
    """Holds a finished run and what was measured of it."""

    slot: Slot
    outcome: Outcome
    status: str
    usage: Usage
    measures: dict[str, float]
    """The value of each measure that applies to this run."""
    offered: frozenset[str]
    """The names of the tools that the model had, and `mcp:SERVER` for each server."""
    calls: Counter[str]

    @property
    def solved(self) -> bool:
        return bool(self.measures["success"])


def finished_run(slot: Slot) -> Run | None:
    """Load and measure the run in a slot, or return None if it is not finished."""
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
        **({"real_citations": outcome.real_citations / outcome.citations} if outcome.citations else {}),
    }
    if not outcome.is_another_agents:
        measures |= retrieval(slot.task, outcome.read, outcome.symbols_read, outcome.gold_symbols)
    calls = Counter(name for event in events if isinstance(event, ToolStarted) for name in _tools_used(event, outcome))
    status = "timeout" if result.status == "interrupted" else result.status
    return Run(slot, outcome, status, usage, measures, _offered_tools(events, outcome), calls)


def _is_solved(slot: Slot, outcome: Outcome, result: Result) -> bool:
    """Return whether a run solved its task: by the check and the judge, else by gold files, else by finishing."""
    if verdicts := [each.passed for each in (outcome.check, outcome.judged) if each]:
        return all(verdicts)
    if slot.task.gold:
        return slot.task.is_found_by(outcome.named)
    return result.status == "done"


def _offered_tools(events: list[Event], outcome: Outcome) -> frozenset[str]:
    tools = {json.loads(tool.text)["name"] for event in events if isinstance(event, PromptSet) for tool in event.tools}
    names = {name for name in tools if not name.startswith("mcp")}
    return frozenset(names | {f"mcp:{server}" for server in outcome.servers})


def _tools_used(call: ToolStarted, outcome: Outcome) -> list[str]:
    """Return the names under which a call is counted. An MCP call counts for its server, however it was made."""
    piped = re.findall(r"dynctx mcp call ['\"]?([^\s'\"]+)", str(call.arguments.get("command", "")))
    servers = [
        server
        for server in outcome.servers
        if server in piped
        or (call.name == "mcp" and call.arguments.get("server") == server)
        or call.name.startswith(f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__")
    ]
    names = [] if call.name.startswith("mcp") else [call.name]
    return names + [f"mcp:{server}" for server in servers]
