"""Undo: it loses nothing, finishes or changes nothing, and says what it can't bring back.

Some cases need a user who is bound by permissions, so CI runs this file as one too.
"""

import asyncio
import errno
import itertools
import json
import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from loopback import call, say
from person import Person
from random_trees import Scribbler, contents, tree
from support import ANTHROPIC, DYNCTX, cli, git, write

from dynctx import DynctxError
from dynctx.checkpoints import snapshots, survey, turns
from dynctx.checkpoints.git import Git
from dynctx.checkpoints.snapshots import Snapshots
from dynctx.checkpoints.undoing import Undoer
from dynctx.config.paths import project_folder
from dynctx.events import Checkpoint, Rewound
from dynctx.store.checkpoints import checkpoint_folder
from dynctx.store.journal import Journal
from dynctx.store.sessions import create_session, find_session, list_sessions

SEEDS = {*range(int(os.environ.get("SEEDS", "4"))), 48, 73, 167}  # The last three each found a fault.
LAST_RELEASE = Path(__file__).parents[1] / "stored/1/undo"

plain_user = pytest.mark.skipif(os.geteuid() == 0, reason="root is not bound by permissions")


@pytest.fixture
def person(project, provider):
    return Person(project, provider)


@pytest.fixture
def run(project, provider):
    """Give `dynctx run` a turn in which the model runs one command."""

    def turn(command, *options, prompt="Go."):
        provider.play(shell(command))
        done = cli("run", "--mode", "full", "--model", ANTHROPIC, *options, prompt)
        assert done.exit_code == 0, done.output
        return done

    return turn


def shell(command):
    return call("shell", command=command)


def stored_bytes(root):
    """Return every object in the project's store, whether or not a snapshot uses it."""
    command = ["git", "--git-dir", checkpoint_folder(root).path, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def notices_of(talk):
    notices = []
    talk.session.bus.subscribe(lambda event: notices.append(event.text) if event.type == "notice" else None)
    return notices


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
    (project / "empty").mkdir(mode=0o700)
    before = tree(project)
    mess = (
        "rm -r empty gone key odd* caf* becomes_folder; mkdir -p becomes_folder new/d; touch {becomes_folder,new/d}/x"
    )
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


def test_an_undo_brings_back_the_edits_that_a_redo_overwrote(run, project):
    write(project / ".gitignore", "*.local")
    for name in ("a", "b", "c.local"):
        write(project / name, "old")
    run("echo turn | tee a made c.local; rm b")
    redone = tree(project)
    cli("undo", "--yes")
    for name in ("a", "b", "made"):
        write(project / name, f"my {name}")
    edited = tree(project)
    for _ in range(2):
        said = cli("undo", "--redo", "--yes").output
        assert "`dynctx undo` takes that back" in said
        assert tree(project) == redone
        assert "c.local stays as it is" in cli("undo", "--yes").output
        assert tree(project) == edited
    write(project / "a", "mine again")
    assert "restore a, and lose what changed after the undo" in cli("undo", "--redo").output


@pytest.mark.parametrize("command", ["cat notes.local >> README.md", "cat notes.local > README.md"])
async def test_a_file_that_took_in_a_vanished_ignored_file_stays(person, project, command):
    write(project / ".gitignore", "*.local")
    for name in ("README.md", "other", "notes.local"):
        write(project / name, f"Text of {name}")
    async with person.session():
        await person.turn("Go.", shell(f"{command} && rm notes.local; echo more >> other"))
        files = await person.undo()
    assert "Text of notes.local" in (project / "README.md").read_text()
    assert files.restored == ["other"]
    assert files.warnings() == [
        "If the turn copied text from notes.local into other, only a redo would bring it back.",
        "README.md stays as it is: it may be the only copy of notes.local",
        "notes.local is gone and can't be restored: no earlier copy was saved, as it was ignored, hidden or unreadable",
    ]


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
    assert (files.deleted, files.unsaved) == (["moved", "new"], [".env", "a", "data/a", "env"])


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
        talk.session.bus.subscribe((events := []).append)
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


@pytest.mark.parametrize(
    "steps",
    [
        [shell("mv notes.local NOTES.md"), call("edit", path="NOTES.md", old="draft", new="final")],
        [shell("mv notes.local NOTES.md; sed -i s/draft/final/ NOTES.md")],
        [shell("cp notes.local NOTES.md; echo other > notes.local")],
        [shell("mv notes.local README.md"), call("edit", path="README.md", old="draft", new="final")],
        [shell("mv README.md OLD.md; mv notes.local README.md")],
        [shell("mv ../outside NOTES.md"), call("edit", path="NOTES.md", old="draft", new="final")],
    ],
)
async def test_text_that_was_moved_from_an_unsaved_place_survives(person, project, steps):
    write(project / ".gitignore", "*.local")
    write(project / "README.md", "Read me.")
    write(project / "notes.local", "draft: my thoughts")
    write(project.parent / "outside", "draft: my thoughts")
    async with person.session():
        await person.turn("Go.", *steps)
        left = contents(project)
        files = await person.undo()
    assert contents(project) == left
    assert "may be the only copy" in "".join(files.warnings())


async def test_a_rebuild_does_not_keep_new_files_from_being_deleted(person, project):
    write(project / ".gitignore", "dist/")
    for number in range(9):
        write(project / f"dist/{number}.js", "built")
    async with person.session():
        await person.turn("Go.", shell("rm dist/*; mkdir __pycache__; touch __pycache__/a; echo code > new.py"))
        files = await person.undo()
    assert (files.deleted, files.unsaved) == (["new.py"], ["dist/"])


@pytest.mark.parametrize("first", ["cp .env.example .env", "rm .env"])
@pytest.mark.parametrize("most_stamps", [0, 100])
async def test_later_bytes_never_pass_for_the_earlier_ones(person, project, monkeypatch, first, most_stamps):
    monkeypatch.setattr(survey, "MOST_STAMPS", most_stamps)
    write(project / ".gitignore", "conf/")
    write(project / "conf/.env", "mine")
    write(project / "conf/.env.example", "example")
    async with person.session():
        await person.turn("Go.", shell(f"cd conf; {first}"), call("write", path="conf/.env", content="edited"))
        files = await person.undo()
    assert (files.restored, files.deleted) == ([], [])
    assert "no earlier copy was saved" in files.reasons["conf/.env"]


async def test_what_is_overwritten_is_saved_even_if_it_is_ignored_by_then(person, project):
    write(project / "config", "first")
    async with person.session():
        await person.turn("Go.", shell("rm config"))
        write(project / ".gitignore", "config")
        write(project / "config", "mine")
        assert (await person.undo()).changed_since == ["config"]
        await person.undo(redo=True)
    assert (project / "config").read_text() == "mine"


async def test_what_cannot_be_brought_back_is_listed(person, project):
    write(project / ".gitignore", "*.local")
    write(project / "a.local", "mine")
    write(project / "vendor/lib/code", "code")
    git("init", "vendor/lib")
    os.truncate(write(project / "big", ""), 51_000_000)
    async with person.session():
        await person.turn("Go.", shell("rm -rf vendor; echo more | tee -a big a.local"))
        files = await person.undo()
    assert files.restored == ["vendor/lib/code"]
    assert files.warnings() == [
        "a.local stays as it is: no earlier copy was saved, as it was ignored, hidden or unreadable",
        "big stays as it is: no earlier copy was saved, as it was over 50 MB",
        "vendor/lib/.git/ can't be restored: a repository's history is not saved",
    ]


async def test_a_snapshot_outlasts_temporary_files_that_keep_breaking_git(person, project, monkeypatch):
    real = Git.__call__
    failures = []

    def racing(self, *words, **options):
        """Fail as git does whenever a file goes while it reads, and have the next temporary file appear."""
        if "--replace" in words and (doomed := [path for path in options["given"] if path.startswith("temp")]):
            (project / doomed[0]).rename(project / f"{doomed[0]}x")
            failures.append(doomed)
            raise DynctxError("unable to index file")
        return real(self, *words, **options)

    monkeypatch.setattr(Git, "__call__", racing)
    async with person.session() as talk:
        notices = notices_of(talk)
        await person.turn("Go.", shell("echo 1 > a; touch temp"))
        write(project / "later", "mine")
        files = await person.undo()
    assert failures
    assert (notices, files.deleted, (project / "later").read_text()) == ([], ["a"], "mine")


def test_a_failed_last_snapshot_is_reported_and_later_work_stays(run, project, monkeypatch):
    real = Snapshots.take

    def take(self, name, *arguments, **options):
        if name.endswith("1-after"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(self, name, *arguments, **options)

    monkeypatch.setattr(Snapshots, "take", take)
    for name in ("turn", "both", "user", "folder/moved"):
        write(project / name, name)
    done = run("echo new | tee turn both made", "--json")
    notice, result = map(json.loads, done.stdout.splitlines()[-2:])
    assert ("could not be saved after this turn" in notice["text"], result["type"]) == (True, "result")
    for name in ("both", "user", "later"):
        write(project / name, "mine")
    (project / "folder").rename(project / "renamed")
    assert "both stays as it is" in cli("undo", "--yes").output
    expected = {"turn": b"turn", "both": b"mine", "user": b"mine", "later": b"mine", "renamed/moved": b"folder/moved"}
    assert contents(project) == expected


@plain_user
async def test_the_files_of_a_folder_that_was_unreadable_are_kept(person, project):
    write(project / "locked/deep/mine", "mine")
    write(project / "locked/edited", "mine")
    (project / "locked").chmod(0)
    async with person.session():
        await person.turn("Go.", shell("chmod 755 locked; echo ' too' >> locked/edited; touch new"))
        files = await person.undo()
    assert contents(project) == {"locked/deep/mine": b"mine", "locked/edited": b"mine too\n"}
    assert files.unsaved == ["locked/edited"]


@pytest.fixture
def messed_up(run, project):
    """Run a turn that needs every kind of step to undo. Returns the tree before it and the tree after."""
    for name in ("a", "gone/deep/b", "z/changed", "swapped"):
        write(project / name, name)
    write(project / "large", b"x" * 200_000)
    before = tree(project)
    run("rm -r gone swapped large; mkdir -p swapped new/dir; echo 1 | tee a z/changed z/new swapped/c new/dir/d")
    return before, tree(project)


def fails_whole_and_then_works(project, trees, obstacle, cause):
    before, after = trees
    with obstacle:
        failed = cli("undo", "--yes")
    assert (failed.exit_code, tree(project)) == (1, after)
    assert "Nothing was changed" in failed.output
    assert cause in failed.output
    assert cli("undo", "--yes").exit_code == 0
    assert tree(project) == before


@plain_user
@pytest.mark.parametrize("folder", ["z", "new/dir"])
def test_a_read_only_folder_changes_nothing(messed_up, project, folder):
    @contextmanager
    def read_only():
        mode = (project / folder).stat().st_mode
        (project / folder).chmod(0o555)
        yield
        (project / folder).chmod(mode)

    fails_whole_and_then_works(project, messed_up, read_only(), "Permission denied")


def test_a_write_that_is_cut_short_changes_nothing(messed_up, project):
    @contextmanager
    def little_room():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    fails_whole_and_then_works(project, messed_up, little_room(), "large: File too large")


def test_a_journal_that_cannot_be_written_changes_nothing(messed_up, project, monkeypatch):
    real = Journal.append

    def append(self, event):
        if event.type == "rewind":
            raise DynctxError("The journal can't be written: No space left on device.")
        real(self, event)

    @contextmanager
    def full_disk():
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "append", append)
            yield

    fails_whole_and_then_works(project, messed_up, full_disk(), "No space left")


def undo_killed_at(project, step):
    """Run an undo in a child that is killed before its step number `step` in the project. Return whether it was."""
    if not (pid := os.fork()):
        steps = itertools.count()

        def dying(real):
            def method(path, *arguments, **options):
                if path.is_relative_to(project) and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return real(path, *arguments, **options)

            return method

        try:
            for name in ("rename", "mkdir", "rmdir", "unlink"):
                setattr(Path, name, dying(getattr(Path, name)))
            cli("undo", "--yes")
        finally:
            os._exit(0)
    return os.waitpid(pid, 0)[1] != 0


def test_a_kill_in_any_phase_is_rolled_back_or_finished(messed_up, project):
    before, after = messed_up
    for step in itertools.count(1, 3):
        assert undo_killed_at(project, step)
        said = cli("undo", "--redo").output
        if "now finished" in said:
            break
        assert ("again as they were" in said, tree(project)) == (True, after)
    assert (step > 10, tree(project)) == (True, before)


async def test_the_next_session_rolls_a_killed_undo_back_and_spares_later_edits(agent, project):
    write(project / "a", "old")
    write(project / "b", "old")
    await agent.run(shell("echo turn | tee a b"), checkpoints=True)
    assert undo_killed_at(project, 3)
    write(project / "a", "mine")
    await agent.run()
    assert "cut short" in agent.events[0].text
    assert list(contents(project).values()) == [b"mine", b"turn\n", b"turn\n"]


@pytest.mark.parametrize("seed", sorted(SEEDS))
def test_no_bytes_go_unreported_and_redo_brings_the_tree_back(project, monkeypatch, seed):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", Scribbler.LARGE - 1)
    scribbler = Scribbler(project, random.Random(seed))
    session = create_session(project)
    journal = Journal(session.journal)
    store = Snapshots(project)
    undoer = Undoer(store, session.id)

    checkpoints = itertools.count(2)

    def reverse(number):
        as_turn = next(checkpoints)

        def record():
            journal.append(Checkpoint(number=as_turn))
            journal.append(Rewound(checkpoint=number, step=0, redo=number != 1))

        files = undoer.preview(number, ended)
        undoer.reverse(number, ended, files, as_turn, record)
        return files

    def is_named(path, names):
        return any(path == name or (name.endswith("/") and path.startswith(name)) for name in names)

    scribbler.plant()
    original = tree(project)
    with store.git.locked():
        store.take(f"{session.id}/1-before")
        scribbler.change(8, before_write=lambda path: store.cover(f"{session.id}/1-before", path))
        ended = time.time()
        by_turn = tree(project)
        if seed % 4:
            store.take(f"{session.id}/1-after", scribbler.written)
        time.sleep(0.02)  # The file system's clock is coarser than ours.
        scribbler.change(3)
        present = tree(project)
        files = reverse(1)
        undone = tree(project)
        reverse(2)
        assert tree(project) == present
        reverse(1)
        assert tree(project) == undone
        scribbler.change(4)
        for path in files.restored[:2]:
            scribbler.overwrite(path)
        edited = tree(project)
        reverse(4)
        reverse(1)
        assert tree(project) == edited
    journal.close()

    touched = {*files.restored, *files.deleted}
    assert [undone.get(path) for path in files.restored] == [original[path] for path in files.restored]
    for path in {*original, *present, *undone}:
        if path.endswith("/"):
            continue
        if path in files.deleted:
            assert (path in original, path in undone) == (False, False), path
        if path not in touched:
            assert undone.get(path) == present.get(path), path
        if by_turn.get(path) != present.get(path):  # The user's later work stays, or the undo warned of it.
            assert undone.get(path) == present.get(path) or path in files.changed_since, path
        elif path in original and undone.get(path, (0, None))[1] != original[path][1]:
            assert is_named(path, files.unsaved), path


def test_the_command_takes_back_runs_one_after_another(run, project, provider, monkeypatch):
    write(project / "a", "0\n")
    run("echo 1 > a", prompt="First.")
    run("echo 2 > a; touch $'odd\\033[2J\\nname'", prompt="Second.")
    with monkeypatch.context() as patch:
        for name in provider.environment:
            patch.delenv(name)
        refused = cli("undo")
        assert (refused.exit_code, (project / "a").read_text()) == (1, "2\n")
        assert refused.stdout.splitlines()[1:] == ["  restore a", "  delete  odd\\x1b[2J\\nname"]
        assert "Add --yes" in refused.stderr
        for option, text in [("-y", "1\n"), ("-y", "0\n"), ("--redo", "1\n"), ("--redo", "2\n"), ("-y", "1\n")]:
            assert cli("undo", "--yes", option).exit_code == 0
            assert (project / "a").read_text() == text
    run("true", "--continue", prompt="Third.")
    assert "Second." not in provider.last.text
    assert "nothing to redo" in cli("undo", "--redo", "--yes").output


def test_the_command_asks_on_a_terminal(run, project):
    run("touch a")
    ours, theirs = pty.openpty()
    for answer, is_kept in [(b"\n", True), (b"y\n", False)]:
        os.write(ours, answer)
        done = subprocess.run([*DYNCTX, "undo"], stdin=theirs, capture_output=True, text=True)
        assert "Undo? [y/N]" in done.stderr
        assert (done.returncode, (project / "a").exists()) == (int(is_kept), is_kept)
    os.close(ours)
    os.close(theirs)


async def test_the_command_leaves_an_open_session_alone(person):
    assert "nothing to undo" in cli("undo", "--yes").output
    async with person.session():
        await person.turn("Go.")
        assert "type /undo there" in cli("undo", "--yes").output


async def test_a_program_gets_checkpoints_only_if_it_asks(agent, project):
    await agent.run(shell("touch a"))
    assert not checkpoint_folder(project).path.exists()
    await agent.run(shell("touch b"), checkpoints=True)
    assert (agent.events[0].type, agent.events[-1].type) == ("run", "result")
    assert "delete  b" in cli("undo", "--yes").output
    assert "without checkpoints" in cli("undo", "--yes").output
    assert set(tree(project)) == {"a"}


async def test_the_first_request_does_not_wait_and_a_turn_that_only_reads_reverts_nothing(person, project, monkeypatch):
    store = checkpoint_folder(project)
    monkeypatch.setattr(turns, "_HEAD_START_SECONDS", 0)

    def meanwhile(_):
        write(project / "mine", "mine")
        return call("read", path="mine")

    async with person.session():
        with store.lock():  # No snapshot can be taken.
            await asyncio.wait_for(person.turn("Look.", meanwhile), 30)
        files = await person.undo()
    assert (files.saved, files.deleted, (project / "mine").exists()) == (True, [], True)


async def test_credentials_and_hidden_files_never_reach_the_store(person, monkeypatch):
    person.project = user = Path.home()
    monkeypatch.setenv("DYNCTX_HOME", str(user / ".local/share/dynctx"))
    write(user / ".dynctxignore", "hidden")
    for name in (".ssh/id_ed25519", ".netrc", "hidden", "denied"):
        write(user / name, "sesame")
    write(user / "notes", "plain text")
    async with person.session(deny=["read(denied)"]):
        await person.turn("Go.", shell("echo more >> notes"))
        assert b"sesame" not in stored_bytes(user)
        files = await person.undo()
    assert (files.restored, files.unsaved) == (["notes"], [])
    assert (b"plain text" in stored_bytes(user), b"sesame" in stored_bytes(user)) == (True, False)


def test_the_command_does_not_save_what_only_the_runs_flags_denied(run, project):
    write(project / "denied", "sesame")
    run("touch a", "--deny", "read(denied)")
    assert [cli("undo", "--yes", option).exit_code for option in ("-y", "--redo")] == [0, 0]
    assert b"sesame" not in stored_bytes(project)


def test_a_file_that_is_hidden_later_leaves_the_store(run, project):
    write(project / "secret", "sesame")
    run("rm secret; touch a")
    write(project / ".dynctxignore", "secret")
    assert b"sesame" in stored_bytes(project)
    run("touch b")
    assert b"sesame" not in stored_bytes(project)


@pytest.fixture
def old_home(home):
    """Lay out a home folder and its store as the last release left them after one turn there."""
    user = Path.home()
    store = checkpoint_folder(user).path
    journal = (LAST_RELEASE / "journal.jsonl").read_text().replace('"/project"', json.dumps(str(user)))
    write(project_folder(user) / "sessions" / json.loads(journal.splitlines()[0])["session"] / "journal.jsonl", journal)
    git("init", "--bare", "--template=", store)
    shutil.copytree(LAST_RELEASE / "checkpoints", store, dirs_exist_ok=True, copy_function=shutil.copyfile)
    importing = ["git", "--git-dir", store, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"]
    subprocess.run(importing, input=(LAST_RELEASE / "snapshots.fast-export").read_bytes(), check=True)
    after = {".gitignore": "*.local\n", ".netrc": "sesame\n", "a.local": "mine\n", "changed": "new\n", "made": "made\n"}
    for name, text in after.items():
        os.utime(write(user / name, text), (2**31 - 1, 2**31 - 1))
    assert b"sesame" in stored_bytes(user)
    return user


def test_a_turn_of_the_last_release_is_undone_whole(old_home, monkeypatch):
    monkeypatch.chdir(old_home)
    after = tree(old_home)
    assert "the conversation and 3 files. `" in cli("undo", "--yes").output
    kept = {name: after[name][1] for name in (".gitignore", ".netrc", "a.local")}
    assert contents(old_home) == {**kept, "changed": b"old\n", "gone/key": b"key\n"}
    assert (old_home / "gone/key").stat().st_mode & 0o777 == 0o600
    assert b"sesame" not in stored_bytes(old_home)
    assert cli("undo", "--redo", "--yes").exit_code == 0
    assert tree(old_home) == after


@pytest.mark.parametrize("is_deleted", [False, True])
async def test_any_session_takes_the_credentials_out_of_the_last_releases_stores(old_home, agent, is_deleted):
    if is_deleted:
        shutil.rmtree(old_home)
    await agent.run()
    assert (b"sesame" in stored_bytes(old_home), b"old\n" in stored_bytes(old_home)) == (False, True)


@pytest.mark.parametrize(("days", "quota", "stays"), [(365, "5 GB", False), (1, "100 kB", False), (1, "5 GB", True)])
async def test_the_store_of_a_deleted_project_is_counted_and_pruned(agent, project, home, days, quota, stays):
    write(project / "data", random.Random(0).randbytes(200_000))
    await agent.run(shell("touch a"), checkpoints=True)
    os.utime(agent.folder.journal, (0, time.time() - days * 86400))
    (home / "swept").unlink()
    agent.project = home.parent / "user"
    shutil.rmtree(project)
    os.chdir(agent.project)
    await agent.run(total_quota=quota)
    assert checkpoint_folder(project).path.exists() == stays


def test_a_project_in_use_drops_its_oldest_checkpoints_for_the_quota(run, project, monkeypatch):
    monkeypatch.setenv("DYNCTX_TOTAL_QUOTA", "150000")
    write(project / "data", random.Random(0).randbytes(200_000))
    run("rm data")
    assert len(stored_bytes(project)) > 200_000
    run("touch a")
    assert len(stored_bytes(project)) < 10_000
    assert "delete  a" in cli("undo", "--yes").output
    assert "were not saved" in cli("undo").output


def test_pruning_a_session_takes_its_checkpoints_along(run, project):
    write(project / "a", "first text")
    run("rm a")
    run("touch b")
    cli("sessions", "prune", list_sessions(project)[1].id)
    assert b"first text" not in stored_bytes(project)
    cli("sessions", "prune", find_session(project, None).id)
    assert not checkpoint_folder(project).path.exists()


def test_an_undo_after_a_change_of_branch_says_where_git_stays(project, run):
    git("init", "-b", "main")
    git("add", write(project / "a", "1"))
    git("commit", "-m", "first")
    run("git switch -c side && echo 2 > a")
    assert "git stays on side, but the files go back to how they were on main." in cli("undo", "--yes").output
