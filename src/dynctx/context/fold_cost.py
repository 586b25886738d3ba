"""When folding pays: a fold saves cache reads on every later step, and costs one cache write of what follows it."""

from collections.abc import Sequence

from dynctx.context.fold import KEPT_STEPS, Foldable
from dynctx.ledger.prices import Rates
from dynctx.ledger.shares import Piece

_STEPS_TO_COME = 0.3
"""As a share of the steps so far. It is low, so that a fold seldom comes too late to pay."""
_PATIENCE = 0.7
"""The share of the rewrite's price that rereading the parts must have cost already."""
_OUTDATED_WEIGHT = 2
"""Outdated text also misleads, so losing it is worth more than its tokens."""


def choose_batch(
    parts: Sequence[Foldable],
    pieces: Sequence[Piece],
    step: int,
    rates: Rates,
    *,
    keeps_reasoning: bool = False,
    anchors: Sequence[int] | None = None,
) -> list[Foldable]:
    """Return the parts from the best starting point on, or none. An early part can cost more to reach than it saves.

    Two things must hold. The reads saved over the steps to come, guessed from how many have gone, exceed the
    rewrite. And rereading these parts has already cost most of what the rewrite will: until then it is
    cheaper to wait, and let one rewrite serve a larger batch.

    `pieces` is the whole request in order. It is walked from its end, adding up what a fold from each point would do.
    With `anchors`, the cache can be read only up to the end of the prompt, or of one of those steps.
    """
    uncached = _tokens_since_a_breakpoint(pieces, anchors)
    waiting = {(part.step, part.key): part for part in parts}
    write_premium = rates.cache_write - rates.cache_read
    # With most models any fold drops all thinking, so the rewrite starts no later than the first of that.
    dropped = None if keeps_reasoning else "thinking"
    latest_start = next((index for index, piece in enumerate(pieces) if piece.source == dropped), len(pieces))
    chosen: list[Foldable] = []
    saved = 0  # Tokens that each later request would not send.
    reread = 0  # Tokens that have been sent since they could have been folded.
    rewritten = 0  # Tokens that would be written to the cache again.
    best_gain = 0.0
    best_count = 0
    for index in reversed(range(len(pieces))):
        piece = pieces[index]
        if part := waiting.get((piece.step, piece.key)):
            pointer = min(part.pointer_tokens, piece.size)
            saving = (piece.size - pointer) * (_OUTDATED_WEIGHT if part.outdated else 1)
            saved += saving
            reread += saving * (step - KEPT_STEPS - part.step)
            rewritten += pointer
            chosen.append(part)
        elif piece.source == dropped:
            saved += piece.size
        else:
            rewritten += piece.tokens  # What has not been sent yet has none, as it is written in any case.
        may_start_here = index == latest_start or (part and index < latest_start)
        if chosen and may_start_here:
            price = (rewritten + uncached[index]) * write_premium
            gain = saved * rates.cache_read * step * _STEPS_TO_COME - price
            if gain > best_gain and reread * rates.cache_read >= _PATIENCE * price:
                best_gain = gain
                best_count = len(chosen)
        if len(chosen) == len(waiting) and index <= latest_start:
            break
    return chosen[:best_count][::-1]


def _tokens_since_a_breakpoint(pieces: Sequence[Piece], anchors: Sequence[int] | None) -> list[int]:
    """Return, for each piece, the unchanged tokens before it that would be written again if it changed."""
    if anchors is None:
        return [0] * len(pieces)
    ahead = [-1, *sorted(anchors)]
    since = []
    tokens = 0
    for piece in pieces:
        while ahead and piece.step > ahead[0]:
            ahead.pop(0)
            tokens = 0
        since.append(tokens)
        tokens += piece.tokens
    return since
