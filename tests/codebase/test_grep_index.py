"""The index gives ripgrep's answer, whatever has happened to the files or to itself."""

import errno
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest
from differential import World, ours, ripgrep
from inotify_simple import INotify
from loopback import call
from support import DYNCTX, cli, eventually, write

from dynctx import Codebase, DynctxError
from dynctx.codebase.grep import helpers, index, manager
from dynctx.codebase.grep.plan import Pattern
from dynctx.codebase.grep.scope import Scope
from dynctx.workspace.ripgrep import executable
from dynctx.workspace.tree import Tree


@pytest.fixture
def tree(project):
    subprocess.run(["git", "init", "-q"], check=True)
    for number in range(30):
        write(project / f"src/file{number}.py", f"value_{number} = {number}\n")
    write(project / "src/a.py", "one\nneedle\n")
    return project


@pytest.fixture
def code(tree):
    with Codebase(tree) as code:
        code.index("grep")
        yield code


def candidates(code, text, **options):
    """The files that a search would read; None for all, by ripgrep's walk."""
    found = code._indexes.grep.search(Pattern((text,), **options), Scope(code._root))._candidates
    return found and found.paths


def paths(code, pattern="needle", **options):
    return [match.path for match in code.grep(pattern, **options)]


@pytest.mark.parametrize(("seed", "watch"), [(1, True), (2, False)])
def test_generated_searches_between_generated_changes(tmp_path, seed, watch):
    world = World(tmp_path / "above/tree", seed)
    assert world.run(150, watch=watch) == []
    assert world.counts["found"] > 30


def test_awkward_patterns_and_files(code, tree):
    files = {
        "short": "zq\n",
        "japanese": "日本\n",
        "russian": "ПРИВЕТ\n",
        "kelvin": "\N{KELVIN SIGN}elvin ta\N{LATIN SMALL LETTER LONG S}k\n",
        "utf16": "x\nneedle\n".encode("utf-16"),
        "bom": "needle\r\n".encode("utf-8-sig"),
        "latin1": b"caf\xe9 needle\n",
        "late-nul": b"needle\n" + b"x\n" * 100_000 + b"\0needle\n",
        "early-nul": b"needle\n\0",
        "text.png": "NEEDLE\n",
        "large": (b"filler " * 20 + b"\n") * 100_000 + b"needle",
    }
    for name, content in files.items():
        write(tree / name, content)
    patterns = [
        "zq|needle",
        "日本|needle",
        "(?i)needle",
        "^needle",
        "(?i)привет",
        "(?i)kelvin",
        r"(?i)\btask\b",
        "f.x(",
    ]
    for merged in (False, True):
        for pattern in patterns:
            assert ours(code, pattern) == ripgrep(tree, pattern) != [], (pattern, merged)
        code.index("grep")


def test_what_the_planner_can_and_cannot_narrow(code):
    for pattern in (
        "needle",
        "(?i)NEEDLE",
        r"\bne+dle\b",
        r"^\s*nee[dt]le.*$",
        r"needle\p{Greek}?",
        "(one|two).*needle",
    ):
        assert candidates(code, pattern) == ["src/a.py"], pattern
    assert candidates(code, r"\bzq\b") == []
    for pattern in ("zq|needle", r"\w+", "(needle)?", "(?x)nee dle", "needle("):
        assert candidates(code, pattern) is None, pattern


def test_a_pattern_with_no_literal_is_narrowed_by_its_shape(code, tree):
    files = {
        "uuid": "id = 1b4e28ba-2fa1-11d2-883f-0016d3cca427\n",
        "date": "on 2024-01-05\n",
        "arabic": "٢٠٢٤-٠١-٠٥\n",  # noqa: RUF001
        "kelvin": "\N{KELVIN SIGN}" * 30,
        "letters": "Z" * 30,
        "years": "2001-2005\n",
    }
    for name, content in files.items():
        write(tree / name, content)
    read = {
        "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}": ["uuid"],
        "[0-9]{4}-[0-9]{2}-[0-9]{2}|[A-Z]{30}": ["date", "letters"],
        r"\d+-\d\d-\d+": ["arabic", "date", "kelvin"],
        "(?i)[a-z]{25,}": ["arabic", "kelvin", "letters"],
        "[0-9]{4}-[0-9]{1,4}": None,
    }
    for merged in (False, True):
        for pattern, expected in read.items():
            assert ours(code, pattern) == ripgrep(tree, pattern) != [], (pattern, merged)
            assert candidates(code, pattern) == expected, (pattern, merged)
        code.index("grep")


def test_a_branch_switch_and_a_restart_index_only_what_differs(tree):
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True, capture_output=True
        )

    for words in ("checkout -b one", "add .", "commit -m one", "checkout -b two", "mv src/a.py b.py", "commit -m two"):
        git(*words.split())
    with Codebase(tree) as code:
        code.index("grep")
        git("checkout", "one")
        assert paths(code) == ["src/a.py"]
    totals = []
    with Codebase(tree) as code:
        code.index("grep", progress=lambda done, total: totals.append(total))
        assert (set(totals), paths(code), candidates(code, "value_17")) == ({1}, ["src/a.py"], ["src/file17.py"])


def test_a_flood_of_new_files_is_seen_and_then_merged(code, tree):
    for number in range(10_000):
        (tree / f"src/new{number}").write_bytes(b"needle %d\n" % number)
    assert len(code.grep("needle")) == 10_001
    eventually(lambda: len(candidates(code, "needle 1234") or [0] * 999) < 500)
    assert paths(code, "needle 1234") == ["src/new1234"]


def test_shell_edits_are_seen_at_once(code):
    for number, form in enumerate(
        ["echo $1 >> src/a.py", 'sed -i "1i $1" src/a.py', "mkdir -p x/y; echo $1 > x/y/z"] * 5
    ):
        subprocess.run(["sh", "-c", form, "sh", f"mark_{number}_"], check=True)
        assert len(code.grep(f"mark_{number}_")) == 1


def test_rules_from_outside_the_tree(code, tree, tmp_path):
    assert paths(code) == ["src/a.py"]
    write(tmp_path / "user/.config/git/ignore", "a.py\n")
    assert paths(code) == []
    write(tmp_path / "user/.gitconfig", "[core]\n\texcludesFile = ~/elsewhere\n")
    assert paths(code) == ["src/a.py"]
    write(tmp_path / "user/elsewhere", "src/\r\n")
    assert paths(code) == []


def test_a_write_through_a_hard_link_outside(tree, tmp_path):
    (tmp_path / "before").hardlink_to(tree / "src/file1.py")
    with Codebase(tree) as code:
        code.index("grep")
        (tmp_path / "before").write_text("needle")
        assert paths(code) == ["src/a.py", "src/file1.py"]
        (tmp_path / "after").hardlink_to(tree / "src/file2.py")
        (tmp_path / "after").write_text("needle")
        code._indexes.tree.audit()
        assert paths(code) == ["src/a.py", "src/file1.py", "src/file2.py"]


def test_a_forked_child_leaves_the_events_to_its_parent(code, tree):
    write(tree / "b.py", "needle")
    if not (child := os.fork()):
        os._exit(len(code.grep("needle")))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert paths(code) == ["b.py", "src/a.py"]


def test_an_interrupted_refresh_and_a_root_made_anew(code, tree, monkeypatch):
    write(tree / "new/x", "")
    with monkeypatch.context() as patch:
        patch.setattr(Tree, "_apply", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            paths(code)
    code.index("grep")
    write(tree / "new/y", "needle")
    assert paths(code) == ["new/y", "src/a.py"]
    shutil.rmtree(tree)
    write(tree / "z", "needle")
    assert paths(code) == ["z"]
    write(tree / "zz", "needle")
    assert paths(code) == ["z", "zz"]


def test_with_no_watches_left_it_sweeps(tree, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(INotify, "add_watch", refuse)
    followed = Tree(tree)
    followed.settle()
    news = followed.follow()
    write(tree / "src/b.py", "")
    followed.refresh()
    assert (followed.watching, news) == (False, {"src/b.py"})


def test_a_damaged_index_is_noticed_and_rebuilt(code, tree):
    file = manager.index_file(tree)
    os.truncate(file, 100)  # While it is mapped.
    assert paths(code) == ["src/a.py"]
    eventually(lambda: candidates(code, "needle") == ["src/a.py"])
    file.write_bytes(bytes(4096) + file.read_bytes()[4096:])
    with Codebase(tree) as other:
        assert other._indexes.grep.status() is None
        assert paths(other) == ["src/a.py"]


def test_ripgrep_answers_during_the_first_build_and_several_share_it(tree):
    with Codebase(tree, grep_index="always") as first, Codebase(tree, grep_index="always") as second:
        assert paths(first) == paths(second) == ["src/a.py"]
        write(tree / "b.py", "needle")
        eventually(lambda: all(candidates(each, "needle") == ["b.py", "src/a.py"] for each in (first, second)))
    assert "grep index" not in [thread.name for thread in threading.enumerate()]


def test_a_small_tree_gets_no_index_unasked(tree):
    with Codebase(tree) as code:
        assert paths(code) == ["src/a.py"]
        code._indexes.grep._thread.join()
    assert not manager.index_file(tree).exists()


def test_a_file_too_large_for_the_overlay_is_still_searched(code, tree, monkeypatch):
    monkeypatch.setattr(index, "_LARGEST_SIGNED_AT_ONCE", 5)
    write(tree / "big", "a needle\n")
    assert (paths(code), candidates(code, "absent")) == (["big", "src/a.py"], ["big"])


def test_mistakes_are_named(tree):
    with Codebase(tree) as code:
        for work, reason in [
            (lambda: code.grep("f("), "unclosed group"),
            (lambda: code.grep("x", "nowhere"), "does not exist"),
            (lambda: code.grep("x", glob="{"), "error parsing glob"),
            (lambda: code.index("other"), "no index 'other'"),
        ]:
            with pytest.raises(DynctxError, match=reason):
                work()


@pytest.mark.parametrize("live", [False, True])
def test_the_command_prints_what_ripgrep_prints(code, tree, monkeypatch, live):
    if live:
        code._indexes.grep.listen()
    else:
        monkeypatch.setenv("DYNCTX_GREP_INDEX", "always")
    write(tree / "late", b"binary\n" + b"x\n" * 100_000 + b"\0")
    write(tree / "-new file.txt", "Needle\n")
    lines = [
        "needle",
        "-inC1 needle .",
        "-c -t py needle src/",
        "absent",
        "f(",
        "binary",
        "x -g *.rs",
        "-- -x",
        "-vl .",
    ]
    for words in map(str.split, lines):
        done = [
            subprocess.run([*program, *words], stdin=subprocess.DEVNULL, capture_output=True)
            for program in ([*DYNCTX, "grep"], [executable()])
        ]
        assert len({(each.returncode, *sorted(each.stdout.splitlines())) for each in done}) == 1, words
    assert subprocess.run([*DYNCTX, "grep", "needle"], input=b"a needle\n", capture_output=True).stdout == b"a needle\n"


def test_the_index_command(tree):
    assert cli("index", "grep", "--status").output == "grep: not built\n"
    assert json.loads(cli("index", "grep", "--json").output)["grep"]["files"] == 31
    write(tree / "b.py", "")
    assert "31 files" in (status := cli("index", "status").output)
    assert "1 changed" in status
    cli("index", "--clear")
    assert not manager.index_file(tree).exists()


async def test_the_tool_uses_the_index_for_dotfiles_too(agent, code, tree, monkeypatch):
    write(tree / ".github/ci.yml", "needle\n")
    asked = []
    original = index.Index.candidates
    monkeypatch.setattr(index.Index, "candidates", lambda *given: asked.append(original(*given)) or asked[-1])
    agent.provider.play(call("grep", pattern="needle"))
    async with agent.harness() as harness:
        eventually(lambda: asked)
        await harness.run("Go.")
    assert agent.provider.last.results == [".github/ci.yml\n1:needle\nsrc/a.py\n2:needle"]
    assert asked[-1].paths == [".github/ci.yml", "src/a.py"]


async def test_a_project_that_a_repository_above_it_ignores_is_not_called_empty(agent, project):
    subprocess.run(["git", "init", "-q", project.parent], check=True)
    write(project.parent / ".gitignore", "*\n")
    write(project / "a.py", "def needle(): pass\n")
    answers = await agent.results(
        call("grep", pattern="needle"), call("search", query="needle"), call("symbols", kind="callers", name="needle")
    )
    assert all("Every file here is ignored, by a rule in a folder above" in each for each in answers)
    write(project / ".ignore", "!*\n")
    assert "a.py" in await agent.result(call("grep", pattern="needle"))


def test_helpers_share_a_search_and_one_that_dies_or_is_left_costs_no_line(tree, monkeypatch):
    monkeypatch.setattr(manager, "_FEWEST_FILES_FOR_HELPERS", 0)
    monkeypatch.setattr(helpers, "_SECONDS_TO_START", 30)
    monkeypatch.setattr(helpers, "cores", lambda: 2)
    expected = sorted(f"src/file{number}.py" for number in range(30))
    with Codebase(tree) as code:
        code.index("grep")
        grep = code._indexes.grep
        [helper] = grep._helpers._all
        assert paths(code, "value_") == expected
        helper._process.kill()
        assert paths(code, "value_") == expected
        with grep._helpers.borrowed(30) as [helper]:
            pass
        unfinished = iter(grep.search(Pattern(("value",)), Scope(tree)))
        next(unfinished)
        assert helper.owes_an_answer
        unfinished.close()
        assert helper._process.poll() is not None
        assert paths(code, "value_") == expected
