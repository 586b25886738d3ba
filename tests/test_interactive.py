"""What the TUI and ACP share: undo, steering, plans, "always", mentions and a change of model."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest
from loopback import call, say
from PIL import Image
from support import ANTHROPIC, CHAT, cli, git, summarising, write

from dynctx import Action, DynctxError
from dynctx.agent.approvals import Answer
from dynctx.agent.inputs import Said
from dynctx.agent.interactive import Interactive
from dynctx.checkpoints import snapshots
from dynctx.policy.grants import rules_for


class Person:
    def __init__(self, project, provider):
        self.project, self.provider = project, provider
        self.asked, self.answer = [], Answer("once")

    @asynccontextmanager
    async def session(self, **options):
        async def ask(question):
            self.asked.append(question)
            return self.answer

        async with Interactive(self.project, ask, **{"model": ANTHROPIC, "mode": "full", **options}) as self.talk:
            yield self.talk

    async def turn(self, text, *replies):
        self.provider.play(*replies)
        result = await self.talk.send(self.talk.compose(text, {}))
        assert result.status == "done", result.reason
        return result

    async def undo(self, *, redo=False):
        undo = await self.talk.preview_undo(redo=redo)
        await self.talk.undo(undo)
        return undo.files


@pytest.fixture
def person(project, provider):
    return Person(project, provider)


def shell(command):
    return call("shell", command=command)


def tree(root):
    return {
        str(path.relative_to(root)): (path.lstat().st_mode, path.readlink() if path.is_symlink() else path.read_bytes())
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


async def test_undo_restores_every_byte_and_leaves_the_repository_alone(person, project):
    write(project / ".gitattributes", "* text=auto eol=lf ident")
    for name in ("crlf.txt", "gone/deep/a", "odd\n*name", "becomes_folder", "nested/file", os.fsdecode(b"caf\xe9")):
        write(project / name, b"$Id$ caf\xe9\r\n")
    write(project / "key", "k").chmod(0o600)
    write(project / "run", "x").chmod(0o775)
    (project / "link").symlink_to("key")
    git("init")
    git("add", "run")
    git("commit", "-m", "first")
    write(project / "run", "stashed")
    git("stash")
    git("add", "crlf.txt")
    git("init", "nested")
    before = tree(project)
    mess = "rm -r gone key odd* caf* becomes_folder; mkdir -p becomes_folder new/dir; touch becomes_folder/x new/dir/y"
    async with person.session():
        await person.turn(
            "Make a mess.",
            call("edit", path="crlf.txt", old="caf", new="bar"),
            shell(f"{mess}; chmod -x run; ln -sf run link; echo x >> nested/file"),
        )
        after = tree(project)
        await person.undo()
        assert tree(project) == before
        assert not (project / "new").exists()
        await person.undo(redo=True)
        assert tree(project) == after
        await person.undo()
        assert tree(project) == before


async def test_undo_rewinds_the_conversation_also_across_a_resume(person, provider):
    async with person.session():
        await person.turn("First.", say("One.", thinking="Hm."))
        await person.turn("Second.", shell("echo zebra"), say("Two."))
        await person.turn("Third.", say("Three."))
        await person.undo()
        await person.undo()
    async with person.session(resume=True):
        await person.undo(redo=True)
        await person.turn("Fourth.")
        assert [word in provider.last.text for word in ("One.", "zebra", "Third.")] == [True, True, False]
        with pytest.raises(DynctxError, match="nothing to redo"):
            await person.undo(redo=True)
        for _ in range(3):
            await person.undo()
        with pytest.raises(DynctxError, match="nothing to undo"):
            await person.undo()
        await person.turn("Afresh.")
        assert "First." not in provider.last.text
        assert "Project:" in provider.last.text


async def test_undo_goes_back_past_a_summary(person, provider):
    async with person.session() as talk:
        await person.turn("Keep.", say("Kept answer."))
        await person.turn("Drop.", say("Dropped answer."))
        provider.play(say("A summary."))
        await talk.send(None)
        await person.undo()
        await person.turn("Next.")
        assert "Kept answer." in provider.last.text
        assert "A summary." not in provider.last.text
        provider.play(say("Another summary."))
        await talk.send(None)
        await person.turn("Last.")
        assert "Drop." not in provider.last.text


async def test_later_changes_are_kept_or_warned_of(person, project):
    async with person.session() as talk:
        await person.turn("Go.", shell("echo 1 > a; echo 1 > b"))
        preview = await talk.preview_undo(redo=False)
        write(project / "b", "mine")
        write(project / "c", "mine")
        with pytest.raises(DynctxError, match="changed again"):
            await talk.undo(preview)
        files = await person.undo()
        assert (files.deleted, files.changed_since, set(tree(project))) == (["a", "b"], ["b"], {"c"})
        await person.undo(redo=True)
        assert (project / "b").read_text() == "mine"


async def test_ignored_files_are_never_deleted_and_are_restored_if_a_tool_wrote_them(person, project):
    write(project / ".gitignore", ".env\nbuild/\nlocal")
    for name in (".env", "build/old", "local"):
        write(project / name, "mine")
    before = tree(project)
    async with person.session():
        await person.turn(
            "Go.",
            call("write", path=".env", content="theirs"),
            call("write", path="build/new", content="x"),
            shell("rm .gitignore"),
        )
        await person.undo()
    assert tree(project) == before


async def test_the_only_copy_of_an_ignored_file_is_never_deleted(person, project):
    write(project / ".gitignore", ".env\ndata/")
    for name in (".env", "data/a", "data/b", "plain"):
        write(project / name, name)
    async with person.session():
        await person.turn("Go.", shell("mv .env env; mv data/a a; mv plain moved; touch new"))
        files = await person.undo()
    assert (files.deleted, files.unsaved) == (["moved", "new"], [".env", "a", "env"])


async def test_in_a_subfolder_the_repositorys_rules_and_tracked_files_count(person, project):
    write(project / ".gitignore", "/build\n/*/data\nlib/")
    for name in ("build/a", "lib/forced", "data/old"):
        write(project / "p" / name, "old")
    git("init")
    git("add", "-f", "p/lib/forced")
    person.project = project / "p"
    async with person.session():
        await person.turn("Go.", shell("rm build/a; echo x > lib/forced; touch data/new"))
        files = await person.undo()
    assert (files.restored, files.deleted) == (["build/a", "lib/forced"], [])


async def test_a_file_too_large_to_save_is_named_and_left(person, project, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", 100)
    write(project / "grows", "small")
    async with person.session():
        await person.turn("Go.", shell("seq 100 > grows"))
        assert (await person.undo()).unsaved == ["grows"]
    assert (project / "grows").read_text().endswith("100\n")


async def test_a_project_past_the_limit_says_so_and_still_works(person, project, monkeypatch):
    monkeypatch.setattr(snapshots, "MOST_FILES", 0)
    write(project / "a", "a")
    async with person.session() as talk:
        talk.session.subscribe((events := []).append)
        await person.turn("Go.", shell("touch b"))
        assert not (await person.undo()).saved
    assert ["Undo won't restore" in event.text for event in events if event.type == "notice"] == [True]
    assert (project / "b").exists()


async def test_the_diff_covers_the_session(person, project):
    write(project / "a", "old\n")
    async with person.session() as talk:
        assert await talk.diff() == ""
        await person.turn("One.", shell("echo new > a"))
        await person.turn("Two.", shell("echo more > b"))
        assert [line for line in (await talk.diff()).splitlines() if line[1:].isalpha()] == ["-old", "+new", "+more"]


async def test_steering_goes_with_the_next_request(person, provider, project):
    async with person.session() as talk:
        assert not talk.steer(Said("Too early."))
        turn = asyncio.create_task(person.turn("Go.", shell("touch began; until [ -e go ]; do sleep .02; done")))
        while not (project / "began").exists():
            await asyncio.sleep(0.02)
        assert talk.steer(Said("Use tabs."))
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
    assert provider.last.text.count("Add the zebra") == 1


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
        await person.turn("One.", shell("x=kept"), say("Said.", thinking="Hm."))
        with pytest.raises(DynctxError, match="PROVIDER:NAME"):
            talk.set_model("nonsense")
        talk.set_model(CHAT)
        await person.turn("Two.", shell("echo $x"))
    assert (provider.last.body["model"], provider.last.results[-1]) == ("gpt-4.1", "Exit code 0.\nkept")
    assert "Said." in provider.last.text
