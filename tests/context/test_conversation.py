"""The conversation and its turns, as they follow from the events."""

import pytest
from talk import Talk, later

from dynctx.context.conversation import parsed_arguments
from dynctx.context.undo import Turn, Turns
from dynctx.events import (
    Call,
    Checkpoint,
    Folded,
    Image,
    Note,
    OutputOpened,
    Pointer,
    PromptSet,
    Response,
    Result,
    Rewound,
    RunStarted,
    Summarised,
    Text,
    Thinking,
    ToolResult,
    ToolStarted,
    UserMessage,
)
from dynctx.events.undo import KEPT_CHECKPOINTS

RUN = RunStarted(session="", model="", mode="ask", strategies={})
PROMPT = PromptSet(model="", strategies={}, instructions=[], tools=[])


@pytest.mark.parametrize(
    "event", [PROMPT, Folded(source="fold", pointers=[]), Summarised(summary="", last_step=0, sections=[])]
)
def test_a_new_prefix_drops_thinking_and_the_ids_that_are_bound_to_it(event):
    talk = Talk()
    talk.emit(Response(parts=[Thinking(text="Hm."), Text(text="One.")]))
    talk.emit(Response(parts=[Text(text="Two.", item_id="2")]))
    talk.emit(event)
    talk.emit(event)
    assert [each.parts for each in talk.conversation.exchanges] == [[], [Text(text="One.")], [Text(text="Two.")]]
    assert talk.conversation.prefix_breaks == 2


def test_each_runs_texts_stay_together():
    talk = Talk()
    image = Image(media_type="image/png", base64="")
    for event in (RUN, Note(source="", text="News."), UserMessage(text="Look.", images=[image])):
        talk.emit(event)
    assert talk.conversation.exchanges[0].texts == [["Do the task."], ["<note>News.</note>", "Look.", image]]


def test_a_message_of_nothing_but_thinking_is_no_step():
    talk = Talk()
    talk.emit(Response(parts=[Thinking(text="Hm.")]))
    assert talk.conversation.step == 0


def test_each_call_keeps_its_first_result_and_the_rest_are_owed():
    talk = Talk().step()
    talk.emit(ToolStarted(id="c1", name="", arguments={}))
    talk.emit(Response(parts=[Call(id=id, name="shell", arguments="{}", source="") for id in "abcd"]))
    for id in "bc":
        talk.emit(ToolStarted(id=id, name="shell", arguments={}))
    talk.emit(OutputOpened(id="c", number=7))
    for text in ("first", "second"):
        talk.emit(ToolResult(id="a", name="shell", text=text))
    assert talk.conversation.at(2).results["a"].text == "first"
    assert [call.id for call in talk.conversation.unanswered()] == ["b", "c", "d"]
    assert talk.conversation.started == {"b": None, "c": 7}


def test_an_undo_takes_back_all_that_came_after_its_checkpoint():
    talk = Talk().step()
    untouched = Talk().step()
    talk.emit(Checkpoint(number=1))
    talk.emit(UserMessage(text="More."))
    talk.emit(ToolResult(id="late", name="", text=""))
    talk.emit(PROMPT)
    talk.step().emit(Folded(source="fold", pointers=[Pointer(step=1, key="result:c1", text="[folded]")]))
    talk.emit(Rewound(checkpoint=1, step=1))
    shapes = [
        [(each.step, each.texts, each.folded, list(each.results)) for each in one.conversation.exchanges]
        for one in (talk, untouched)
    ]
    assert shapes[0] == shapes[1]
    assert (talk.conversation.step, talk.conversation.prompt, talk.conversation.prefix_breaks) == (1, None, 3)


@pytest.mark.parametrize(("text", "expected"), [('{"a": 1}', {"a": 1}), ("[]", None), ("{", None), ("[" * 10**5, None)])
def test_arguments_are_a_json_object_or_nothing(text, expected):
    assert parsed_arguments(text) == expected


def test_only_a_note_that_repeats_the_last_on_its_topic_is_no_news():
    talk = Talk()
    notes = [Note(source="", text=text, topic=topic) for text, topic in (("a", "t"), ("b", "t"), ("b", None))]
    for note in notes:
        talk.emit(note)
    assert [talk.state.is_news(note) for note in notes] == [True, False, True]


def turn(turns, number, prompt, *, read_only=False):
    """A turn of one step, which begins at second `number` and ends a second later."""
    events = [Checkpoint(number=number, time=later(number))] if number else []
    events += [RUN, UserMessage(text=prompt, time=later(0)), UserMessage(text="Steering.")]
    events += [Response(parts=[Text(text="x")]), ToolStarted(id="", name="", arguments={}, read_only=read_only)]
    for event in (*events, Result(session="", text="", time=later(number + 1))):
        turns.observe(event)


def rewind(turns, *, redo):
    events = turns.rewinding(turns.latest(redo=redo), redo=redo)
    for event in events:
        turns.observe(event)
    return events[0].number, events[1].checkpoint, events[1].step, events[1].redo


def test_undo_and_redo_walk_the_turns():
    turns = Turns()
    turn(turns, 1, "One.", read_only=True)
    turn(turns, 2, "Two.")
    second = Turn(2, 1, later(2).timestamp(), later(3).timestamp(), "Two.", may_have_changed_files=True)
    assert (turns.latest(redo=False), turns.latest(redo=True)) == (second, None)
    assert rewind(turns, redo=False) == (3, 2, 1, False)
    assert (turns.latest(redo=False).prompt, turns.latest(redo=False).may_have_changed_files) == ("One.", False)
    assert (turns.latest(redo=True).prompt, turns.latest(redo=True).may_have_changed_files) == ("Two.", True)
    assert rewind(turns, redo=True) == (4, 3, 2, True)
    assert (turns.latest(redo=False), turns.latest(redo=True)) == (second, None)


def test_a_new_turn_ends_the_chance_to_redo():
    turns = Turns()
    turn(turns, 1, "One.")
    rewind(turns, redo=False)
    turn(turns, 3, "Two.")
    assert (turns.latest(redo=True), turns.latest(redo=False).step) == (None, 0)


def test_there_is_no_going_back_past_a_turn_with_no_checkpoint():
    turns = Turns()
    turn(turns, 1, "One.")
    turn(turns, 0, "Two.")
    assert (turns.latest(redo=False), turns.last_unmarked) == (None, later(0).timestamp())


def test_a_run_that_only_summarises_is_no_turn():
    turns = Turns()
    turn(turns, 1, "One.")
    before = turns.latest(redo=False)
    for event in (RUN, Result(session="", text="")):
        turns.observe(event)
    assert turns.latest(redo=False) == before


@pytest.mark.parametrize(("newest", "can_undo"), [(KEPT_CHECKPOINTS - 1, True), (KEPT_CHECKPOINTS, False)])
def test_an_undo_needs_its_checkpoint_to_be_kept(newest, can_undo):
    turns = Turns()
    turn(turns, 1, "One.")
    turns.observe(Checkpoint(number=newest))
    assert bool(turns.latest(redo=False)) is can_undo
