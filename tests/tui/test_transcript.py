"""How calls are shown and counted, from events alone."""

import json
from pathlib import Path

import pytest

from dynctx.events import Call, PromptSet, Response, RunStarted, Section, ToolResult, ToolStarted
from dynctx.tui.old_journals import with_current_fields
from dynctx.tui.stats import SessionStats
from dynctx.tui.transcript import Transcript


def shown(*events):
    transcript = Transcript([], lambda _: Path())
    for event in with_current_fields(events):
        transcript.observe(event)
    return [row.text.strip() for block in transcript.blocks for row in block.draw(80, False)]


@pytest.mark.parametrize(("text", "exit_code", "mark"), [("Any words.", 2, "✗"), ("Exit code 1.", None, "●")])
def test_failure_is_read_from_the_exit_code_and_not_from_the_text(text, exit_code, mark):
    started = ToolStarted(id="1", name="build", arguments={"target": "all"}, kind="execute", subject="everything")
    result = ToolResult(id="1", name="build", text=text, exit_code=exit_code)
    assert shown(started, result) == [f"{mark} build everything", f"└ {text}"]


@pytest.mark.parametrize(
    ("name", "arguments", "text", "expected"),
    [
        ("shell", {"timeout": 5, "command": "make"}, "Exit code 0.\none\ntwo", ["● shell make", "└ one", "two"]),
        ("shell", {"command": "make"}, "Exit code 2.\none", ["✗ shell make", "└ Exit code 2.", "one"]),
        ("shell", {"command": "make"}, "Killed after 1 s.", ["✗ shell make", "└ Killed after 1 s."]),
        ("read", {"path": "a", "limit": 2}, "Exit code 2.\none", ["● read a", "└ 2 lines"]),
        ("theirs", {"x": 1, "y": "b"}, "one\ntwo", ["● theirs 1 b", "└ 2 lines"]),
    ],
)
def test_a_call_from_the_first_release_is_shown_like_a_new_one(name, arguments, text, expected):
    started = ToolStarted(id="1", name=name, arguments=arguments)
    assert shown(started, ToolResult(id="1", name=name, text=text)) == expected


@pytest.mark.parametrize(
    ("name", "kind", "source", "counts"),
    [
        ("read", "read", "outputs", True),
        ("shell", "execute", "outputs", True),
        ("write", "edit", "outputs", False),
        ("read", "read", "read", False),
        ("symbols", "search", "search", False),
    ],
)
def test_only_reading_a_strategys_files_counts_as_reading_back(name, kind, source, counts):
    strategies = {"outputs": True, "search": True}
    tools = [Section(source="search", text=json.dumps({"name": "symbols"}))]
    stats = SessionStats()
    for event in (
        RunStarted(session="s", model="m", mode="ask", strategies=strategies),
        PromptSet(model="m", strategies=strategies, instructions=[], tools=tools),
        Response(parts=[Call(id="1", name=name, arguments="{}", source=source)]),
        ToolStarted(id="1", name=name, arguments={}, kind=kind, subject=""),
        ToolResult(id="1", name=name, text="Some words."),
    ):
        stats.observe(event)
    assert bool(stats.read_back[source]) == counts
