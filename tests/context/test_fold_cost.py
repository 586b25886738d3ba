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
        # The steps to come are guessed at 30, and each saves 100. So the rewrite must cost under 3,000.
        ([old(1, 100), kept(285)], 100, [1]),
        ([old(1, 100), kept(286)], 100, []),
        ([old(1, 100), kept(200), kept(86)], 100, []),
        ([old(1, 100), kept(286)], 101, [1]),
        # What comes before the first pointer stays in the cache, and what was never sent is written anyway.
        ([kept(9000), old(1, 100), kept(285)], 100, [1]),
        ([old(1, 100), kept(285), unsent(9000)], 100, [1]),
        # Outdated text counts double.
        ([old(1, 100, outdated=True), kept(585)], 100, [1]),
        ([old(1, 100, outdated=True), kept(586)], 100, []),
        # Both savings pay for one rewrite.
        ([old(1, 100), old(2, 100), kept(571)], 100, [1, 2]),
        ([old(1, 100), old(2, 100), kept(572)], 100, []),
        # An early part is left where reaching it costs more than it saves.
        ([old(1, 100), kept(285), old(2, 1000), kept(10)], 100, [1, 2]),
        ([old(1, 100), kept(286), old(2, 1000), kept(10)], 100, [2]),
        ([kept(10)], 100, []),
    ],
)
def test_a_fold_must_save_more_than_its_rewrite_costs(request_, step, expected):
    assert folded(request_, step) == expected


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        # The rewrite costs 1,000, so rereading must have cost 700. Step 90 has been old for 7 steps.
        ([old(90, 100), kept(86)], [90]),
        ([old(91, 100), kept(86)], []),
        ([old(90, 100), kept(87)], []),
        ([old(93, 100), old(94, 100), kept(72)], [93, 94]),
        ([old(93, 100), old(95, 100), kept(72)], []),
    ],
)
def test_a_fold_that_would_pay_waits_until_rereading_has_cost_most_of_the_rewrite(request_, expected):
    assert folded(request_, 100) == expected


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        # Thinking is dropped by any fold, which is a saving.
        ([old(1, 100), kept(50, "thinking"), kept(435)], [1]),
        ([old(1, 100), kept(50, "thinking"), kept(436)], []),
        # But the rewrite then starts at the first of it.
        ([kept(50, "thinking"), kept(435), old(1, 100)], [1]),
        ([kept(50, "thinking"), kept(436), old(1, 100)], []),
        ([kept(50, "thinking"), kept(9000), kept(50, "thinking"), old(1, 100)], []),
        # Thinking alone is no reason to fold.
        ([old(1, 1), kept(9000), kept(5000, "thinking")], []),
    ],
)
def test_thinking_goes_with_any_fold(request_, expected):
    assert folded(request_, 100) == expected


@pytest.mark.parametrize(("rest", "expected"), [(585, [1]), (586, [])])
def test_the_prices_are_the_models_own(rest, expected):
    assert folded([old(1, 100), kept(rest)], 100, Rates(input=9, cache_read=2, cache_write=12, output=1)) == expected


def test_a_part_no_longer_than_its_pointer_saves_nothing():
    assert folded([old(1, -5), old(2, 100), kept(10)], 100) == [2]


@pytest.mark.parametrize(
    ("anchors", "expected"), [(None, [2]), ([1], [2]), ([0, 1], [2]), ([0], []), ([], []), ([2], [])]
)
def test_with_breakpoints_the_rewrite_starts_at_the_last_one_before_the_fold(anchors, expected):
    piece, part = old(2, 100)
    pieces = [Piece("prompt", 1, -1, "", 9000), Piece("shell", 1, 1, "kept", 1), piece, kept(285)[0]]
    assert [each.step for each in choose_batch([part], pieces, 100, RATES, anchors=anchors)] == expected
