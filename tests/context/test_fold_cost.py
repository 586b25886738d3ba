"""The rule that prices a fold against the cache. Every figure can be checked by hand."""

import pytest

from dynctx.context.fold import Foldable
from dynctx.context.fold_cost import choose_batch
from dynctx.ledger.prices import Rates
from dynctx.ledger.shares import Piece

# Rewriting a token costs 10 more than reading it.
RATES = Rates(input=8, cache_read=1, cache_write=11, output=40)
POINTER = 14


def old(step, saves, outdated=False):
    """A result that could be folded, which would save `saves` tokens on each request."""
    return Piece("shell", 1, step, "result", saves + POINTER), Foldable(step, "result", "", outdated)


def kept(tokens, source="shell"):
    return Piece(source, 1, 999, "kept", tokens), None


def unsent(tokens):
    return Piece("shell", tokens, 999, "new"), None


def folded(request, step, rates=RATES):
    parts = [part for _, part in request if part]
    return [part.step for part in choose_batch(parts, [piece for piece, _ in request], step, rates)]


@pytest.mark.parametrize(
    ("request_", "step", "expected"),
    [
        # The steps to come are guessed at 20, and each saves 100. So the rewrite must cost under 2,000.
        ([old(1, 100), kept(185)], 100, [1]),
        ([old(1, 100), kept(186)], 100, []),
        ([old(1, 100), kept(100), kept(86)], 100, []),
        ([old(1, 100), kept(186)], 101, [1]),
        # What comes before the first pointer stays in the cache, and what was never sent is written anyway.
        ([kept(9000), old(1, 100), kept(185)], 100, [1]),
        ([old(1, 100), kept(185), unsent(9000)], 100, [1]),
        # Outdated text counts double.
        ([old(1, 100, outdated=True), kept(385)], 100, [1]),
        ([old(1, 100, outdated=True), kept(386)], 100, []),
        # Both savings pay for one rewrite.
        ([old(1, 100), old(2, 100), kept(371)], 100, [1, 2]),
        ([old(1, 100), old(2, 100), kept(372)], 100, []),
        # An early part is left where reaching it costs more than it saves.
        ([old(1, 100), kept(185), old(2, 1000), kept(10)], 100, [1, 2]),
        ([old(1, 100), kept(186), old(2, 1000), kept(10)], 100, [2]),
        ([kept(10)], 100, []),
    ],
)
def test_a_fold_must_save_more_than_its_rewrite_costs(request_, step, expected):
    assert folded(request_, step) == expected


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        # The rewrite costs 1,000, so rereading must have cost 700. Step 88 has been old for 7 steps.
        ([old(88, 100), kept(86)], [88]),
        ([old(89, 100), kept(86)], []),
        ([old(88, 100), kept(87)], []),
        ([old(91, 100), old(92, 100), kept(72)], [91, 92]),
        ([old(91, 100), old(93, 100), kept(72)], []),
    ],
)
def test_a_fold_that_would_pay_waits_until_rereading_has_cost_most_of_the_rewrite(request_, expected):
    assert folded(request_, 100) == expected


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        # Thinking is dropped by any fold, which is a saving.
        ([old(1, 100), kept(50, "thinking"), kept(285)], [1]),
        ([old(1, 100), kept(50, "thinking"), kept(286)], []),
        # But the rewrite then starts at the first of it.
        ([kept(50, "thinking"), kept(285), old(1, 100)], [1]),
        ([kept(50, "thinking"), kept(286), old(1, 100)], []),
        ([kept(50, "thinking"), kept(9000), kept(50, "thinking"), old(1, 100)], []),
        # Thinking alone is no reason to fold.
        ([old(1, 1), kept(9000), kept(5000, "thinking")], []),
    ],
)
def test_thinking_goes_with_any_fold(request_, expected):
    assert folded(request_, 100) == expected


@pytest.mark.parametrize(("rest", "expected"), [(385, [1]), (386, [])])
def test_the_prices_are_the_models_own(rest, expected):
    assert folded([old(1, 100), kept(rest)], 100, Rates(input=9, cache_read=2, cache_write=12, output=1)) == expected


def test_a_part_no_longer_than_its_pointer_saves_nothing():
    assert folded([old(1, -5), old(2, 100), kept(10)], 100) == [2]
