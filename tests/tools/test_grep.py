"""The `grep` tool."""

import subprocess

import pytest
from loopback import call
from support import write

from dynctx.workspace.ripgrep import Ripgrep

NO_SUCH_FILE = "No file matches that glob. It takes forms such as *.py, *.{js,ts} and src/**."


@pytest.fixture(autouse=True)
def tree(project):
    subprocess.run(["git", "init", "-q"], check=True)
    write(project / ".git/notes", "needle")
    write(project / ".gitignore", "build/\n*.log\n")
    write(project / "run.log", "ignored")
    write(project / "build/[id]/a.tsx", "page")
    write(project / "build/deep/b.py", "")
    write(project / ".github/ci.yml", "needle: 1\r\n")
    write(project / "build/out.py", "needle")
    write(project / "src/a.py", "one\nneedle\nthree\nfour\nfive\nsix\n-Needle\n")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "needle"}, ".github/ci.yml\n1:needle: 1\nsrc/a.py\n2:needle"),
        ({"pattern": "(?i)needle", "glob": "*.py"}, "src/a.py\n2:needle\n7:-Needle"),
        ({"pattern": "-Needle"}, "src/a.py\n7:-Needle"),
        ({"pattern": "1$"}, ".github/ci.yml\n1:needle: 1"),
        ({"pattern": "needle", "path": "build"}, "build/out.py\n1:needle"),
        ({"pattern": "eedle", "path": "src", "context": 1}, "src/a.py\n1-one\n2:needle\n3-three\n--\n6-six\n7:-Needle"),
        ({"pattern": "absent"}, "No matches."),
        ({"pattern": "needle", "glob": "*.rs"}, NO_SUCH_FILE),
        ({"pattern": "^needle$", "glob": "*.yml"}, "No matches."),
        ({"pattern": "ignored", "glob": "**/*"}, "No matches."),
        ({"pattern": "page", "glob": "build/[id]/*.tsx"}, "build/[id]/a.tsx\n1:page"),
        ({"pattern": r"one\|six"}, r"No matches. Here alternation is a|b, and \| is a bar."),
        ({}, ".github/ci.yml\n.gitignore\nsrc/a.py"),
        ({"glob": "src/**/*.py"}, "src/a.py"),
        ({"glob": "*.py", "path": "src"}, "src/a.py"),
        ({"glob": "*.rs"}, NO_SUCH_FILE),
        ({"glob": "**/*"}, ".github/ci.yml\n.gitignore\nsrc/a.py"),
        ({"glob": "./src/*.{py,js}"}, "src/a.py"),
        ({"glob": "src/*.py", "path": "src"}, "src/a.py"),
        ({"glob": "deep/*.py", "path": "build"}, "build/deep/b.py"),
        ({"glob": "build/*.py"}, "build/out.py"),
        ({"glob": "build/**"}, "build/[id]/a.tsx\nbuild/deep/b.py\nbuild/out.py"),
        ({"glob": "*.log"}, "run.log\n[Only git-ignored files have such a name.]"),
        ({"glob": "!.git*"}, "src/a.py"),
        ({"pattern": "a\nb"}, "A pattern matches within one line. Search for one, and set context."),
        ({"pattern": "x", "path": "nowhere"}, "nowhere does not exist."),
    ],
)
async def test_answers(agent, arguments, expected):
    assert await agent.result(call("grep", **arguments), without=["search"]) == expected


async def test_a_bad_regex_gets_the_reason_and_a_way_out(agent):
    result = await agent.result(call("grep", pattern="f(x"))
    assert "unclosed group" in result
    assert "backslash" in result


async def test_pages_cover_every_match_once(agent, project):
    write(project / "many.txt", "".join(f"hit {n}\n" for n in range(250)))
    pages = await agent.results(*(call("grep", pattern="hit", offset=offset) for offset in (1, 101, 201)))
    assert pages[0].endswith("[Matches 1-100 of 250 in 1 file. More: offset=101. All: $CTX/outputs/1.txt]")
    rows = [row for page in pages for row in page.splitlines() if ":hit" in row]
    assert rows == [f"{n + 1}:hit {n}" for n in range(250)]


async def test_a_binary_file_is_named_not_printed(agent, project):
    write(project / "blob", b"needle\0\x01\x02")
    assert await agent.result(call("grep", pattern="needle", path="blob")) == "blob matches, but is binary."


async def test_definitions_come_first_and_tests_last(agent, project):
    write(project / "a/tests/test_it.py", "def test_parse():\n")
    write(project / "a/README.md", "parse things\n")
    write(project / "b.py", "x = parse(y)\n")
    write(project / "c.c", "static int parse_all(void)\n")
    write(project / "z.py", "parse(1)\ndef parse(text):\n")
    rows = (await agent.result(call("grep", pattern="parse"))).splitlines()
    assert [row for row in rows if ":" not in row and "[" not in row] == [
        "z.py",
        "c.c",
        "b.py",
        "a/README.md",
        "a/tests/test_it.py",
    ]
    assert rows[1:4] == ["1:parse(1)", "[parse 2-2]", "2:def parse(text):"]


async def test_totals_are_exact_and_every_match_is_in_the_file(agent, project):
    for name in "abc":
        write(project / name, "hit\n" * 15_000)
    result = await agent.result(call("grep", pattern="hit"), without=["search"])
    assert result.endswith("[Matches 1-100 of 45000 in 3 files. More: offset=101. All: $CTX/outputs/1.txt]")
    assert sum(row in "abc" for row in result.splitlines()) > 1
    saved = agent.context("outputs/1.txt").read_text().splitlines()
    assert sorted(saved) == sorted(f"{name}:{number + 1}:hit" for name in "abc" for number in range(15_000))


async def test_matches_past_a_late_nul_are_owned_up_to(agent, project):
    write(project / "late", b"needle\n" + b"x\n" * 50_000 + b"\0needle\n")
    assert (
        await agent.result(call("grep", pattern="needle", path="late"))
        == "late\n1:needle\nlate has more matches, but is binary."
    )


@pytest.mark.parametrize("flags", [["-j1"], ["-j1", "--crlf"], ["-j2", "--crlf"]])
def test_files_are_told_apart_however_ripgrep_separates_them(project, flags):
    expected = {f"./many/{name}": list(range(1, name * 37 + 2)) for name in range(40)}
    for path, numbers in expected.items():
        write(project / path, "hit\r\n" * len(numbers))
    found = {}
    for path, numbers, texts in Ripgrep(project, ["./many"], [*flags, "-e", "hit"]).found():
        found.setdefault(path, []).extend(numbers)
        assert set(texts) == {"hit"}
    assert found == expected


def test_a_binary_file_with_a_newline_in_its_name_takes_no_other_files_matches(project):
    write(project / "new\nline", b"needle\0")
    search = Ripgrep(project, ["./new\nline", "./src/a.py"], ["-j1", "-e", "needle"])
    assert ([found.path for found in search.found()], search.binary) == (["./src/a.py"], ["./new\nline"])


async def test_hits_name_their_definition_and_can_be_counted_or_followed(agent, project):
    write(project / "a.py", "class A:\n    def run(self):\n        x = wanted\n        return x\n\nwanted = 1\n")
    write(project / "b.txt", "wanted\n")
    hits, following, counts = await agent.results(
        call("grep", pattern="= wanted"),
        call("grep", pattern="= wanted", after=1),
        call("grep", pattern="wanted", count=True),
    )
    assert hits == "a.py\n[A.run 2-4]\n3:        x = wanted"
    assert following == f"{hits}\n4-        return x"
    assert counts == "a.py: 2\nb.txt: 1\n3 matching lines in 2 files."
