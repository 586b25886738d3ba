"""When the cache is refreshed, what counts as a miss, and where its breakpoints go."""

import pytest
from talk import START, Talk, later, words

from dynctx.context.decisions import decide_fold
from dynctx.context.misses import price_of_miss, tokens_missed, unexpected_miss
from dynctx.context.warming import _still_away, refresh_interval, refresh_pays
from dynctx.events import Charge, Folded, Pointer, PromptSet, Share, Usage
from dynctx.ledger.prices import Rates

RATES = Rates(input=1, cache_read=0.1, cache_write=1.25, output=5)


@pytest.mark.parametrize(
    ("seconds", "share"),
    [
        (0, 1),
        (20, 1),
        (86, 0.5),
        (160.62, 0.3162),
        (300, 0.2),
        (614.8, 0.1414),
        (1260, 0.1),
        (3600, 0.04),
        (10_286, 0.016),
    ],
)
def test_the_share_of_users_who_are_still_away_follows_the_study(seconds, share):
    assert _still_away(seconds) == pytest.approx(0.05 + 0.95 * share, abs=0.0002)


@pytest.mark.parametrize(
    ("tokens", "away", "pays"),
    [
        (1023, None, False),
        (1024, None, True),
        (9000, 270, True),
        (9000, 810, True),
        (9000, 1080, False),
        (9000, 2000, False),
    ],
)
def test_a_refresh_pays_while_the_next_request_is_likely_enough(tokens, away, pays):
    assert refresh_pays(tokens, RATES, 300, away) is pays


@pytest.mark.parametrize(("write", "pays"), [(2, False), (2.1, True)])
def test_a_refresh_must_cost_less_than_the_rewrite_that_it_saves(write, pays):
    assert refresh_pays(9000, Rates(input=1, cache_read=1, cache_write=write, output=1), 300, None) is pays
    assert refresh_interval(300) == 270


@pytest.mark.parametrize(
    ("earlier", "size", "read", "missed"),
    [
        (Share(input_tokens=20_000), 30_000, 0, 0),
        (Share(input_tokens=20_000, cache_write_tokens=1), 30_000, 18_000, 0),
        (Share(input_tokens=20_000, cache_write_tokens=1), 30_000, 17_999, 2001),
        (Share(input_tokens=20_000, cache_read_tokens=1), 5000, 3976, 0),
        (Share(input_tokens=20_000, cache_read_tokens=1), 5000, 3975, 1025),
    ],
)
def test_a_miss_is_more_than_a_tenth_of_what_was_cached(earlier, size, read, missed):
    assert tokens_missed(earlier, Share(input_tokens=size, cache_read_tokens=read)) == missed


@pytest.mark.parametrize(("written", "price"), [(1, 1150), (0, 900)])
def test_the_price_of_a_miss(written, price):
    assert price_of_miss(1000, Share(cache_write_tokens=written), RATES) == pytest.approx(price)


ANOTHER_PROMPT = PromptSet(model="other", strategies={}, instructions=[], tools=[])


@pytest.mark.parametrize(
    ("event", "seconds", "cause"),
    [
        (
            None,
            300,
            "The conversation had only grown, so the provider or a gateway dropped it, or the effort was changed",
        ),
        (None, 3600, "It had expired, 60 minutes after its last use"),
        (ANOTHER_PROMPT, 0, "The model, the tools or the strategies have changed"),
        (Folded(source="fold", pointers=[]), 0, None),
    ],
)
def test_a_miss_is_told_with_its_cause_unless_we_meant_it(event, seconds, cause):
    talk = Talk().step()
    talk.emit(Charge(time=START, usage=Usage(input_tokens=20_000, cache_write_tokens=20_000)))
    if event:
        talk.emit(event)
    notice = unexpected_miss(talk.state, Share(input_tokens=21_000, cache_write_tokens=21_000), later(seconds))
    assert notice == (cause and f"The prompt cache was missed for 20,000 tokens, which cost $0.0230 more. {cause}.")
    assert unexpected_miss(talk.state, Share(input_tokens=21_000, cache_read_tokens=20_000), START) is None


def test_with_no_prices_a_miss_has_none():
    talk = Talk(prices=None).step()
    talk.emit(Charge(time=START, usage=Usage(input_tokens=2000, cache_read_tokens=1)))
    assert "missed for 2,000 tokens. The" in unexpected_miss(talk.state, Share(input_tokens=2000), START)


@pytest.mark.parametrize(
    ("folds", "thinks", "anchors"),
    [
        ([[]], None, (0,)),
        ([[1, 3]], None, (0, 3)),
        ([[1, 3], [4, 6]], None, (3, 6)),
        ([[1, 3], [3, 6]], None, (0, 6)),
        ([[1, 3], [4, 6], [5]], None, (3, 6)),
        # Any fold drops the thinking, which is a change at the first step.
        ([[4, 6]], "Hmm.", (0, 6)),
    ],
)
def test_breakpoints_lie_before_the_last_fold_and_at_its_end(folds, thinks, anchors):
    talk = Talk().steps(9, thinks=thinks)
    for steps in folds:
        talk.emit(
            Folded(source="fold", pointers=[Pointer(step=step, key=f"result:c{step}", text="x") for step in steps])
        )
    assert talk.conversation.anchors == anchors


def test_with_fixed_breakpoints_a_fold_is_priced_from_the_prompt():
    talk = Talk(task=words(30_000)).step(words(3000)).steps(12)
    talk.request()
    folded = {}
    for breakpoints in ("none", "movable", "fixed"):
        talk.state.breakpoints = breakpoints
        folded[breakpoints] = len(decide_fold(talk.state, START))
    assert folded == {"none": 1, "movable": 1, "fixed": 0}
