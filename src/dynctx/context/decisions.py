"""The ways in which a context is kept short, and when each is used.

A long result is spilled to a file, old parts are folded into pointers, old pointers are collapsed into ranges, and a
full window is summarised.
"""

from collections.abc import Container, Sequence
from datetime import datetime
from typing import Literal

from dynctx.context.fold import Foldable
from dynctx.context.fold_cost import choose_batch
from dynctx.context.limits import ModelLimits
from dynctx.context.ranges import STEPS_IN_VIEW, collapse_pays
from dynctx.context.state import ContextState
from dynctx.context.summary import LARGEST_AFTER, SUMMARY_SHARE, TAIL_SHARE, SummaryPlan, summary_budget
from dynctx.context.views import asks_to_see
from dynctx.ledger.prices import Rates

SummaryReason = Literal["asked", "overflow"]
"""Why a summary is wanted whatever the conversation's size."""

# With no prices, as for a local server, what counts is the time to process the prompt again.
_UNPRICED = Rates(input=1, cache_read=0.1, cache_write=1, output=5)
_SMALLEST_BATCH_CHARS = 1000
_CROWDED = 0.6
_FULL = 0.75
_QUESTION_TOKENS = 200
_MOST_STEPS_AFTER_A_SUMMARY = 5
_STEPS_BETWEEN_LOOKS = 25
_NEAR_A_TIER = 0.95
_SMALLEST_TIER = 70_000
"""To stay under a lower one would take too many summaries."""


def decide_spill(text: str, limits: ModelLimits, *, paged: bool = False, command: str = "") -> bool:
    """Return whether a result goes to a file.

    A tool that pages its results has bounded them already. What a `command` asked to see may be longer than a log.
    """
    if paged or len(text) <= limits.inline_chars:
        return False
    return len(text) > limits.asked_chars or not asks_to_see(command)


def decide_fold(state: ContextState, now: datetime, outdated: Container[tuple[int, str]] = ()) -> list[Foldable]:
    """Return the parts to fold before the next request, which is usually none.

    Folding changes the prefix, so everything after the first change is written to the cache again. It is done when
    that costs nothing extra, when it may spare a summary, or when `choose_batch` finds that it pays.

    `outdated` has the step and the key of each result that shows a file which has changed since.
    """
    parts = state.backlog.foldable(outdated)
    chars = sum(len(part.text) for part in parts)
    window = state.limits.window
    if chars < min(_SMALLEST_BATCH_CHARS, window // 16):
        return []
    room = _room(state)
    may_spare_a_summary = chars // 4 > room // 10 and state.size() > _CROWDED * room
    if may_spare_a_summary or state.cache_is_lost(now):
        return parts
    conversation = state.conversation
    rates = state.prices.rates or _UNPRICED
    return choose_batch(
        parts,
        state.meter.window.pieces,
        conversation.step,
        rates,
        keeps_reasoning=conversation.keeps_reasoning,
        anchors={"none": None, "fixed": (), "movable": conversation.anchors}[state.breakpoints],
    )


def decide_collapse(state: ContextState, now: datetime, folding: Sequence[Foldable]) -> int | None:
    """Return the last step to collapse into a range, along with the fold of `folding`, or None."""
    conversation = state.conversation
    last_step = conversation.step - STEPS_IN_VIEW
    # With nothing to fold it is still weighed now and then, as short steps pile up too.
    if not conversation.at(last_step) or not (folding or conversation.step % _STEPS_BETWEEN_LOOKS == 0):
        return None
    pays = collapse_pays(state, folding, state.prices.rates or _UNPRICED, is_free=state.cache_is_lost(now))
    return last_step if pays else None


def _room(state: ContextState) -> int:
    """Return the window, or less for a model whose price rises above some size, so that `_FULL` stays below that."""
    window = state.limits.window
    if state.size() < _SMALLEST_TIER or not (tier := state.prices.tier) or tier < _SMALLEST_TIER:
        return window
    return min(window, int(tier * _NEAR_A_TIER / _FULL))


def decide_summary(state: ContextState, reason: SummaryReason | None = None) -> SummaryPlan | None:
    """Return what to summarise before the next request, or None."""
    window = state.limits.window
    size = state.size()
    threshold = _FULL * _room(state)
    # Where the last summary could free little, wait until there is something to gain, unless it left too much to send.
    if (left := state.remembered.size_after_summary) <= LARGEST_AFTER * window:
        threshold = max(threshold, left + _room(state) // 10)
    if not reason and size < threshold:
        return None
    if len(state.conversation.exchanges) > 1:
        fits = size + summary_budget(window) + _QUESTION_TOKENS < window
        return SummaryPlan(_last_step_to_drop(state), has_steps=True, question_fits=fits)
    if reason == "overflow" or (not reason and size > LARGEST_AFTER * window):
        return SummaryPlan(state.conversation.step, has_steps=False, question_fits=False)
    return None


def _last_step_to_drop(state: ContextState) -> int:
    """The latest steps stay, as many as fit their share of what the lasting parts leave."""
    conversation = state.conversation
    pieces = state.meter.window.pieces
    window = _room(state)
    lasting = sum(piece.size for piece in pieces if piece.step < 0 or piece.source in ("user", "instructions"))
    room = min(window * TAIL_SHARE, window * (_FULL - SUMMARY_SHARE) - lasting)
    last_step = conversation.step
    dropped = None if conversation.keeps_reasoning else "thinking"
    while last_step > max(conversation.step - _MOST_STEPS_AFTER_A_SUMMARY, conversation.exchanges[1].step):
        room -= sum(piece.size for piece in pieces if piece.step == last_step and piece.source != dropped)
        if room < 0:
            break
        last_step -= 1
    return last_step
