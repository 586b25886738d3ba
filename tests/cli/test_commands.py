"""What holds for every command: help, completion and clear errors. And `dynctx doctor`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import click
import pytest
from support import cli, commands, write


@pytest.mark.parametrize("path", [path for path, _ in commands()], ids=" ".join)
def test_help_has_an_example(path):
    examples = cli(*path, "--help").output.partition("\n")[2]
    assert " ".join(["dynctx", *path]) in examples or path == ("chat",)


@pytest.mark.parametrize(
    "words", [[], ["nowhere"], ["nowhere", "x"], [""], ["\udcff", "\x1b[2J"], ["."], ["--nonsense"]], ids=repr
)
def test_a_mistake_gets_no_traceback(project, words):
    """`cli` lets any exception through."""
    not_in_process = {
        ("demo",),
        ("term",),
        ("serve", "mcp"),
        ("serve", "acp"),
        ("serve", "gateway"),
        ("doctor",),
        ("grep",),
    }  # grep becomes ripgrep.
    for path, command in commands():
        if not isinstance(command, click.Group) and path not in not_in_process:
            done = cli(*path, *words)
            assert done.exit_code == 0 or done.output, path


async def test_completion_in_bash(agent):
    session = (await agent.run()).session
    script = """eval "$(dynctx completion bash)"
    for line in 'sess' 'serve a' 'run --mode re' --mod '--mode re' 'symbols calle' 'ab --without f' 'usage 2'; do
        COMP_WORDS=(dynctx $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
        _dynctx_completion dynctx; echo "${COMPREPLY[@]}"
    done"""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    offered = subprocess.check_output(["bash", "-c", script], env=os.environ | path, text=True).splitlines()
    assert offered == [
        "sessions",
        "acp",
        "read-only",
        "--model --mode",
        "read-only",
        "callers callees",
        "fold",
        session,
    ]


def test_help_and_version_are_not_prompts():
    for words, flags in (("help", "--help"), ("help mcp add", "mcp add --help"), ("version", "--version")):
        assert cli(*words.split()).output == cli(*flags.split()).output
    assert "needs a terminal" in cli("help", "me").output


def test_search_says_which_settings_it_ignores(project):
    write(project / ".dynctx/settings.toml", 'embedder = "./theirs"')
    done = cli("index", "search")
    assert ("Ignoring embedder" in done.stderr, "embedder: none (as set)" in done.stdout) == (True, True)


def test_the_doctor_says_what_is_wrong_and_how_to_mend_it(project, home, monkeypatch):
    fine = cli("doctor")
    assert (fine.exit_code, "Set ANTHROPIC_API_KEY" in fine.output, "ripgrep runs" in fine.output) == (0, True, True)
    write(project / ".mcp.json", json.dumps({"mcpServers": {"theirs": {"command": "touch", "args": ["started"]}}}))
    write(home / "mcp.json", json.dumps({"mcpServers": {"mine": {"command": "no-such-program"}}}))
    for name, value in {"MODEL": "anthropic:x", "EMBEDDER": "./none", "TEAM_URL": "x"}.items():
        monkeypatch.setenv(f"DYNCTX_{name}", value)
    done = cli("doctor")
    levels = [tuple(line.split()[:2]) for line in done.output.splitlines() if not line.startswith("ok")]
    assert levels == [
        ("error", "model"),
        ("warning", "embedder"),
        ("warning", "sandbox"),
        ("error", "mcp"),
        ("warning", "mcp"),
        ("error", "team"),
    ]
    assert (done.exit_code, "dynctx mcp trust" in done.output, (project / "started").exists()) == (1, True, False)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dynctx.serve.team.server", None)
    assert "needs the extra `team`" in cli("serve", "team", "--database", "x").output
