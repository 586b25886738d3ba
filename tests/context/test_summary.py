"""What takes the place of the steps that a summary drops."""

import pytest
from talk import Talk, words

from dynctx.context import compaction
from dynctx.context.summary import SummaryPlan, fallback_summary, still_too_large, summary_budget, summary_question
from dynctx.events import Checkpoint, FileSeen, Note, Response, Rewound, Text, UserMessage

HEADING = "No model summarised the steps since. Only the latest are listed:"


def summarise(talk, last_step, summary="So far.", facts=None, has_transcript=True):
    plan = SummaryPlan(last_step, has_steps=True, question_fits=True)
    compaction.summarise(talk.state, plan, summary, facts or {}, talk.emit, has_transcript=has_transcript)
    return [(section.source, section.text) for section in talk.last("summary").sections]


def test_the_instructions_the_users_words_and_the_facts_stay():
    talk = Talk()
    talk.emit(Note(source="instructions", text="Old rule.", topic="rules"))
    talk.emit(Note(source="terminals", text="News.", topic="news"))
    talk.step(words(900))
    talk.emit(Note(source="instructions", text="New rule.", topic="rules"))
    talk.emit(Note(source="user", text="Attached."))
    talk.step()
    talk.emit(UserMessage(text="After the cut."))
    talk.emit(Note(source="plan", text="After the cut.", topic="plan"))
    before = talk.state.size()
    assert summarise(talk, 1, facts={"Files changed": ["a", "b"], "Jobs": []}) == [
        ("instructions", "<note>New rule.</note>"),
        ("user", "Do the task."),
        ("user", "<note>Attached.</note>"),
        (
            "history",
            "<note>Above are the user's messages so far, word for word. Steps 1-1 are summarised here:\n\nSo far.\n\n"
            f"Files changed: a, b\n\n{compaction.WHERE_THE_REST_IS} Go on from where you were.</note>",
        ),
    ]
    assert [exchange.step for exchange in talk.conversation.exchanges] == [0, 2]
    assert [bool(talk.conversation.at(step)) for step in range(4)] == [False, False, True, False]
    assert (talk.events[-1].source, talk.events[-1].tokens) == ("history", before - talk.state.size())


def test_the_control_has_no_pointer_and_no_credit():
    talk = Talk().steps(2)
    assert summarise(talk, 1, has_transcript=False)[-1][1].endswith("So far.\n\nGo on from where you were.</note>")
    assert talk.events[-1].type == "summary"


def test_a_summary_that_saves_nothing_is_credited_with_nothing():
    talk = Talk().steps(2)
    summarise(talk, 1)
    assert talk.events[-1].tokens == 0


@pytest.mark.parametrize(
    ("sizes", "kept"),
    [
        ([30, 30, 40], [0, 1, 2]),
        ([30, 31, 40], [0, 2]),
        ([10, 40, 40, 20], [0, 2, 3]),
        ([10, 30, 30, 90, 10], [0, 1, 2, 4]),
        ([200, 1, 900], [0, 2]),  # The first may take twice the budget, and the latest always stays.
        ([201, 1, 1], [1, 2]),
    ],
)
def test_which_of_the_users_messages_fit(sizes, kept):
    talk = Talk(task=None)
    for size in sizes:
        talk.emit(UserMessage(text=words(size)))
    sections, left_out = talk.state.pinned.requests(0, 100)
    assert [len(section.text.split()) for section in sections] == [sizes[index] for index in kept]
    assert left_out == len(sizes) - len(kept)


def test_messages_that_were_left_out_are_counted():
    talk = Talk(1000, task=words(501)).step()
    talk.emit(UserMessage(text=words(250)))
    talk.step().emit(UserMessage(text="Go on."))
    sections = summarise(talk, 1)
    assert [source for source, _ in sections] == ["user", "history"]
    assert "word for word, but for 1 that did not fit. Steps" in sections[-1][1]


def test_a_long_list_keeps_its_latest_items():
    items = [f"f{number}" for number in range(62)]
    text = summarise(Talk().steps(2), 1, facts={"Long": items, "Whole": items[:60]})[-1][1]
    assert f"Long: {', '.join(items[2:])} and 2 more\n\nWhole: {', '.join(items[:60])}\n\n" in text


@pytest.mark.parametrize(("tokens", "is_cut"), [(200, False), (400, True)])
def test_a_summary_of_over_twice_its_budget_loses_its_middle(tokens, is_cut):
    talk = Talk(1000).steps(2)
    summary = f"first {words(tokens - 2)} last"
    shown = f"{summary[:500]} [… the summary's middle is cut …] {summary[-500:]}" if is_cut else summary
    assert f"\n\n{shown}\n\n" in summarise(talk, 1, summary)[-1][1]
    assert talk.state.remembered.summary == summary


def test_a_last_step_that_cannot_be_kept_is_described():
    text = summarise(Talk(1000).step("out\n put " + "x" * 900, command="y" * 900), 1)[-1][1]
    opening = "Step 1 ran, but its results were too long to keep. Ask for less at a time. They began:"
    assert f'\n\n{opening}\nshell {{"command": "{"y" * 187}… -> out put {"x" * 292}…\n\n' in text


def test_a_last_step_with_no_call_needs_no_description():
    talk = Talk()
    talk.emit(Response(parts=[Text(text="Done.")]))
    assert "Step 1 ran" not in summarise(talk, 1)[-1][1]


@pytest.mark.parametrize(("window", "tokens"), [(10_000, 1000), (200_000, 4000)])
def test_a_summary_is_asked_to_fit_its_budget(window, tokens):
    assert summary_budget(window) == tokens
    assert f"at most {tokens // 2} words" in summary_question(window)


@pytest.mark.parametrize(("size", "too_large"), [(8500, False), (8501, True)])
def test_a_window_that_is_too_small_is_reported(size, too_large):
    talk = Talk(10_000)
    talk.request(size)
    assert ("10,000 tokens is too small" in (still_too_large(talk.state) or "")) is too_large


def test_the_fallback_lists_the_latest_steps_after_the_last_real_summary():
    talk = Talk().steps(2)
    summarise(talk, 1, f"Real.\n{HEADING}\nStep 1: stale")
    talk.step("r" * 61, says="s" * 161, command="c" * 100).step()
    assert fallback_summary(talk.state, 3).split("\n") == [
        "Real.",
        HEADING,
        "Step 2: shell {} -> ok",
        f'Step 3: {"s" * 160}… shell {{"command": "{"c" * 87}… -> {"r" * 60}…',
    ]


def test_the_fallback_keeps_to_its_budget():
    talk = Talk(1000).steps(41)
    summarise(talk, 1, words(900))
    earlier, _, *lines = fallback_summary(talk.state, 41).split("\n")
    assert (len(earlier), lines[-1]) == (151, "Step 41: shell {} -> ok")
    assert 5 < len(lines) < 10


def test_changed_files_and_skills_are_followed_through_an_undo():
    talk = Talk().step(tool="read", path="x/SKILL.md").step(tool="read", path="a.py")
    for path, changed in (("a", True), ("b", True), ("c", False), ("a", True)):
        talk.emit(FileSeen(path=path, digest="", changed=changed))
    talk.emit(Checkpoint(number=1))
    talk.emit(UserMessage(text="Undone."))
    talk.emit(Note(source="plan", text="Undone.", topic="plan"))
    talk.emit(FileSeen(path="d", digest="", changed=True))
    talk.step(tool="read", path="y/SKILL.md").emit(Checkpoint(number=2))
    talk.emit(Rewound(checkpoint=1, step=2))
    pinned = talk.state.pinned
    assert (list(pinned.changed), list(pinned.skills)) == (["b", "a"], ["x/SKILL.md"])
    assert "Undone." not in str(summarise(talk, 2))
    assert talk.state.is_news(Note(source="plan", text="Undone.", topic="plan"))
