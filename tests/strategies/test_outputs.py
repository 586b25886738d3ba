"""The `outputs` strategy and its control."""

import json
import os
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import call
from pydantic_ai import ModelRetry
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.toolsets import FunctionToolset
from support import write

from dynctx import Strategy
from dynctx.previews.json import reformat_json
from dynctx.store.capped import CappedFile
from dynctx.store.sessions import list_sessions

POINTER = re.compile(r"\$CTX/outputs/\d+\.\w+")


def sh(command):
    return call("shell", command=command)


def offering(function):
    class Extra(Strategy):
        name = "extra"

        def get_toolset(self):
            return FunctionToolset([function])

    return [Extra()]


async def test_ordinary_output_arrives_whole_and_leaves_no_file(agent):
    assert await agent.result(sh("seq 2000")) == "Exit code 0.\n" + "\n".join(map(str, range(1, 2001)))
    assert list(agent.context("$CTX/outputs").iterdir()) == []


async def test_five_megabytes_are_kept_and_one_grep_recovers_the_middle(any_agent, project):
    log = "".join(f"{n:07} request {n * 2654435761 % 2**32:08x} served in {n % 97} ms\n" for n in range(125_000))
    write(project / "log", log)
    preview, found = await any_agent.results(
        sh("cat log"), lambda request: call("grep", pattern="^0062500", path=POINTER.search(request.result)[0])
    )
    assert preview.startswith(f"Exit code 0. Output (125,000 lines, {len(log):,} bytes) is in $CTX/outputs/1.txt")
    assert len(preview) < 1500
    assert found == f"$CTX/outputs/1.txt\n62501:{log.splitlines()[62500]}"
    assert any_agent.context("$CTX/outputs/1.txt").read_text() == log


async def test_long_lines_do_not_crowd_out_the_last(agent):
    preview = await agent.result(
        sh("for c in a b c; do printf '%20000s\\n' | tr ' ' $c; done; echo 'error: x'; exit 1")
    )
    assert preview.startswith("Exit code 1.")
    assert preview.endswith("\n4\terror: x")
    assert len(preview) < 1500


async def test_a_preview_in_a_costly_script_is_shorter(agent, project):
    write(project / "log", "".join(f"error: {chr(0x4E00 + n) * 60}\n" for n in range(2000)))
    assert len((await agent.result(sh("cat log"))).encode()) < 700


async def test_an_error_late_in_a_long_line_is_shown(agent, project):
    write(project / "middle", "ok\n" * 3000 + "x/" * 200 + "f.c:1: error: missing\n" + "ok\n" * 3000)
    write(project / "end", "first\n" + "a b " * 8000 + "THE END")
    middle, end = await agent.results(sh("cat middle"), sh("cat end"))
    assert "f.c:1: error: missing" in middle
    assert end.endswith("a b THE END")


async def test_errors_and_long_text_inside_json_are_found(agent, project):
    rows = [{"id": n, "error": None, "status": "error: disk full" if n == 700 else "ok"} for n in range(1500)]
    write(project / "rows", json.dumps(rows))
    write(project / "log", json.dumps({"log": "".join(f"line {n}\n" for n in range(5000))}))
    rows, log, found = await agent.results(
        sh("cat rows"), sh("cat log"), call("grep", pattern="^line 2500$", path="$CTX/outputs")
    )
    assert rows.endswith('Error-like lines:\n3505\t  "status": "error: disk full"')
    assert "$CTX/outputs/2.strings.txt" in log
    assert found == "$CTX/outputs/2.strings.txt\n2502:line 2500"


async def test_one_huge_line_shows_both_ends(agent):
    preview = await agent.result(sh("printf 'START%1000000sEND' | tr ' ' x"))
    assert "1\tSTARTxxx" in preview
    assert preview.endswith("xxxEND")


async def test_a_rare_error_is_shown_among_many_alike_and_passes_are_not(agent, project, snapshot):
    lines = [f"tests/test_errors.py::test_error[{n}] PASSED" for n in range(9000)]
    lines[1000:4000:2] = [f"WARNING retry {n} failed" for n in range(1500)]
    lines[500:900] = [f"ERROR worker {n} lost its lease" for n in range(400)]
    lines[6000] = "E       AssertionError: assert 3 == 4"
    lines[7000] = "main.c:12:3: error: expected ';'"
    write(project / "log", "\n".join(lines))
    preview = await agent.result(sh("cat log"))
    assert "\n6001\tE       AssertionError: assert 3 == 4\n" in preview
    assert "\n7001\tmain.c:12:3: error" in preview
    assert "\n501\tERROR worker 0 lost its lease  [400 of this kind]\n" in preview
    assert preview == snapshot


async def test_long_json_is_greppable_and_previewed_by_shape(agent, project, snapshot):
    users = [{"id": n, "name": f"üser {n}", "tags": ["a"] * (n % 3), "boss": None if n < 9 else 1} for n in range(900)]
    write(project / "a.json", json.dumps(data := {"total": 900, "users": users, "next": {}}))
    preview, found = await agent.results(sh("cat a.json"), call("grep", pattern="üser 450", path="$CTX/outputs"))
    assert preview == snapshot
    assert re.fullmatch(r'\$CTX/outputs/1.json\n\d+:   "name": "üser 450",', found)
    assert json.loads(agent.context("$CTX/outputs/1.json").read_text()) == data


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


@given(
    st.lists(st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=9))
)
def test_reformatting_keeps_every_value(tmp_path_factory, document):
    source = write(tmp_path_factory.getbasetemp() / "in.txt", json.dumps(document))
    shape, lines = reformat_json(source, target := source.with_suffix(".json"), source.with_suffix(".s"))
    assert json.loads(target.read_bytes()) == document
    assert lines == target.read_bytes().count(b"\n")
    assert shape.describe(400).startswith(f"[{len(document)} items")


@pytest.mark.parametrize("text", ['{"a": 1}\n{"a": 2}', "[INFO] start", '{"a": [1, 2', "[" * 5000 + "]" * 5000])
def test_what_is_not_one_json_document_stays_text(tmp_path, text):
    assert reformat_json(write(tmp_path / "in.txt", text), tmp_path / "out.json", tmp_path / "texts") is None
    assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize("failure", [None, ToolFailed, ModelRetry, RuntimeError])
async def test_any_tools_long_result_or_error_is_saved(agent, failure):
    text = "".join(f"line {n}\n" for n in range(5000))

    def report():
        if failure:
            raise failure(text)
        return text

    assert len(await agent.result(call("report"), strategies=offering(report))) < 1500
    assert agent.context("$CTX/outputs/1.txt").read_text().endswith(text)
    assert [block.error for block in agent.provider.last.blocks if block.kind == "result"] == [bool(failure)]


async def test_a_structured_result_is_saved_as_json(agent):
    def rows():
        return [{"n": n} for n in range(5000)]

    assert '[5,000 items, like {"n": 0}]' in await agent.result(call("rows"), strategies=offering(rows))


@pytest.mark.parametrize("options", [{"static": True}, {"without": "outputs"}])
async def test_the_control_clips_and_leaves_nothing_behind(agent, provider, options):
    whole = "".join(f"{n}\n" for n in range(1, 20_001))
    clipped = await agent.result(sh("seq 20000"), **options)
    assert clipped == f"Exit code 0.\n{whole[:5000]}\n[{len(whole) - 10_000:,} bytes cut]\n{whole[-5000:]}"
    assert "$CTX/outputs" not in provider.last.content.decode()
    assert "outputs" not in agent.events[-1].usage.by_source
    assert list(agent.context("$CTX/outputs").iterdir()) == []


async def test_read_and_grep_are_paged_and_never_saved_again(agent):
    _, page, matches = await agent.results(
        sh("seq -f 'line number %g of the long log' 9000"),
        call("read", path="$CTX/outputs/1.txt"),
        call("grep", pattern="line", path="${CTX}/outputs/1.txt", context=3),
    )
    assert 10_000 < len(page) <= 40_100
    assert matches.endswith("[Matches 1-100 of 9000 in 1 file. More: offset=101.]")
    assert [path.name for path in agent.context("$CTX/outputs").iterdir()] == ["1.txt"]


async def test_a_small_window_gets_small_results(agent, project):
    write(project / "a", "a line of text\n" * 5000)
    results = await agent.results(sh("seq 1500"), call("read", path="a"), context_window=8000)
    assert "$CTX/outputs/1.txt" in results[0]
    assert len(results[1]) < 5000


async def test_the_quota_tells_the_file_and_the_model_what_it_dropped(agent):
    preview = await agent.result(sh("seq 100000"), output_quota=40_000)
    saved = agent.context("$CTX/outputs/1.txt").read_text()
    head, dropped, tail = re.fullmatch(r"(.*)\n\[dynctx: here ([\d,]+) bytes[^\n]*\n(.*)", saved, re.DOTALL).groups()
    assert len(head) + int(dropped.replace(",", "")) + len(tail) == 588_895
    assert f"but {dropped} bytes were dropped" in preview
    assert preview.endswith(f"\n{saved.count(chr(10))}\t100000")


@given(st.lists(st.text("aé\n", max_size=900), max_size=9), st.booleans())
def test_a_capped_file_accounts_for_every_byte(tmp_path_factory, pieces, flushing):
    file = CappedFile(tmp_path_factory.getbasetemp() / "capped", 1000)
    for piece in pieces:
        file.write(piece.encode() * 9)
        if flushing:
            file.flush()
    file.close()
    whole = "".join(piece * 9 for piece in pieces)
    saved = file.path.read_text()
    assert len(saved.encode()) <= 1000
    if not file.loss:
        assert saved == whole
        return
    head, tail = saved.split(f"\n[dynctx: here {file.loss}]\n")
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert file.loss.startswith(f"{len(whole.encode()) - len((head + tail).encode()):,} bytes")


async def test_the_session_quota_drops_the_oldest_and_says_so(agent, provider):
    await agent.results(*[sh("seq 10000")] * 3, session_quota=110_000, without="terminals")
    assert "all 48,894 bytes were dropped" in agent.context("$CTX/outputs/1.txt").read_text()
    assert agent.context("$CTX/outputs/2.txt").stat().st_size == 48_894
    assert "$CTX/outputs/1.txt (48,894 bytes) was dropped" in provider.last.user_text


@pytest.mark.parametrize(("days", "options"), [(31, {}), (1, {"total_quota": 20_000})])
async def test_retention_removes_context_files_but_not_journals(agent, home, days, options):
    await agent.results(sh("seq 10000"))
    old = agent.folder
    os.utime(old.journal, (0, time.time() - days * 86400))
    (home / "swept").unlink()
    await agent.run(**options)
    assert old in list_sessions(agent.project)
    assert not old.context.exists()
    gone, again = (await agent.results(call("read", path="$CTX/outputs/1.txt"), sh("seq 9999"), resume=old.id))[-2:]
    assert "Context files expire" in gone
    assert "$CTX/outputs/2.txt" in again


async def test_source_that_a_command_prints_comes_whole(agent, project):
    source = "".join(
        f"def step_{n}():\n    try:\n        run({n})\n    except Exception:\n        raise\n" for n in range(200)
    )
    write(project / "a.py", source)
    write(project / "noisy.py", f"print({source!r})")
    printed, logged = await agent.results(sh("sed -n 1,1000p a.py"), sh("python3 noisy.py"))
    assert printed.endswith(source.rstrip())
    assert "is in $CTX/outputs/" in logged


async def test_each_kind_of_error_is_shown_once_with_its_true_count(agent, project):
    lines = [f"step {n} went well and took some time" for n in range(900)]
    lines[100:800:100] = [f"    KeyError: 'user_{n}'" for n in range(7)]
    lines[150:550:100] = [f"TimeoutError: no answer from shard {n}" for n in range(4)]
    write(project / "a.log", "\n".join(lines))
    errors = [row for row in (await agent.result(sh("cat a.log"))).splitlines() if "Error:" in row]
    assert errors == [
        "101\t    KeyError: 'user_0'  [7 of this kind]",
        "151\tTimeoutError: no answer from shard 0  [4 of this kind]",
    ]


async def test_rows_of_progress_are_saved_and_not_sent(agent, project):
    log = "".join(f"{'.' * 72} [{percent:3}%]\n" for percent in range(5, 101, 5)) + "1440 passed in 2s"
    write(project / "a.log", log)
    result = await agent.result(sh("cat a.log"))
    assert ("....." in result, "1440 passed in 2s" in result) == (False, True)
    assert agent.context(result.split()[-1].rstrip("]")).read_text().rstrip() == log


async def test_a_short_scalar_of_a_long_answer_is_whole(agent, project):
    write(project / "a.json", json.dumps({"next_page": "k" * 120, "rows": [{"id": n} for n in range(3000)]}))
    assert f'"{"k" * 120}"' in await agent.result(sh("cat a.json"))
