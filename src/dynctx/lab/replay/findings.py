"""Says in a few sentences what a replay has found, and lists the dearest sessions and results."""

from collections import Counter
from collections.abc import Sequence

from dynctx.lab.replay.report import Replayed, own_misses, total_usage
from dynctx.lab.report.parts import Table
from dynctx.text import counted, dollars, one_line

_MOST_LISTED = 5
_WORTH_ACTING_ON = 0.03
_SOURCE_NAMES = {
    "prompt": "the agent's own prompt",
    "user": "messages",
    "assistant": "the model's text",
    "thinking": "reasoning",
}
_COMMANDS = {"Claude Code": "claude", "codex": "codex", "pi": "pi"}


def sentences(runs: Sequence[Replayed]) -> list[str]:
    """Return what was spent, on what, what was lost to misses, what dynctx would have saved, and what to do."""
    usage = total_usage(runs, "recorded")
    bill = _input_cost(runs, "recorded")
    sessions = counted(len({run.file for run in runs}), "session")
    verb = "cost" if all(run.requests for run in runs) else "cost about"
    requests = counted(usage.requests, "request")
    found = [f"{sessions} made {requests}, which {verb} {dollars(usage.cost)}. {dollars(bill)} of that was input."]
    shares = Counter({source: share.input_tokens for source, share in usage.by_source.items()})
    if total := shares.total():
        parts = (
            f"{_SOURCE_NAMES.get(name, one_line(name, 30))} {size / total:.0%}" for name, size in shares.most_common(4)
        )
        found.append(f"Of the input tokens, the largest parts were {', '.join(parts)}.")
    if any(run.requests for run in runs):
        expiry = sum(run.lost_to("expiry") for run in runs)
        found.append(
            f"The cache's expiry lost {dollars(expiry)}, and the agent's changes to a cached prefix "
            f"{dollars(own_misses(runs))}. No saving below counts the second."
        )
    saving = bill - _input_cost(runs, "all")
    if saving <= _WORTH_ACTING_ON * bill:
        return [*found, "dynctx would have saved next to nothing on these. Its savings come with longer sessions."]
    found.append(f"dynctx would have saved {dollars(saving)}, which is {saving / bill:.0%} of the input bill.")
    agent = Counter(run.agent for run in runs).most_common(1)[0][0]
    if agent == "dynctx":
        return [*found, "These are dynctx's own sessions, so that saving has been made. `dynctx usage` has their bill."]
    if agent in _COMMANDS:
        folding = dollars(bill - _input_cost(runs, "fold"))
        command = f"dynctx wrap -- {_COMMANDS[agent]}"
        return [*found, f"Work in `dynctx` to get all of that, or keep your agent and get {folding} of it: {command}"]
    return [*found, "To fold this agent's requests, give it the address of `dynctx serve gateway`."]


def dearest_sessions(runs: Sequence[Replayed]) -> Table:
    rows = [
        [
            one_line(run.title or run.file, 44),
            str(run.steps),
            *(dollars(run.arms[arm].input_cost) for arm in ("recorded", "all")),
        ]
        for run in sorted(runs, key=lambda run: -run.arms["recorded"].input_cost)[:_MOST_LISTED]
    ]
    return Table("The dearest sessions", ["First message", "Steps", "Input bill", "With dynctx"], rows)


def dearest_results(runs: Sequence[Replayed]) -> Table:
    results = sorted((result for run in runs for result in run.dearest), key=lambda result: -result.cost)
    rows = [[one_line(each.call, 56), f"{each.tokens:,}", dollars(each.cost)] for each in results[:_MOST_LISTED]]
    return Table("The dearest results, with all their resending", ["Call", "Tokens", "Cost"], rows)


def model_check(runs: Sequence[Replayed]) -> str | None:
    """Say how near the cache model comes to the real bill, where the agent kept its prefix."""
    cached = [run for run in runs if run.arms["recorded"].usage.cache_read_tokens]
    if not (kept := [run for run in cached if run.requests and not run.lost_to("prefix")]):
        return None
    gap = sum(run.modelled_input_cost for run in kept) / (_input_cost(kept, "recorded") or 1) - 1
    return f"On the {counted(len(kept), 'run')} that kept the prefix, the cache model is {gap:+.1%} from the real bill."


def _input_cost(runs: Sequence[Replayed], arm: str) -> float:
    return sum(run.arms[arm].input_cost for run in runs)
