"""Old steps collapse into ranges, and folded ones are saved whole."""

from types import SimpleNamespace

import pytest
from talk import START, Talk, later, words

from dynctx.context import compaction
from dynctx.context.decisions import decide_collapse
from dynctx.context.fold import Foldable, saved_text
from dynctx.context.ranges import collapse_pays
from dynctx.events import Image, UserMessage
from dynctx.ledger.prices import Rates
from dynctx.ledger.shares import Piece

# Rewriting a token costs 10 more than reading it.
RATES = Rates(input=8, cache_read=2, cache_write=12, output=40)


@pytest.mark.parametrize(
    ("pieces", "folding", "is_free", "pays"),
    [
        # At step 60, the steps up to 10 may go. Rereading 2,000 tokens for 5 steps has cost as much as writing 2,000.
        ([("shell", 5, 2000), ("shell", 11, 2000)], [], False, True),
        ([("shell", 5, 2000), ("shell", 11, 1000), ("shell", 56, 1001)], [], False, False),
        ([("shell", 5, 1000), ("shell", 5, 1000), ("shell", 11, 2000)], [], False, True),
        ([("shell", 5, 2000), ("shell", 11, 2001)], [], True, True),
        ([("shell", 1, 1000), ("shell", 10, 1000)], [], True, True),
        ([("shell", 1, 1999), ("shell", 11, 9)], [], True, False),
        # The user's words and the instructions stay, and are rewritten. The prompt is not.
        ([("shell", 5, 2000), ("user", 5, 2001)], [], False, False),
        ([("shell", 5, 2000), ("instructions", 5, 2001)], [], False, False),
        ([("shell", 5, 2000), ("shell", 0, 2001)], [], False, False),
        ([("shell", 5, 2000), ("prompt", -1, 9000)], [], False, True),
        # Nor is what the next fold rewrites in any case.
        ([("shell", 5, 2000), ("shell", 57, 9000)], [], False, True),
        ([("shell", 5, 2000), ("shell", 20, 9000), ("shell", 21, 9000)], [20], False, True),
        ([("shell", 5, 2000)], [5], True, False),
    ],
)
def test_a_collapse_comes_once_rereading_has_cost_as_much_as_the_rewrite(pieces, folding, is_free, pays):
    window = SimpleNamespace(pieces=[Piece(source, size, step, "result", size) for source, step, size in pieces])
    state = SimpleNamespace(conversation=SimpleNamespace(step=60), meter=SimpleNamespace(window=window))
    assert collapse_pays(state, [Foldable(step, "result", "") for step in folding], RATES, is_free=is_free) is pays


@pytest.mark.parametrize(
    ("steps", "folds", "seconds", "last"),
    [(50, True, 999, None), (74, True, 999, 24), (74, False, 999, None), (75, False, 999, 25), (75, False, 0, None)],
)
def test_it_is_weighed_with_each_fold_and_every_25_steps(steps, folds, seconds, last):
    talk = Talk(task=words(20_000)).steps(steps, words(100))
    folding = [Foldable(steps - 5, "result", "")] if folds else []
    assert decide_collapse(talk.state, later(seconds), folding) == last


def test_a_range_keeps_the_users_words_the_facts_and_some_names():
    talk = Talk().step("load_user").step(f"save_user {words(300)}")
    talk.emit(UserMessage(text="And more."))
    talk.steps(2, "kept_name")
    before = talk.state.size()
    compaction.collapse(talk.state, 2, {"Files changed": ["a.py"]}, talk.emit)
    summary = talk.last("summary")
    *said, own = summary.sections
    assert (summary.is_collapse, summary.last_step, own.source) == (True, 2, "fold")
    assert [section.text for section in said] == ["Do the task.", "And more."]
    assert own.text.startswith(
        "<note>Above are the user's earlier messages.\n\nSteps that are now only in $CTX/history"
    )
    assert "each range:\n1-2: load_user save_user\n\nFiles changed: a.py" in own.text
    kept_out = talk.last("kept_out")
    assert (kept_out.source, 0 < kept_out.tokens < before) == ("fold", True)
    assert talk.last("note").text == compaction.FOLD_EXPLANATION


def test_the_oldest_ranges_are_merged_and_a_summary_before_them_stays():
    talk = Talk()
    talk.state.remembered.summary = "So far."
    for number in range(1, 11):
        talk.steps(2, f"name_{number}")
        compaction.collapse(talk.state, 2 * number - 1, {}, talk.emit)
    summary, _, *ranges = talk.state.remembered.summary.splitlines()
    assert (summary, len(ranges), ranges[0], ranges[-1]) == ("So far.", 8, "1-5:", "18-19: name_9 name_10")


@pytest.mark.parametrize(("facts", "first_step"), [(None, 1), (dict, 26)])
def test_shortening_collapses_only_with_a_transcript_and_folds_the_rest(facts, first_step):
    talk = Talk().steps(75, words(100))
    parts = talk.state.backlog.foldable(())
    parts = parts[22:30] if facts else parts
    compaction.shorten(talk.state, later(999), parts, facts, talk.emit)
    assert talk.conversation.exchanges[1].step == first_step
    assert [pointer.step for pointer in talk.last("fold").pointers] == list(range(first_step, 31 if facts else 73))


def test_with_nothing_to_shorten_nothing_is_emitted():
    talk = Talk().steps(3)
    count = len(talk.events)
    compaction.shorten(talk.state, START, [], dict, talk.emit)
    assert len(talk.events) == count


def test_a_folded_steps_file_has_each_long_part_under_a_heading():
    long = words(50)
    talk = Talk().step(long, says=long, command=long, images=[Image(media_type="image/png", base64="AA==")])
    texts = f"## You wrote\n{long}\n\n## Arguments to shell\ncommand: {long}\n\n"
    result = f"## Result of shell\n{long}\n"
    assert saved_text(talk.conversation.at(1)) == texts + result
    assert saved_text(talk.conversation.at(1), lambda image: image.base64) == f"{texts}## Image\nAA==\n\n{result}"
