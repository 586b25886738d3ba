"""What a release promises: its public surface stays, and what it stored opens in every later one.

`stored/N` is what a release with format N wrote, with the project's path as /project. Files are only added to it.
Those of the gateway's folds are opened in `gateway/test_gateway.py`, and the checkpoints in `harness/test_undo.py`.
"""

import inspect
import json
import os
import shutil
from pathlib import Path

import pytest
from pydantic import BaseModel
from support import cli, commands, write

import dynctx
from dynctx import events
from dynctx.codebase.search import weights
from dynctx.codebase.search.signals import SIGNALS
from dynctx.config.paths import project_folder
from dynctx.config.settings import Settings, read_file
from dynctx.policy.project_settings import project_settings
from dynctx.store.checkpoints import checkpoint_folder
from dynctx.store.journal import read_journal
from dynctx.tui.prompt_history import Draft, PromptHistory

RELEASES = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, project):
    shutil.copytree(request.param / "home", project_folder(project))
    shutil.copytree(request.param / "project", project, dirs_exist_ok=True)
    return request.param


def holds(now, then):
    """Fields may have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


async def test_a_journal_opens_whole_and_its_session_goes_on(stored, agent):
    lines = [json.loads(line) for line in agent.folder.journal.read_text().splitlines()]
    assert holds([event.model_dump(mode="json") for event in read_journal(agent.folder.journal)], lines)
    assert json.loads(cli("usage", "--json").output)["requests"] == sum(line["type"] == "usage" for line in lines)
    assert (await agent.run(resume=True)).status == "done"
    sent = agent.provider.last.text
    assert [words in sent for words in ("Count.", "A summary.", "Taken back.")] == [True, True, False]


def test_the_events_and_fields_that_were_added_later_open_whole(stored):
    journal = stored / "later-events.jsonl"
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    assert holds([event.model_dump(mode="json") for event in read_journal(journal)], lines)
    result = lines[-1]
    assert (result["output"], result["changed"], result["denied"][0]["tool"]) == ({"total": 1}, ["a.txt"], "read")


def test_the_gateways_ledger_opens(stored, project):
    shutil.copytree(stored / "gateway/ledger", project_folder(project) / "gateway")
    assert json.loads(cli("usage", "gateway-50bdb0c70d", "--json").output)["requests"] == 14


def test_an_undo_that_was_killed_is_rolled_back(stored, project):
    write(checkpoint_folder(project).pending_undo, (stored / "undo/undo.json").read_bytes())
    os.utime(write(project / "a", "old"), ns=(1798710027499625636,) * 2)
    left = {"860147bacb1956d3": "turn", "a0d2062e98d543ff": "turn", "bfa0827818b5e06e": "old"}
    for name, text in left.items():
        write(project / f".dynctx-undo-{name}", text)
    assert "again as they were" in cli("undo", "--redo").output
    assert {file.name: file.read_text() for file in project.iterdir() if file.is_file()} == {"a": "turn", "b": "turn"}


def test_settings_trust_prompts_and_weights_open(stored, project):
    settings, ignored = project_settings(project, {})
    assert (settings.mode, settings.allow, ignored) == ("auto", ["pytest *", "shell(make *)"], [])
    assert read_file(project / ".dynctx/settings.toml")["prices"].output == 2
    assert PromptHistory(project).step(-1, Draft("")) == Draft("See [paste 1]", {"[paste 1]": "text"})
    assert weights.for_project(project)["issue"][SIGNALS.index("wide_file")] == 7


def test_an_experiment_gives_the_same_report(stored, project):
    out = shutil.copytree(stored / "experiment", project / "out")
    then = json.loads((out / "summary.json").read_text())
    assert cli("report", str(out)).exit_code == 0
    assert holds(json.loads((out / "summary.json").read_text())["arms"], then["arms"])


def parameters(function):
    plain = (each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values())
    return str(inspect.Signature(list(plain)))


def members(kind):
    if issubclass(kind, BaseModel):
        return list(kind.model_fields)
    own = {name: each for name, each in vars(kind).items() if name == "__init__" or name[0] != "_"}
    return [f"{name}{parameters(each)}" if inspect.isfunction(each) else name for name, each in own.items()]


def test_the_public_surface(snapshot):
    """A line may be added to this snapshot. One that is changed or removed may break someone's program."""
    classes = {name: getattr(dynctx, name) for name in dynctx.__all__}
    classes |= {name: getattr(events, name) for name in events.__all__ if inspect.isclass(getattr(events, name))}
    lines = [f"{name}.{member}" for name, kind in classes.items() for member in members(kind)]
    lines += [f"setting {name}" for name in Settings.model_fields]
    lines += [" ".join(["dynctx", *path, *each.opts]) for path, command in commands() for each in command.params]
    assert "\n".join(sorted(lines)) == snapshot
