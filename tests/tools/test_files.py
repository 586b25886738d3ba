"""`read`, `write` and `edit`."""

import asyncio
import base64
import difflib
import io
import os
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from loopback import call, calls
from loopback.dialects import KEY
from PIL import Image
from pydantic_ai import Tool
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import FunctionToolset
from support import write

from dynctx import DynctxError, Strategy
from dynctx.workspace.diffs import unified_diff
from dynctx.workspace.drafts import Draft
from dynctx.workspace.edits import Replacement
from dynctx.workspace.pages import read_page


async def test_read_pages_by_line(agent, project):
    write(project / "a.txt", "\ufeffone\r\ntwo\r\n\r\nfour")
    write(project / "empty", "")
    write(project / "dir/.hidden", "")
    assert await agent.results(
        call("read", path="a.txt"),
        call("read", path="a.txt", offset=2, limit=1),
        call("read", path="a.txt", offset=9),
        call("read", path="empty"),
        call("read", path="."),
        call("read", path="a.tx"),
    ) == [
        "1\tone\n2\ttwo\n3\t\n4\tfour",
        "2\ttwo\n[Lines 2-2 of 4. More: offset=3.]",
        "(the file ends before line 9: it has 4 lines)",
        "(empty file)",
        "a.txt\ndir/\nempty",
        "a.tx does not exist. Similar names there: a.txt",
    ]


async def test_a_line_of_a_megabyte_is_paged_and_windowed(agent, project):
    write(project / "min.js", "é" * 300_000 + "NEEDLE" + "x" * 400_000 + "\nlast\n")

    def follow(request):
        return call("read", path="min.js", offset=1, column=int(re.search(r"column=(\d+)", request.result)[1]))

    first, second, found, there = await agent.results(
        call("read", path="min.js"), follow, call("grep", pattern="NEEDLE"), follow
    )
    assert first == f"1\t{'é' * 20_000}\n[Line 1 goes on: offset=1, column=40000. The next is offset=2.]"
    assert "column=80000" in second
    assert "éNEEDLEx" in found
    assert len(found) < 400
    assert "NEEDLE" in there[:100]


@given(st.lists(st.text("aé日 ", max_size=60), min_size=1, max_size=9), st.integers(8, 50))
def test_following_pages_gives_back_the_whole_file(tmp_path_factory, lines, size):
    file = write(tmp_path_factory.getbasetemp() / "paged", text := "".join(f"{line}\n" for line in lines))
    seen = ""
    first = 1
    column = 0
    more = True
    while more:
        page = read_page(file, first, 3, size, column)
        seen += "\n".join(page.lines)
        if page.cut_at is None:
            seen += "\n"
            first += len(page.lines)
        column = page.cut_at or 0
        more = page.more
    assert seen == text


async def test_other_encodings_are_read_or_named_and_never_garbage(agent, project):
    write(project / "wide.txt", "héllo\n".encode("utf-16"))
    write(project / "latin.txt", b"caf\xe9\n")
    write(project / "blob", b"\x7fELF\0\0")
    os.mkfifo(project / "pipe")
    found, read, edited, latin, blob, pipe = await agent.results(
        call("grep", pattern="héllo"),
        call("read", path="wide.txt"),
        call("edit", path="wide.txt", old="h", new="j"),
        *(call("read", path=name) for name in ("latin.txt", "blob", "pipe")),
    )
    assert found == "wide.txt\n1:héllo"
    assert read == "1\théllo"
    assert edited == "Edited wide.txt at line 1."
    assert (project / "wide.txt").read_bytes() == "jéllo\n".encode("utf-16")
    assert latin == "1\tcaf\\xe9"
    assert "is binary" in blob
    assert "not a regular file" in pipe


async def test_images_are_shown_scaled_and_checked(any_agent, project, provider):
    Image.new("RGB", (4000, 100), "red").save(project / "wide.PNG")
    write(project / "fake.png", "not an image")
    shown, fake = await any_agent.results(call("read", path="wide.PNG"), call("read", path="fake.png"))
    assert "4000x100" in shown
    assert len(provider.last.texts("image")) == 1
    data = base64.b64decode(any_agent.of_type("tool_result")[0].images[0].base64)
    assert Image.open(io.BytesIO(data)).width == 1568
    assert "not an image" in fake
    await any_agent.run(resume=True)
    assert provider.last.continues(provider.requests[-2])


async def test_a_model_not_known_to_take_images_is_sent_none(agent, project, provider):
    Image.new("RGB", (4, 4)).save(project / "a.png")
    assert "not known to take images" in await agent.result(call("read", path="a.png"), model="openai:local")
    await agent.run(call("read", path="a.png"), model="openai:local", images=True)
    assert len(provider.last.texts("image")) == 1


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"caf\xe9\r\na\r\nb\r\n", "a\nb", "x\ny\nz", b"caf\xe9\r\nx\r\ny\r\nz\r\n"),
        (b"\xef\xbb\xbfa\r\nb", "a", "a\nc", b"\xef\xbb\xbfa\r\nc\r\nb"),
        (b"a\nb\r\nc\n", "a\nb\nc", "1\n2\n3", b"1\n2\r\n3\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"x = (1)", "(1)", r"\1 \g<0>", rb"x = \1 \g<0>"),
    ],
)
async def test_edit_keeps_every_other_byte(agent, project, before, old, new, after):
    write(project / "a", before)
    assert (await agent.result(call("edit", path="a", old=old, new=new))).startswith("Edited a at line")
    assert (project / "a").read_bytes() == after


@given(st.binary(), st.binary(), st.text(min_size=1).filter(lambda text: not {"\r", "\n"} & set(text)))
def test_bytes_around_a_change_are_untouched(head, tail, new):
    assume(b"MARK" not in head + tail and new != "MARK")
    draft = Draft(head + b"MARK" + tail)
    draft.replace(Replacement("MARK", new))
    changed = draft.saved()
    assert changed == head + new.encode() + tail


async def test_several_edits_apply_all_or_none(agent, project):
    file = write(project / "a.py", "def f():\n    return x + x\n")
    good = [{"old": "x", "new": "y", "replace_all": True}, {"old": "f()", "new": "g(y)"}]
    twice, missing = await agent.results(
        call("edit", path="a.py", old="x", new="y"),
        call("edit", path="a.py", edits=[*good, {"old": "  return y  +  y", "new": "pass"}]),
    )
    assert "occurs 2 times (lines 2, 2)" in twice
    assert "Replacement 3 of 3: `old` was not found. The closest text is:\n2\t    return y + y" in missing
    assert file.read_text() == "def f():\n    return x + x\n"
    await agent.results(call("edit", path="a.py", edits=good))
    assert file.read_text() == "def g(y):\n    return y + y\n"


async def test_an_edit_keeps_mode_and_links_and_replaces_the_file_at_once(agent, project):
    (file := write(project / "real.sh", "old")).chmod(0o751)
    (project / "link").symlink_to("real.sh")
    with file.open() as reader:
        await agent.results(call("edit", path="link", old="old", new="new"))
        assert reader.read() == "old"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o751)
    assert (project / "link").is_symlink()
    assert sorted(path.name for path in project.iterdir()) == ["link", "real.sh"]


async def test_a_change_by_the_user_is_not_lost(agent, project):
    file = write(project / "a", "one\ntwo\n")
    await agent.run(call("read", path="a"))
    write(file, "one\ntwo\nmine\n")
    overwrite = call("write", path="a", content="new\n")
    _, refused, edited, still = await agent.results(
        overwrite, call("edit", path="a", old="one", new="1"), overwrite, resume=True
    )
    assert refused == still == "Not written: a has changed since you read it. Read it again first."
    assert "that change is kept" in edited
    assert file.read_text() == "1\ntwo\nmine\n"
    assert await agent.result(call("read", path="a"), overwrite, resume=True) == "Replaced a (1 line)."


async def test_write_loses_nothing_that_the_model_has_not_seen(agent, project):
    write(project / "a", "one\nmine\n")
    write(project / ".env", f"A=1\nKEY={KEY}\n")
    _, replaced, _, refused, folder, under = await agent.results(
        call("read", path="a", limit=1),
        call("write", path="a", content="1\n"),
        call("read", path=".env"),
        call("write", path=".env", content="A=2\nKEY=[redacted]\n"),
        call("write", path="new/", content=""),
        call("write", path="a/b", content=""),
    )
    assert agent.context(re.search(r"\$CTX/replaced/\w+", replaced)[0]).read_text() == "one\nmine\n"
    assert "would be lost" in refused
    assert KEY in (project / ".env").read_text()
    assert (folder, under) == ("new/ names a folder. Writing a file makes its folders.", "a is a file, not a folder.")


async def test_a_change_made_while_approval_is_pending_is_not_lost(agent, project):
    file = write(project / "a", "one")
    result = await agent.result(
        call("edit", path="a", old="one", new="1"), mode="ask", approve=lambda _: bool(write(file, "one, mine"))
    )
    assert "changed just now" in result
    assert file.read_text() == "one, mine"


async def test_write_makes_folders_keeps_conventions_and_saves_what_was_unread(agent, project):
    write(project / "win.txt", "\ufeffold\r\n")
    made, replaced = await agent.results(
        call("write", path="a/b/c.txt", content="x\ny"), call("write", path="win.txt", content="new\n")
    )
    assert made == "Created a/b/c.txt (2 lines)."
    assert (project / "win.txt").read_bytes() == b"\xef\xbb\xbfnew\r\n"
    assert agent.context(re.search(r"\$CTX\S+txt", replaced)[0]).read_bytes() == b"\xef\xbb\xbfold\r\n"


async def test_reads_run_together_and_changes_run_in_order(agent):
    barrier = asyncio.Barrier(2)

    async def meet():
        await asyncio.wait_for(barrier.wait(), 20)
        return "met"

    class Meeting(Strategy):
        name = "meeting"

        def get_toolset(self):
            return FunctionToolset([Tool(meet, annotations=ToolAnnotations(read_only=True))])

    reads = [call("meet"), call("read", path="."), call("grep"), call("meet")]
    changes = [call("shell", command="sleep .1; echo 1 > a"), call("edit", path="a", old="1", new="2")]
    results = await agent.results(calls(*reads, *changes, call("read", path="a")), strategies=[Meeting()])
    assert results[:4] == ["met", "(empty folder)", "No files.", "met"]
    assert results[-1] == "1\t2"


async def test_what_cannot_be_shown_or_matched_as_usual_is_explained(agent, project):
    write(project / "mac.txt", "one\rtwo\r")
    write(project / "nfd.txt", "cafe\u0301\n")
    write(project / "wide.txt", "one\n".encode("utf-16"))
    os.truncate(write(project / "huge.png", ""), 2**31)
    shown, lines, accents, written, image = await agent.results(
        call("read", path="mac.txt"),
        call("edit", path="mac.txt", old="one\ntwo", new="x"),
        call("edit", path="nfd.txt", old="café", new="x"),
        call("write", path="wide.txt", content="two\n"),
        call("read", path="huge.png"),
    )
    assert "CR alone" in shown
    assert "CR alone" in lines
    assert "composes its accents" in accents
    assert "is now UTF-8" in written
    assert "over 50,000,000 bytes" in image


@pytest.mark.parametrize(("count", "words"), [(100_001, "over 100,000 times"), (3000, "over 20,000,000 bytes")])
def test_a_replacement_that_would_fill_the_memory_is_refused(count, words):
    with pytest.raises(DynctxError, match=words):
        Draft(b"a" * count).replace(Replacement("a", "b" * 10_000, everywhere=True))


@pytest.mark.parametrize(("start", "end", "new"), [(0, 1, []), (9, 11, ["@@ -1"]), (20, 20, ["x"]), (0, 20, [])])
def test_a_diff_is_numbered_as_the_whole_file_is(start, end, new):
    before = [f"line {n}" for n in range(20)]
    after = [*before[:start], *new, *before[end:]]
    expected = "\n".join(difflib.unified_diff(before, after, "f", "f", lineterm=""))
    assert unified_diff("f", "\n".join(before).encode(), "\n".join(after).encode()) == expected


def test_thousands_of_scattered_changes_are_shown_as_one():
    before = b"same\n" * 10 + b"".join(b"old %d\nkept %d\n" % (n, n) for n in range(5000))
    rows = unified_diff("f", before, before.replace(b"old", b"new")).split("\n")
    assert rows[2] == "@@ -8,10003 +8,10003 @@"
    assert {"-kept 7", "+kept 7", "+new 4999"} <= set(rows)
