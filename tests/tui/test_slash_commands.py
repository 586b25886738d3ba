"""The registry of slash commands."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from dynctx.tui import commands
from dynctx.tui.commands.base import Command
from dynctx.tui.commands.registry import COMMANDS, TOPICS, parse_command
from dynctx.tui.prompt_history import Draft


def test_every_module_of_commands_is_registered():
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)} - {"base", "registry"}
    assert modules == {topic.__name__.rpartition(".")[2] for topic in TOPICS}


def test_no_two_commands_share_a_name():
    declared = {value for topic in TOPICS for value in vars(topic).values() if isinstance(value, Command)}
    names = [name for command in declared for name in (command.name, *command.aliases)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    ("text", "name", "argument", "at_once", "at_once_while_opening"),
    [
        ("/help", "help", "", True, True),
        ("/EXIT", "quit", "", True, True),
        ("/context", "context", "", True, True),
        ("/context $CTX/a", "context", "$CTX/a", True, False),
        ("/usage", "usage", "", True, False),
        ("/clear", "new", "", False, False),
        ("/plan one\ntwo", "plan", "one\ntwo", False, False),
    ],
)
def test_a_line_names_a_command_and_says_whether_it_waits(text, name, argument, at_once, at_once_while_opening):
    found = parse_command(Draft(text))
    assert (found.command, found.argument) == (COMMANDS[name], argument)
    assert found.runs_at_once(opening=False) == at_once
    assert found.runs_at_once(opening=True) == at_once_while_opening


@pytest.mark.parametrize("text", ["help", "/etc/hosts is wrong", "/zebra", "/"])
def test_a_path_or_a_skill_is_no_command_of_the_ui(text):
    assert parse_command(Draft(text)) is None


def test_the_first_paint_imports_neither_the_commands_nor_the_harness(tmp_path: Path):
    code = (
        "import sys, pathlib; from dynctx.tui.launch import build_app; build_app(pathlib.Path.cwd(), {});"
        "print(*{'pydantic', 'dynctx.tui.commands', 'dynctx.tui.controller'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == ""
