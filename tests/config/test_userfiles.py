"""The files that users write, as they save them, and the limits on those and on what the model sends."""

import json
import os

import pytest
from loopback import call
from support import write

from dynctx import Codebase, DynctxError
from dynctx.codebase.grep.globs import glob_scopes
from dynctx.codebase.search.examples import Example, from_file
from dynctx.codebase.search.tokenize import terms
from dynctx.config.settings import Settings, checked_values, listed, read_file
from dynctx.lab.ab.arms import read_arms
from dynctx.lab.replay.formats.reading import read_recordings
from dynctx.lab.tasks.task import read_tasks
from dynctx.mcp.config import load_entries, read_document
from dynctx.mcp.launch import resolve
from dynctx.policy.commands import parse_script
from dynctx.skills.skill import read_skill
from dynctx.workspace.hidden import HiddenFiles
from dynctx.workspace.instructions import load_instructions, own_instruction_files


def arms(file):
    return read_arms([], file, ablate=False, shared={})


def ignore_file(file):
    (link := file.with_name(".dynctxignore")).unlink(missing_ok=True)
    link.symlink_to(file)
    HiddenFiles(file.parent).reach(file.parent)


def env_file(file):
    resolve({"command": "x", "envFile": str(file)}, file.parent)


def runs(file):
    return read_recordings(file, print)


@pytest.mark.parametrize(
    "load", [read_file, arms, read_document, read_skill, read_tasks, from_file, runs, ignore_file, env_file]
)
def test_what_is_not_a_text_file_of_a_fit_size_is_refused(tmp_path, load):
    os.truncate(write(tmp_path / "huge", ""), 2**31)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    write(tmp_path / "wide", "{}".encode("utf-16-le"))
    write(tmp_path / "latin", b"\n\ncaf\xe9")
    causes = {"huge": "is over", "pipe": "not a regular", "folder": "a folder", "wide": "UTF-16", "latin": "line 3"}
    for name, words in causes.items():
        with pytest.raises(DynctxError, match=f"/({name}|.dynctxignore).*{words}"):
            load(tmp_path / name)


@pytest.mark.parametrize("depth", [101, 100_000])
@pytest.mark.parametrize(
    ("load", "start", "opening", "middle", "closing", "end"),
    [
        (read_file, "allow = ", "[", "", "]", ""),
        (read_file, 'allow = "', "[", "", "]", '"'),
        (read_file, "", "a.", "a = 1", "", ""),
        (read_file, "a = {", "'a' . ", "a = 1", "", "}"),
        (arms, "[", "a.", "a", "", "]"),
        *((load, "", '{"a":', "1", "}", "") for load in (read_document, read_tasks, from_file, runs)),
        (runs, "{}\n{}\n", "[", "", "]", ""),
    ],
)
def test_deep_nesting_is_refused(tmp_path, depth, load, start, opening, middle, closing, end):
    with pytest.raises(DynctxError, match=r"/file.*nested more than"):
        load(write(tmp_path / "file", start + opening * depth + middle + closing * depth + end))


@pytest.mark.parametrize(
    ("load", "content", "words"),
    [
        (read_file, 'deny = ["a"]\nDeny = ["b"]', "'deny' is given twice"),
        (read_file, "retries = " + "9" * 5000, "4300 digits"),
        (arms, "[a]\nwith = 3", "list of strategies"),
        (arms, "[a]\nwith = '[fold'", "The arm a: with"),
        (read_document, '{"servers": {"a": {}, "a": {}}}', "'a' is given twice"),
        (read_document, '{"servers": {"a": {}, "a": {}}} // mine', "'a' is given twice"),
        (read_document, "{} //" + "x" * 100_000, "no comments"),
        (read_document, json.dumps({"servers": dict.fromkeys(range(501))}), "over 500 servers"),
        (read_tasks, '\n{"id": "a", "ID": "b"}', ":2: 'id' is given twice"),
        (from_file, '{"repo": ".", "query": null, "gold_files": ["a"]}', ":1: query must be"),
        (from_file, '{"repo": ".", "query": "q", "gold_files": ["/a"]}', ":1: '/a' must be a path inside"),
    ],
    ids=range(11),
)
def test_a_fault_is_named(tmp_path, load, content, words):
    with pytest.raises(DynctxError, match=words):
        load(write(tmp_path / "file", content))


@pytest.mark.parametrize("name", ["Settings.TOML", "settings.toml.txt"])
def test_a_misnamed_file_does_not_go_unnoticed(tmp_path, name):
    write(tmp_path / name, 'deny = ["rm *"]')
    with pytest.raises(DynctxError, match=rf"{name} .*Rename it to settings\.toml"):
        read_file(tmp_path / "settings.toml")


def test_letter_case_does_not_change_a_setting():
    typed = {"Deny-Tools": "Shell, mcp__A__b", "MCP_CONTROL": "Tool-Search", "prices": {"Input": 1, "OUTPUT": 2}}
    values = checked_values(typed, "here")
    assert (values["deny_tools"], values["mcp_control"]) == (["Shell", "mcp__A__b"], "tool-search")
    assert values["prices"].output == 2
    assert listed("shell(a, b), c,, (d") == ["shell(a, b)", "c", "(d"]


def test_a_disabled_server_stays_off_however_that_is_typed(project):
    marks = {"a": {"Disabled": True}, "b": {"disabled": "true"}, "c": {"ENABLED": False}, "d": {"disabled": False}}
    write(project / ".mcp.json", json.dumps({"servers": {name: {"command": "x", **marks[name]} for name in marks}}))
    assert [entry.name for entry in load_entries(project, Settings())] == ["d"]


def test_questions_as_windows_saves_and_joins_them(project):
    line = "\ufeff" + json.dumps({"Repo": ".", "QUERY": "où", "Gold-Files": [".\\src\\a.py"]}) + "\r\n\r\n"
    found = from_file(write(project / "questions.jsonl", line * 2))
    assert found == {(str(project), project): [Example("où", frozenset({"src/a.py"}))] * 2}


def test_instructions_say_what_was_not_loaded(project):
    write(project / "AGENTS.md", b"Caf\xe9\n@0.md\n@" + b"a" * 300)
    (project / "CLAUDE.md").mkdir()
    for n in range(12):
        write(project / f"{n}.md", f"Rule {n}\n@{n + 1}.md")
    found = load_instructions(own_instruction_files(project, project), lambda _: False, 1000)
    encoding, deep, folder = (item.problem for item in found if item.problem)
    assert "not UTF-8" in encoding
    assert "10.md is more than 10 imports deep" in deep
    assert "not a regular file" in folder
    assert [item.text for item in found if item.text] == [
        "Caf\\xe9\n\n@" + "a" * 300,
        *(f"Rule {n}" for n in range(10)),
    ]


def test_search_reads_both_forms_of_an_accent_alike():
    assert terms("nai\u0308ve") == terms("na\u00efve")


@pytest.mark.parametrize("glob", ["*" * 4001, "{" * 101 + "a" + "}" * 101], ids=["long", "deep"])
def test_a_huge_glob_is_refused(project, glob):
    with pytest.raises(DynctxError, match="A glob may have at most"):
        glob_scopes(project, project, glob)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("a" * 1_000_001, "1,000,000 characters"),
        ("a;" * 6000, "pieces of syntax"),
        ("sudo eval " * 40, "pieces of syntax"),
        ("(" * 600 + "a" + ")" * 600, "500 deep"),
        ("a|" * 4001, "signs"),
        ("sudo " + "a -a " * 500, "too many options"),
    ],
    ids=range(6),
)
def test_a_command_too_large_to_judge_is_refused(command, words):
    with pytest.raises(DynctxError, match=words):
        parse_script(command)


async def test_such_a_command_does_not_run_and_the_session_goes_on(agent, project):
    assert "Not run" in await agent.result(call("shell", command="touch x" + " && true" * 600))
    assert not (project / "x").exists()


def test_a_servers_type_is_read_in_any_spelling_or_refused(tmp_path):
    assert resolve({"url": "http://127.0.0.1", "type": " SSE "}, tmp_path)[0].type == "sse"
    assert resolve({"url": "http://127.0.0.1", "type": "streamable-http"}, tmp_path)[0].url
    with pytest.raises(DynctxError, match="'ws' is not stdio, http or sse"):
        resolve({"url": "http://127.0.0.1", "type": "ws"}, tmp_path)


async def test_oversized_questions_late_nuls_and_a_misnamed_ignore_file(agent, project):
    write(project / "a.txt", "a\n" * 5000 + "b\0c")
    results = await agent.results(
        call("grep", pattern="a" * 140_000),
        call("symbols", kind="def", name="a" * 5000),
        call("search", query="a " * 20_000),
        call("read", path="a.txt", offset=5001),
        without="fold",
    )
    words = ("under 131,072 bytes", "at most 4,000 characters", "first 20,000 characters", "b\\x00c")
    assert [each in result for each, result in zip(words, results, strict=True)] == [True] * 4
    write(project / ".DynctxIgnore", "a.txt")
    with Codebase(project) as code, pytest.raises(DynctxError, match=r"Rename it to \.dynctxignore"):
        code.search("a")
