"""What the TUI and ACP share: steering, plans, "always", mentions and a change of model."""

import asyncio

import pytest
from loopback import call, say
from person import Person
from PIL import Image
from support import CHAT, cli, summarising, write

from dynctx import Action, DynctxError
from dynctx.agent.user_input import UserInput
from dynctx.harness.approvals import Answer
from dynctx.policy.grants import rules_for


@pytest.fixture
def person(project, provider):
    return Person(project, provider)


def shell(command):
    return call("shell", command=command)


async def test_steering_goes_with_the_next_request(person, provider, project):
    async with person.session() as talk:
        assert not talk.steer(UserInput("Too early."))
        turn = asyncio.create_task(person.turn("Go.", shell("touch began; until [ -e go ]; do sleep .02; done")))
        while not (project / "began").exists():
            await asyncio.sleep(0.02)
        assert talk.steer(UserInput("Use tabs."))
        (project / "go").touch()
        await turn
    assert provider.last.blocks[-1].text == "Use tabs."


async def test_a_plan_is_read_only_until_approved_and_then_survives_summaries(person, provider, project):
    plan = "- [ ] Add the zebra\n- [ ] Test it"
    async with person.session(mode="auto") as talk:
        talk.begin_planning()
        await person.turn("Plan it.", call("write", path="a", content="a"), say(plan))
        assert "read-only" in provider.last.results[-1]
        provider.play(call("write", path="a", content="a"))
        await talk.send(talk.approve_plan(plan))
        assert "you may edit" in provider.last.text
        for _ in range(2):
            await person.turn("More.", *summarising(provider, [shell("true")] * 6))
            provider.play(say("A summary."))
            await talk.send(None)
        await person.turn("And?")
    assert (project / "a").exists()
    assert provider.last.text.count("Add the zebra") == 2  # In the plan, and in the checklist.


async def test_always_lasts_for_the_project_until_revoked(person):
    person.answer = Answer("always")
    for _ in range(2):
        async with person.session(mode="ask"):
            await person.turn("Go.", shell("touch a"), shell("touch b"))
    assert [question.always for question in person.asked] == ["touch * in this project"]
    assert "shell(touch *)" in cli("trust", "--revoke").output
    person.answer = Answer("deny", "Use b.")
    async with person.session(mode="ask"):
        await person.turn("Go.", shell("touch a"))
    assert person.provider.last.results[-1] == "The user denied this: Use b."


async def test_always_for_a_name_with_a_space_does_not_cover_its_halves(person):
    person.answer = Answer("always")
    async with person.session(mode="ask"):
        await person.turn("Go.", shell('rm -f "a b"'), shell("rm -f 'a b'"), shell("rm -f a b"))
    assert [question.always for question in person.asked] == [
        "rm -f 'a b' in this project",
        "rm -f a b in this project",
    ]


async def test_always_for_edits_leaves_protected_files_asked_about(person):
    person.answer = Answer("always")
    async with person.session(mode="ask"):
        await person.turn("Go.", *(call("write", path=path, content="x") for path in ("a", "b", ".mcp.json")))
    assert [(question.subject, bool(question.always)) for question in person.asked] == [
        ("a", True),
        (".mcp.json", False),
    ]


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("pytest -q tests | tail -3", ["pytest *"]),
        ("git commit -m x && git push", ["git commit *", "git push *"]),
        ("uv run pytest -x", ["uv run pytest *"]),
        ("python -m pytest -x", ["python -m pytest *"]),
        ("python x.py", ["python x.py"]),
        ("uv run python x.py", ["uv run python x.py"]),
        ("sudo make install", ["sudo make install"]),
        ("git -c a=b push", ["git -c a=b push"]),
        ("rm -r build", ["rm -r build"]),
        ('rm "my notes" b', ["rm 'my notes' b"]),
        ("rm *.o", []),
        ("$x y", []),
    ],
)
def test_what_always_means_for_a_command(command, rules):
    assert rules_for(Action("shell", command)) == [f"shell({rule})" for rule in rules]


async def test_mentions_bring_short_files_point_to_long_ones_and_attach_images(person, project, provider):
    write(project / "a b.py", "short text")
    write(project / "long.txt", "long text\n" * 5000)
    write(project / ".env", "sesame")
    Image.new("RGB", (4, 4)).save(project / "shot.png")
    async with person.session(deny=["read(.env)"]) as talk:
        await person.turn('See @"a b.py", @long.txt:3 and (@shot.png). Use @property, me@example.com.')
        assert "short text" in provider.last.text
        assert "long.txt has 50,000 bytes" in provider.last.text
        assert "image/png" in str(provider.last.body)
        with pytest.raises(DynctxError, match="Denied"):
            talk.compose("See @.env", {})


async def test_a_change_of_model_keeps_the_conversation_and_the_shell(person, provider):
    async with person.session() as talk:
        await person.turn("One.", shell("x=kept"), say("UserInput.", thinking="Hm."))
        with pytest.raises(DynctxError, match="PROVIDER:NAME"):
            talk.set_model("nonsense")
        talk.set_model(CHAT)
        await person.turn("Two.", shell("echo $x"))
    assert (provider.last.body["model"], provider.last.results[-1]) == ("gpt-4.1", "Exit code 0.\nkept")
    assert "UserInput." in provider.last.text
