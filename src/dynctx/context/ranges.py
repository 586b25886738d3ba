"""Collapses old steps, whose long parts are pointers already, into a line for each range of them.

A pointer and its call still take some 80 tokens, so without this a long session would grow for ever.
"""

from collections.abc import Mapping, Sequence

from dynctx.context.conversation import as_note
from dynctx.context.fold import KEPT_STEPS, Foldable, texts_of
from dynctx.context.identifiers import distinctive_identifiers
from dynctx.context.state import ContextState
from dynctx.context.summary import closing_paragraphs
from dynctx.events import Section
from dynctx.ledger.prices import Rates

STEPS_IN_VIEW = 50
"""How many of the latest steps are never collapsed."""

_HEADING = "Steps that are now only in $CTX/history/chat.md, under `## Step N`, with some of the names in each range:"
_FEWEST_TOKENS = 2000
_MOST_RANGES = 8
_NAMES_A_RANGE = 25
_REQUEST_TOKENS = 8000


def collapse_pays(state: ContextState, folding: Sequence[Foldable], rates: Rates, *, is_free: bool) -> bool:
    """Return whether to collapse, along with the fold of `folding`. `is_free` says that the cache is lost anyway.

    A collapse rewrites all that follows the prompt. It is done once rereading the old steps has cost as much as that.
    """
    last_step = state.conversation.step - STEPS_IN_VIEW
    pointers = {(part.step, part.key): part.pointer_tokens for part in folding}
    first_change = min((part.step for part in folding), default=state.conversation.step - KEPT_STEPS)
    saved = 0
    reread = 0
    rewritten = 0
    for piece in state.meter.window.pieces:
        size = pointers.get((piece.step, piece.key), piece.size)
        if 0 < piece.step <= last_step and piece.source not in ("user", "instructions"):
            saved += size
            reread += size * (last_step - piece.step)
        elif 0 <= piece.step < first_change:  # The fold rewrites the rest in any case.
            rewritten += size
    if saved < _FEWEST_TOKENS:
        return False
    return is_free or reread * rates.cache_read >= rewritten * (rates.cache_write - rates.cache_read)


def with_range(state: ContextState, last_step: int) -> str:
    """Return the summary so far, with a line for the steps up to `last_step`. The oldest lines are merged."""
    summary, _, listed = state.remembered.summary.partition(_HEADING)
    going = [exchange for exchange in state.conversation.exchanges[1:] if exchange.step <= last_step]
    text = "\n".join(text for exchange in going for text in texts_of(exchange).values())
    names = distinctive_identifiers(text, (), _NAMES_A_RANGE)
    lines = [*listed.strip().splitlines(), f"{going[0].step}-{last_step}: {' '.join(names)}".strip()]
    if len(lines) > _MOST_RANGES:
        first = lines[0].partition("-")[0]
        last = lines[1].partition(":")[0].partition("-")[2]
        lines[:2] = [f"{first}-{last}:"]
    return "\n".join([summary.strip(), _HEADING, *lines]).strip()


def range_sections(
    state: ContextState, last_step: int, summary: str, facts: Mapping[str, Sequence[str]], source: str
) -> list[Section]:
    """Return all that takes the place of the steps up to `last_step`."""
    requests, left_out = state.pinned.requests(last_step, min(_REQUEST_TOKENS, state.limits.window // 4))
    gap = f", but for {left_out} older ones" if left_out else ""
    paragraphs = [f"Above are the user's earlier messages{gap}.", summary, *closing_paragraphs(state, facts)]
    own = Section(source=source, text=as_note("\n\n".join(paragraphs)))
    return [*state.pinned.instructions(last_step), *requests, own]
