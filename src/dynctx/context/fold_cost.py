"""When folding pays: a fold saves cache reads on every later step, and costs one cache write of what follows it."""

from collections.abc import Sequence

from dynctx.context.fold import KEPT_STEPS, Foldable
from dynctx.ledger.prices import Rates
from dynctx.ledger.shares import Piece

# As shares of the steps so far and of the rewrite. The first is low, so that a fold seldom comes too late to pay.
_STEPS_TO_COME = 0.2
_PATIENCE = 0.7


def choose_batch(parts: Sequence[Foldable], pieces: Sequence[Piece], step: int, rates: Rates) -> list[Foldable]:
    """The parts from the best point on, or none. An early part can cost more to reach than it saves.

    Two things must hold. The reads saved over the steps to come, guessed from how many have gone, exceed the
    rewrite. And rereading these parts has already cost most of what the rewrite will: until then it is
    cheaper to wait, and let one rewrite serve a larger batch.
    """
    waiting = {(part.step, part.key): part for part in parts}
    premium = rates.cache_write - rates.cache_read
    # Any fold drops all thinking, so the rewrite starts no later than the first of that.
    latest_start = next((index for index, piece in enumerate(pieces) if piece.source == "thinking"), len(pieces))
    chosen: list[Foldable] = []
    saved = reread = rewritten = 0
    best_gain, best_count = 0.0, 0
    for index in reversed(range(len(pieces))):
        if len(chosen) == len(waiting) and index < latest_start:
            break
        piece = pieces[index]
        if part := waiting.get((piece.step, piece.key)):
            kept = min(part.pointer_tokens, piece.size)
            saving = (piece.size - kept) * (2 if part.stale else 1)  # Outdated text also misleads.
            saved, rewritten = saved + saving, rewritten + kept
            reread += saving * (step - KEPT_STEPS - part.step)
            chosen.append(part)
        elif piece.source == "thinking":
            saved += piece.size
        else:
            rewritten += piece.tokens  # What has not been sent yet is written in any case.
        if chosen and (index == latest_start or (part and index < latest_start)):
            gain = saved * rates.cache_read * step * _STEPS_TO_COME - rewritten * premium
            if gain > best_gain and reread * rates.cache_read >= _PATIENCE * rewritten * premium:
                best_gain, best_count = gain, len(chosen)
    return chosen[:best_count][::-1]
