"""Behavioural checks for the `long` task, one for each message."""

import copy
import io
import pickle

import click
import pytest
from click.testing import CliRunner


class Terminal(io.StringIO):
    def isatty(self):
        return True


def invoke(params, *args):
    """Run a command that has these parameters and prints the values it receives."""
    command = click.Command("tool", params=params, callback=lambda **values: click.echo(values))
    return CliRunner().invoke(command, args)


def argument_rows(page):
    """Return the words of each row in a help page's section of positional arguments."""
    section = page.split("Positional arguments:\n")[1].split("\n\n")[0]
    return [row.split() for row in section.splitlines()]


def test_colour_zero_and_invalid_colours():
    assert click.style("x", fg=0) == "\x1b[38;5;0mx\x1b[0m"
    assert click.style("x", bg=0) == "\x1b[48;5;0mx\x1b[0m"
    assert click.style("x", fg=(0, 0, 255)) == "\x1b[38;2;0;0;255mx\x1b[0m"
    for colour in (300, -1, (1, 2, 999), (1, 2), "mauve"):
        for layer in ("fg", "bg"):
            with pytest.raises(ValueError):  # noqa: PT011 (any wording will do)
                click.style("x", **{layer: colour})


def test_unstyle_removes_any_csi_sequence():
    for sequence in ("38:5:196m", ">4;2m", "2 q", "200~", "=1c", "3@", "0m"):
        assert click.unstyle(f"a\x1b[{sequence}b [1m") == "ab [1m"


def test_progress_bar_ends_on_its_total():
    terminal = Terminal()
    with click.progressbar(range(20), show_pos=True, update_min_steps=7, file=terminal) as bar:
        list(bar)
    assert "20/20" in terminal.getvalue().split("\r")[-1]


def test_arguments_can_have_help():
    page = invoke([click.Argument(["src"], help="File to read.")], "--help").output
    assert argument_rows(page) == [["SRC", "File", "to", "read."]]
    assert page.index("Positional arguments:") < page.index("Options:")
    assert page.count("File to read.") == 1
    assert "Positional" not in invoke([click.Argument(["src"])], "--help").output


def test_short_help_passes_over_abbreviations():
    summaries = {
        "Compare apples vs. oranges quickly.": "Compare apples vs. oranges quickly.",
        "Pick one, e.g. red. Then go on.": "Pick one, e.g. red.",
        "Stop here. Not here.": "Stop here.",
    }
    for text, summary in summaries.items():
        assert click.Command("tool", help=text).get_short_help_str() == summary


def test_errors_name_environment_variables():
    def output(envvar, *args):
        return invoke([click.Option(["--port"], type=int, envvar=envvar, show_envvar=True)], *args).output

    assert "(env var: 'APP_PORT', 'PORT')" in output(["APP_PORT", "PORT"], "--port=x")
    assert "(env var: 'APP_PORT')" in output("APP_PORT", "--port=x")
    for empty in ([], ""):
        assert "env var" not in output(empty, "--port=x")
        assert "env var" not in output(empty, "--help")


def test_custom_version_option():
    calls = []

    def describe(context):
        calls.append(context)
        return f"{context.info_name} is 100% new"

    def build(*names):
        return click.custom_version_option(describe, *names)(click.Command("tool", params=[click.Argument(["src"])]))

    runner = CliRunner()
    assert runner.invoke(build(), ["a"]).exit_code == 0
    assert "Show the version and exit." in runner.invoke(build(), ["--help"]).output
    assert not calls
    for result in (runner.invoke(build(), ["--version"]), runner.invoke(build("-V"), ["-V"])):
        assert (result.exit_code, result.output) == (0, "tool is 100% new\n")


def test_a_parameter_can_be_called_help():
    for parameter, args in ((click.Argument(["help"]), ["git"]), (click.Option(["--topic", "help"]), ["--topic=git"])):
        assert invoke([parameter], *args).output == "{'help': 'git'}\n"
        page = invoke([parameter], "--help")
        assert page.exit_code == 0
        assert "Show this message and exit." in page.output


def test_commands_and_options_can_be_copied():
    required = click.Option(["--name"], required=True)
    for duplicate in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
        assert "Missing option" in invoke([duplicate(required)]).output
        assert invoke([duplicate(click.Option(["--name"]))]).output == "{'name': None}\n"
    command = copy.deepcopy(click.Command("tool", params=[required]))
    assert CliRunner().invoke(command, []).exit_code == 2
    assert CliRunner().invoke(command, ["--name=a"]).exit_code == 0


def test_the_argument_section_lists_every_argument():
    arguments = [click.Argument(["src"]), click.Argument(["dst"], help="Target."), click.Argument(["mode"])]
    assert argument_rows(invoke(arguments, "--help").output) == [["SRC"], ["DST", "Target."], ["MODE"]]
