"""Which parts can be folded, and what is sent in their place."""

import json

import pytest
from talk import Talk, words

from dynctx.context import compaction
from dynctx.context.fold import Foldable, long_parts, visible_texts
from dynctx.context.identifiers import distinctive_identifiers, names_in, paths_in
from dynctx.context.views import viewed_path
from dynctx.events import Call, Checkpoint, Image, Response, Rewound, ToolResult, UserMessage

LONG = words(200)


def foldable(talk, outdated=()):
    return [(part.step, part.key) for part in talk.state.backlog.foldable(outdated)]


def fold(talk, outdated=()):
    compaction.fold(talk.state, talk.state.backlog.foldable(outdated), talk.emit)
    return [pointer.text for pointer in talk.last("fold").pointers]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read", {"path": "./a/b.py"}, "a/b.py"),
        ("Read", {"file_path": "/p/b.py"}, "/p/b.py"),
        ("read", {}, None),
        ("shell", {"command": "cat ./a.py"}, "a.py"),
        ("shell", {"command": "cd src && sed -n 1,9p a.py"}, "a.py"),
        ("shell", {"command": "cat a.py b.py"}, None),
        ("shell", {"command": "cat > a.py"}, None),
        ("shell", {"command": "python a.py"}, None),
        ("shell", [], None),
    ],
)
def test_the_file_that_a_call_shows(tool, arguments, expected):
    assert viewed_path(Call(id="1", name=tool, arguments=json.dumps(arguments), source="")) == expected


@pytest.mark.parametrize(("chars", "count"), [(160, 0), (161, 3)])
def test_only_long_parts_are_worth_a_pointer(chars, count):
    text = "x" * chars
    talk = Talk().step(text, says=text, thinks=LONG, command=text, timeout=5)
    expected = [("text:0", text), ("call:c1", f"command: {text}"), ("result:c1", text)]
    assert list(long_parts(talk.conversation.at(1))) == expected[:count]


def test_every_long_argument_is_kept_whatever_its_type():
    talk = Talk().step(old=LONG, lines=["é" * 200])
    assert list(long_parts(talk.conversation.at(1))) == [("call:c1", f'old: {LONG}\nlines: ["{"é" * 200}"]')]


def test_a_providers_own_tool_search_is_never_folded():
    talk = Talk()
    talk.emit(Response(parts=[Call(id="1", name="search", arguments="{}", source="", tool_kind="tool-search")]))
    talk.emit(ToolResult(id="1", name="search", text=LONG))
    assert foldable(talk.steps(5)) == []


def test_the_last_three_steps_and_the_users_words_stay():
    talk = Talk(task=LONG).step(LONG)
    talk.emit(UserMessage(text=LONG))
    assert foldable(talk.steps(2, LONG)) == []
    assert foldable(talk.steps(2)) == [(1, "result:c1"), (2, "result:c2")]
    fold(talk)
    assert foldable(talk.step()) == [(3, "result:c3")]


@pytest.mark.parametrize(
    ("path", "recent", "outdated", "expected"),
    [
        ("a.py", {"command": "ls"}, (), [1, 2]),
        ("a.py", {"command": "true\na.py"}, (), [1]),
        ("a.py", {"command": "true\ta.py"}, (), [1]),
        ("a.py", {"command": "python a.py"}, {(2, "result:c2")}, [1, 2]),
        ("a.py", {"command": "cat a.py"}, (), [1, 2]),
        ("x/SKILL.md", {"command": "ls"}, (), [1]),
    ],
)
def test_the_latest_view_of_a_file_stays_while_it_is_in_use(path, recent, outdated, expected):
    talk = Talk().steps(2, LONG, tool="read", path=path).step(**recent).steps(4)
    assert [step for step, _ in foldable(talk, outdated)] == expected


def test_an_undo_brings_back_what_was_folded_since():
    talk = Talk().steps(4, LONG)
    talk.emit(Checkpoint(number=1))
    fold(talk)
    assert foldable(talk) == []
    talk.emit(Checkpoint(number=2))
    talk.emit(Rewound(checkpoint=1, step=4))
    assert foldable(talk) == [(1, "result:c1")]
    assert fold(talk) == ["[folded: $CTX/fold/1.md]"]
    assert [event.type for event in talk.events].count("note") == 2


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (LONG, "[folded: $CTX/fold/1.md]"),
        (f"Exit code 12.\n{LONG}", "Exit code 12. [folded: $CTX/fold/1.md]"),
        (f"Exit code 0.\n{LONG}", "[folded: $CTX/fold/1.md]"),
        (f"load_user save_user save_user {LONG}", "[folded: $CTX/fold/1.md; save_user load_user]"),
    ],
)
def test_a_pointer_keeps_a_failure_and_names(result, expected):
    assert fold(Talk().step(result).steps(5)) == [expected]


def test_an_outdated_view_says_so():
    assert fold(Talk().step(LONG).steps(5), {(1, "result:c1")}) == [
        "[folded, shows a file that has since changed: $CTX/fold/1.md]"
    ]


def test_a_name_is_given_once_and_only_if_nothing_else_has_it():
    talk = Talk(task="See in_task.").steps(2, f"in_task in_call in_result only_here {LONG}")
    talk.step("in_result", command="true\nin_call").steps(4)
    assert fold(talk) == ["[folded: $CTX/fold/1.md]", "[folded: $CTX/fold/2.md; only_here]"]


def test_a_folded_call_keeps_its_short_arguments_and_the_start_of_long_ones():
    (pointer,) = fold(Talk().step(tool="edit", path="é.py", old=f"first\n{LONG}\nlast", new="y" * 400).steps(5))
    assert pointer == f'{{"path": "é.py", "old": "first… [folded: $CTX/fold/1.md]", "new": "{"y" * 50}… [folded]"}}'


def test_a_short_result_with_an_image_is_folded():
    talk = Talk().step("x", images=[Image(media_type="image/png", base64="")]).steps(5)
    assert fold(talk) == ["[folded: $CTX/fold/1.md]"]


def test_nothing_happens_if_no_pointer_is_shorter_than_its_text():
    talk = Talk().step(command=" " * 161, other=words(30)).steps(5)
    compaction.fold(talk.state, talk.state.backlog.foldable(()), talk.emit)
    assert talk.events[-1].type == "tool_result"


def test_a_fold_is_credited_with_what_it_saves_and_explained_once():
    talk = Talk().steps(6, LONG)
    before = talk.state.size()
    fold(talk)
    folded, kept_out, note = talk.events[-3:]
    assert (folded.source, kept_out.source, note.source, note.text) == (*["fold"] * 3, compaction.FOLD_EXPLANATION)
    assert kept_out.tokens == before - talk.state.size() + talk.state.meter.window.pieces[-1].size > 150
    fold(talk.step())
    assert talk.events[-1].type == "kept_out"
    assert LONG not in list(visible_texts(talk.conversation))[:5]


@pytest.mark.parametrize(("chars", "names", "tokens"), [(199, 0, 14), (200, 1, 16), (2000, 10, 36), (10**5, 30, 81)])
def test_a_longer_text_gets_more_names(chars, names, tokens):
    part = Foldable(1, "", "x" * chars)
    assert (part.most_names, part.pointer_tokens) == (names, tokens)


def test_names_are_words_that_look_like_code():
    assert names_in("The word snake_case, _private, camelCase, utf8 and main.py.") == [
        *("snake_case", "_private", "camelCase", "utf8", "main.py")
    ]


def test_what_a_text_defines_counts_as_two_more_mentions():
    text = "four_x " * 4 + "two_x two_x def one_x three_x three_x three_x known_x"
    assert distinctive_identifiers(text, {"known_x"}, 4) == ["four_x", "one_x", "three_x", "two_x"]
    assert distinctive_identifiers(text, {"four_x"}, 1) == ["one_x"]


def test_paths_are_looked_for_near_the_start():
    assert paths_in("./a/b.py c.toml".ljust(1996) + "d.pyi") == {"a/b.py", "c.toml", "d.py"}
