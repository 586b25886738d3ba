"""Replays each recording under every arm, and computes the sums that the report shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dynctx.config.settings import Prices
from dynctx.errors import DynctxError
from dynctx.events import Charge, Share, Usage
from dynctx.lab.replay.recording import Recording
from dynctx.lab.replay.simulation import ARMS, Outcome, Sizes, simulate
from dynctx.ledger.prices import PriceList
from dynctx.ledger.totals import Totals
from dynctx.text import dollars

CAVEAT = "The model's behaviour is held fixed: it takes the recorded steps, and a real one might not."

HEADINGS = ("Arm", "Input", "", "Input bill", "", "Cost", "Folds", "Look backs", "Runs dearer")

_USUAL_PRICES = Prices(input=3, output=15, cache_read=0.3, cache_write=3.75)


@dataclass(frozen=True)
class Replayed:
    """Holds one recording, and what it would have used under each arm."""

    recording: Recording
    priced_as: str
    prices: PriceList
    arms: dict[str, Outcome]

    def input_cost(self, arm: str) -> float:
        """Return the simulated bill for the run's input under an arm."""
        assert self.prices.rates
        return self.prices.rates.input_cost(self.arms[arm].usage)

    def billed_input_cost(self) -> float | None:
        """Return the input bill by the file's own usage figures, or None unless it has them for every request."""
        assert self.prices.rates
        bills: list[Share] = [step.billed for step in self.recording.steps if step.billed]
        return sum(map(self.prices.rates.input_cost, bills)) if len(bills) == len(self.recording.steps) else None


def replay(recording: Recording, model: str | None, own: Prices | None, window: int) -> Replayed:
    """Simulate a recording under every arm.

    It is priced by the user's `own` prices, or else as `model`, or else as the recorded model, or else at usual
    prices.
    """
    name = (model or recording.model or "").rpartition(":")[2].rpartition("/")[2]
    prices = PriceList(None, name, own)
    priced_as = "the given prices" if own else name
    if not (own or (name and prices.rates)):
        if model:
            raise DynctxError(f"No prices are known for {model}. Give --prices.")
        prices = PriceList(None, name, _USUAL_PRICES)
        priced_as = "$3 in, $15 out (its model has no known price)"
    prices = PriceList(None, name, prices.flat())
    sizes: Sizes = {}
    outcomes = {arm: simulate(recording, arm, prices, window, sizes) for arm in ARMS}
    return Replayed(recording, priced_as, prices, outcomes)


def total_usage(runs: Sequence[Replayed], arm: str) -> Usage:
    return Totals(Charge(usage=run.arms[arm].usage) for run in runs).usage()


def summary(runs: Sequence[Replayed]) -> dict[str, Any]:
    """Return each arm's figures as JSON values, over all the runs and for each run."""

    def figures(some: Sequence[Replayed], arm: str) -> dict[str, Any]:
        counts = {
            name: sum(getattr(run.arms[arm], name) for run in some) for name in ("look_backs", "folds", "summaries")
        }
        dearer = sum(run.input_cost(arm) > run.input_cost("recorded") * (1 + 1e-9) for run in some)
        usage = total_usage(some, arm).model_dump(exclude={"unmeasured_requests", "shares_are_estimates"})
        return {**usage, "input_cost": sum(run.input_cost(arm) for run in some), "runs_dearer": dearer, **counts}

    return {
        "caveat": CAVEAT,
        "arms": {arm: figures(runs, arm) for arm in ARMS},
        "runs": [
            {
                "file": run.recording.name,
                "agent": run.recording.agent,
                "steps": len(run.recording.steps),
                "priced_as": run.priced_as,
                "billed_input_cost": run.billed_input_cost(),
                "arms": {arm: figures([run], arm) for arm in ARMS},
            }
            for run in runs
        ],
    }


def arm_rows(arms: dict[str, Any]) -> list[list[str]]:
    """Return a table row for each arm of a `summary`, to go under `HEADINGS`."""
    base = arms["recorded"]

    def change(arm: dict[str, Any], key: str) -> str:
        if arm is base:
            return ""
        return f"{arm[key] / (base[key] or 1) - 1:+.1%}"

    rows = []
    for name, arm in arms.items():
        tokens = change(arm, "input_tokens")
        bill = change(arm, "input_cost")
        counts = (str(arm[key]) for key in ("folds", "look_backs", "runs_dearer"))
        rows.append(
            [name, f"{arm['input_tokens']:,}", tokens, dollars(arm["input_cost"]), bill, dollars(arm["cost"]), *counts]
        )
    return rows
