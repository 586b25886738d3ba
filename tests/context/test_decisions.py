"""When a result is spilled, when old parts are folded, and when the conversation is summarised."""

import pytest
from talk import START, Talk, later, words

from dynctx.context import compaction
from dynctx.context.decisions import decide_fold, decide_spill, decide_summary
from dynctx.context.limits import ModelLimits
from dynctx.context.summary import SummaryPlan
from dynctx.events import Charge, Folded, Note, PromptSet, Section, Usage, UserMessage


@pytest.mark.parametrize(
    ("chars", "paged", "spilled"), [(8000, False, False), (8001, False, True), (8001, True, False)]
)
def test_a_long_result_is_spilled_unless_its_tool_pages(chars, paged, spilled):
    assert decide_spill("x" * chars, ModelLimits.sized(100_000, 8000, takes_images=True), paged=paged) is spilled


def test_a_result_is_spilled_by_default():
    assert decide_spill("x" * 9000, ModelLimits.sized(100_000, 8000, takes_images=True))


@pytest.mark.parametrize(
    ("window", "expected"),
    [(200_000, (100_000, 8000, 40_000)), (10_001, (10_001, 5000, 6000)), (16_000, (16_000, 8000, 9600))],
)
def test_limits_shrink_with_the_window_and_never_grow(window, expected):
    assert ModelLimits.sized(100_000, 8000, takes_images=True).within(window) == ModelLimits(True, *expected)


def steps_folded(talk, now=START, **options):
    return [part.step for part in decide_fold(talk.state, now, **options)]


@pytest.mark.parametrize(("seconds", "expected"), [(300, []), (301, [1, 2])])
def test_all_that_is_old_is_folded_once_the_cache_has_expired(seconds, expected):
    assert steps_folded(Talk().steps(5, words(300)), later(seconds)) == expected


def test_a_side_request_does_not_count_as_keeping_the_cache():
    talk = Talk().steps(5, words(300))
    talk.emit(Charge(time=later(300), usage=Usage(), aside=True))
    assert steps_folded(talk, later(301)) == [1, 2]


def test_folding_is_free_when_the_prefix_has_just_changed_and_not_after_the_next_request():
    talk = Talk().steps(5, words(300))
    talk.emit(Folded(source="fold", pointers=[]))
    assert steps_folded(talk) == [1, 2]
    talk.request()
    assert steps_folded(talk) == []


def test_there_is_no_cache_before_the_first_request():
    assert Talk().state.cache_is_lost(START)


@pytest.mark.parametrize(
    ("window", "chars", "expected"), [(100_000, 999, []), (100_000, 1000, [1]), (8000, 499, []), (8000, 500, [1])]
)
def test_a_little_is_not_worth_a_fold(window, chars, expected):
    assert steps_folded(Talk(window).step("x" * chars).steps(3), later(9999)) == expected


@pytest.mark.parametrize(("chars", "size", "expected"), [(4004, 6001, [1]), (4004, 6000, []), (4003, 6001, [])])
def test_a_crowded_window_is_folded_if_that_frees_a_tenth_of_it(chars, size, expected):
    talk = Talk(10_000).step("x" * chars).steps(3, words(900))
    talk.request(size)
    assert steps_folded(talk) == expected


@pytest.mark.parametrize("options", [{}, {"prices": None}])
def test_with_a_warm_cache_a_fold_comes_when_it_pays_even_with_no_prices(options):
    talk = Talk(**options).step(words(3000)).steps(3)
    assert steps_folded(talk) == []
    assert steps_folded(talk.steps(3)) == [1]


def test_the_models_own_prices_decide():
    talk = Talk(prices=Talk().state.prices.flat().model_copy(update={"cache_write": 1000})).step(words(3000)).steps(8)
    assert steps_folded(talk) == []


def test_outdated_parts_are_marked():
    parts = decide_fold(Talk().steps(5, words(300)).state, later(999), {(2, "result:c2")})
    assert [part.outdated for part in parts] == [False, True]


def sized(size, steps=3, window=10_000):
    talk = Talk(window).steps(steps)
    talk.request(size)
    return talk


@pytest.mark.parametrize(
    ("steps", "size", "reason", "expected"),
    [
        (3, 7499, None, None),
        (3, 7500, None, (True, True)),
        (3, 100, "asked", (True, True)),
        (3, 100, "overflow", (True, True)),
        (1, 7500, None, (True, True)),
        # The summary may take 1,000 tokens and the question 200.
        (3, 8799, None, (True, True)),
        (3, 8800, None, (True, False)),
        # With no steps, only the user's earlier messages can go.
        (0, 8500, None, None),
        (0, 8501, None, (False, False)),
        (0, 100, "overflow", (False, False)),
        (0, 9000, "asked", None),
    ],
)
def test_when_a_summary_is_made(steps, size, reason, expected):
    plan = decide_summary(sized(size, steps).state, reason)
    assert (plan and (plan.has_steps, plan.question_fits)) == expected


def test_with_no_steps_the_plan_covers_all_that_was_said():
    assert decide_summary(sized(9000, 0).state) == SummaryPlan(0, has_steps=False, question_fits=False)


def summarised_to(size):
    """A conversation whose summary could not bring it under `size`, and which has gone on for a step."""
    talk = Talk(10_000).step()
    compaction.summarise(talk.state, SummaryPlan(1, True, True), "", {}, talk.emit, has_transcript=False)
    talk.state.remembered.size_after_summary = size
    return talk.step()


@pytest.mark.parametrize(
    ("left", "size", "again"),
    [
        (7400, 8399, False),
        (7400, 8400, True),
        (100, 7499, False),
        (8500, 9499, False),
        # That summary failed to make room, so the next must not wait.
        (8501, 8600, True),
    ],
)
def test_a_summary_that_freed_little_is_not_repeated_at_every_step(left, size, again):
    talk = summarised_to(left)
    talk.request(size)
    assert bool(decide_summary(talk.state)) is again


def test_the_size_after_a_summary_is_remembered():
    talk = Talk(10_000, task=words(7600)).steps(2)
    compaction.summarise(talk.state, decide_summary(talk.state), "Done so far.", {}, talk.emit, has_transcript=True)
    assert talk.state.size() > 7500
    assert decide_summary(talk.step().state) is None


def last_step_dropped(talk):
    return decide_summary(talk.state, "asked").last_step


@pytest.mark.parametrize(
    ("steps", "tokens", "expected"),
    [
        (10, 1, 5),  # No more than five steps stay,
        (3, 1, 1),  # one always goes,
        (10, 450, 7),  # and those that stay take up to 15% of the window.
        (10, 550, 8),
        (10, 1600, 10),
    ],
)
def test_which_steps_outlive_a_summary(steps, tokens, expected):
    assert last_step_dropped(Talk(10_000).steps(steps, words(tokens))) == expected


def test_steps_that_fill_their_share_exactly_stay():
    talk = Talk(10_000).steps(3)
    pieces = talk.state.meter.window.pieces
    pieces[-1].estimate += 1500 - sum(piece.size for piece in pieces if piece.step == 3)
    assert last_step_dropped(talk) == 2
    pieces[-1].estimate += 1
    assert last_step_dropped(talk) == 3


def test_thinking_takes_no_room_as_it_goes_anyway():
    assert last_step_dropped(Talk(10_000).steps(10, thinks=words(2000))) == 5


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (UserMessage(text=words(5500)), 8),
        (Note(source="instructions", text=words(5500)), 8),
        (PromptSet(model="", strategies={}, tools=[], instructions=[Section(source="prompt", text=words(5500))]), 8),
        (Note(source="terminals", text=words(5500)), 7),
    ],
)
def test_what_no_summary_can_shorten_leaves_less_room_for_steps(event, expected):
    talk = Talk(10_000)
    talk.emit(event)
    assert last_step_dropped(talk.steps(10, words(450))) == expected
