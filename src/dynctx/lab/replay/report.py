"""Replays each recording under every arm, and computes the sums that the report shows.

Where a file has the provider's figures, `recorded` is those. Any other arm is that bill plus the difference that the
cache model gives between the arm and the unchanged run. So the agent's own cache misses are in every arm, whole.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from dynctx.config.settings import Prices
from dynctx.errors import DynctxError
from dynctx.events import Call, Charge, Usage
from dynctx.lab.replay.billed import PricesOf, Request, billed_requests
from dynctx.lab.replay.recording import Recording
from dynctx.lab.replay.simulation import ARMS, Measures, Outcome, Simulation
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.prices import PriceList
from dynctx.ledger.totals import Totals
from dynctx.text import dollars, one_line

CAVEAT = "The model's behaviour is held fixed: it takes the recorded steps, and a real one might not."

_USUAL_PRICES = Prices(input=3, output=15, cache_read=0.3, cache_write=3.75)
_COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_DEAREST_KEPT = 5


@dataclass(frozen=True)
class DearResult:
    """A tool's result, and what it cost to send with every later request."""

    call: str
    tokens: int
    cost: float


@dataclass(frozen=True)
class Replayed:
    """What one recording cost, and would have under each arm. It holds none of the recording's long texts."""

    file: str
    position: int
    """Among its file's recordings."""
    agent: str
    title: str
    steps: int
    priced_as: str
    arms: dict[str, Outcome]
    requests: list[Request]
    """As billed, or none if the file lacks some figures."""
    modelled_input_cost: float
    """What the cache model makes of the unchanged run."""
    dearest: list[DearResult]

    def lost_to(self, cause: str) -> float:
        """Return what the cache misses of one cause cost."""
        return sum(request.miss_cost for request in self.requests if request.miss == cause)


def replay(recording: Recording, position: int, model: str | None, own: Prices | None, window: int) -> Replayed:
    """Simulate a recording under every arm.

    It is priced by the user's `own` prices, or else as `model`, or else as the recorded model, or else at usual
    prices.
    """

    def prices_of(recorded: str | None, long_cache: bool) -> PriceList:
        return _prices_and_name(model or recorded or recording.model or "", own and own.model_dump_json(), long_cache)[
            0
        ]

    measures = Measures()
    with tempfile.TemporaryDirectory(prefix="dynctx-replay-") as scratch:
        arms = {arm: Simulation(recording, arm, prices_of, window, measures, Path(scratch)).run() for arm in ARMS}
    unchanged = arms["recorded"]
    requests = list(billed_requests(recording, prices_of)) if all(step.billed for step in recording.steps) else []
    if requests:
        arms = {arm: _on_the_real_bill(outcome, unchanged, requests) for arm, outcome in arms.items()}
    said = (
        text
        for step in recording.steps
        for text in step.said
        if not text.lstrip().startswith(("<", "Caveat:", "# AGENTS"))
    )
    title = one_line(recording.title or next(said, ""), 200)
    return Replayed(
        recording.name,
        position,
        recording.agent,
        f"(subagent) {title}" if recording.is_subagent else title,
        sum(not step.is_copy for step in recording.steps),
        _prices_and_name(model or recording.model or "", own and own.model_dump_json(), False)[1],
        arms,
        requests,
        unchanged.input_cost,
        _dearest_results(recording, prices_of),
    )


@cache
def _prices_and_name(model: str, own: str | None, long_cache: bool) -> tuple[PriceList, str]:
    """Return a model's prices, and what to call them. `own` has the user's, as JSON."""
    name = model.rpartition(":")[2].rpartition("/")[2]
    if own:
        return PriceList(None, name, Prices.model_validate_json(own), long_cache=long_cache), "the given prices"
    if name and (listed := PriceList(None, name, long_cache=long_cache)).rates:
        return listed, name
    return PriceList(None, name, _USUAL_PRICES, long_cache=long_cache), "$3 in, $15 out (its model has no known price)"


def require_prices(model: str) -> None:
    if _prices_and_name(model, None, False)[1] != model.rpartition(":")[2].rpartition("/")[2]:
        raise DynctxError(f"No prices are known for {model}. Give --prices.")


def _on_the_real_bill(outcome: Outcome, unchanged: Outcome, requests: Sequence[Request]) -> Outcome:
    """Return an arm's outcome with all that the cache model does not explain of the real bill added to it."""
    input_cost = sum(request.usage.cost or 0 for request in requests)
    cost = input_cost + sum(request.output_cost for request in requests)
    figures: dict[str, float] = {"cost": cost + (outcome.usage.cost or 0) - (unchanged.usage.cost or 0)}
    for name in _COUNTS:
        billed = sum(getattr(request.usage, name) for request in requests)
        figures[name] = max(0, billed + getattr(outcome.usage, name) - getattr(unchanged.usage, name))
    usage = outcome.usage.model_copy(update=figures)
    return replace(outcome, usage=usage, input_cost=input_cost + outcome.input_cost - unchanged.input_cost)


def _dearest_results(recording: Recording, prices_of: PricesOf) -> list[DearResult]:
    """Return the results that cost the most: one write to the cache, and a read for each later request."""
    found = []
    for number, step in enumerate(recording.steps, 1):
        rates = prices_of(step.model, step.has_long_cache).rates
        later = len(recording.steps) - number
        for call in (part for part in step.parts if isinstance(part, Call)):
            if rates and later and not step.is_copy:
                tokens = estimate_tokens(step.results.get(call.id, ""))
                cost = tokens * (rates.cache_write + (later - 1) * rates.cache_read)
                found.append(DearResult(one_line(f"{call.name} {call.arguments}", 200), tokens, cost))
    return sorted(found, key=lambda result: -result.cost)[:_DEAREST_KEPT]


def total_usage(runs: Sequence[Replayed], arm: str) -> Usage:
    return Totals(Charge(usage=run.arms[arm].usage) for run in runs).usage()


def own_misses(runs: Sequence[Replayed]) -> float:
    """Return what the recorded agents lost by changing a prefix that was still cached."""
    return sum(run.lost_to("prefix") for run in runs)


def summary(runs: Sequence[Replayed]) -> dict[str, Any]:
    """Return each arm's figures as JSON values, over all the runs and for each run."""
    return {
        "caveat": CAVEAT,
        "misses": _misses(runs),
        "arms": {arm: _figures(runs, arm) for arm in ARMS},
        "runs": [
            {
                "file": run.file,
                "agent": run.agent,
                "steps": run.steps,
                "priced_as": run.priced_as,
                "billed_input_cost": run.arms["recorded"].input_cost if run.requests else None,
                "modelled_input_cost": run.modelled_input_cost,
                "misses": _misses([run]),
                "arms": {arm: _figures([run], arm) for arm in ARMS},
            }
            for run in runs
        ],
    }


def _misses(runs: Sequence[Replayed]) -> dict[str, dict[str, float]]:
    counts = Counter(str(request.miss) for run in runs for request in run.requests)
    causes = ("expiry", "prefix", "model")
    return {cause: {"count": counts[cause], "cost": sum(run.lost_to(cause) for run in runs)} for cause in causes}


def _figures(runs: Sequence[Replayed], arm: str) -> dict[str, Any]:
    """Return an arm's sums. Its `saving` is a share of the recorded input bill without the agent's own misses."""
    names = ("input_cost", "look_backs", "folds", "summaries", "refreshes")
    sums = {name: sum(getattr(run.arms[arm], name) for run in runs) for name in names}
    recorded = sum(run.arms["recorded"].input_cost for run in runs)
    dearer = sum(run.arms[arm].input_cost > run.arms["recorded"].input_cost * (1 + 1e-9) for run in runs)
    usage = total_usage(runs, arm).model_dump(exclude={"unmeasured_requests", "shares_are_estimates"})
    saving = (recorded - sums["input_cost"]) / (recorded - own_misses(runs) or 1)
    return {**usage, **sums, "runs_dearer": dearer, "saving": saving}


def arm_table(runs: Sequence[Replayed]) -> tuple[list[str], list[list[str]]]:
    """Return the headings of a table, and a row for each arm."""
    arms = {arm: _figures(runs, arm) for arm in ARMS}
    base = arms["recorded"]
    apart = ["Misses apart"] if own_misses(runs) else []
    rows = []
    for name, arm in arms.items():
        changes = [arm[key] / (base[key] or 1) - 1 for key in ("input_tokens", "input_cost")]
        if apart:
            changes.append(-arm["saving"])
        tokens, *bill = ["" if arm is base else f"{change:+.1%}" for change in changes]
        counts = (str(arm[key]) for key in ("folds", "look_backs", "runs_dearer"))
        rows.append([name, f"{arm['input_tokens']:,}", tokens, dollars(arm["input_cost"]), *bill, *counts])
    return ["Arm", "Input", "", "Input bill", "", *apart, "Folds", "Look backs", "Runs dearer"], rows
