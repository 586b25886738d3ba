"""Makes commands.md and the table in settings.md from the code. With `--check`, it fails if either is out of date."""

import ast
import inspect
import json
import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
from pydantic import ByteSize

from dynctx.cli import main
from dynctx.config.settings import Settings

DOCS = Path(__file__).parent
MADE = "<!-- Made by `uv run docs/reference.py`. Change the code, and not this text. -->"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def commands(command, path):
    """Yield each command that does something, with the words that call it."""
    if not isinstance(command, click.Group) or command.invoke_without_command:
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from commands(inner, f"{path} {name}")


def option_rows(command):
    context = click.Context(command)
    records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    return [(f"`{flags}`", " ".join(meaning.split())) for flags, meaning in filter(None, records)]


def commands_page():
    shared = [row for row in option_rows(main.commands["run"]) if row in option_rows(main.commands["chat"])]
    parts = ["# Commands", MADE, "Every command takes `--help`, which also shows examples."]
    parts += ["## Options of a session", table(["Option", "Meaning"], shared)]
    for path, command in commands(main, "dynctx"):
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        if isinstance(command, click.Group):
            arguments = []
        prose = [" ".join(each.split()) for each in inspect.cleandoc(command.help).split("\n\n") if "\b" not in each]
        rows = option_rows(command)
        if sum(row in rows for row in shared) > len(shared) / 2:
            missing = [flags.split(" ")[0].strip("`,") for flags, meaning in shared if flags not in dict(rows)]
            but = f", but not {', '.join(f'`{each}`' for each in missing)}" if missing else ""
            prose.append(f"It takes the [options of a session](#options-of-a-session){but}.")
            rows = [row for row in rows if row not in shared]
        parts += [f"## `{' '.join([path, *arguments])}`", " ".join(prose)]
        if rows:
            parts.append(table(["Option", "Meaning"], rows))
    return "\n\n".join(parts) + "\n"


def default_of(field):
    if isinstance(field.default, ByteSize):
        return field.default.human_readable(decimal=True).replace(".0", " ")
    return "" if field.default in (None, "", [], {}) else f"`{json.dumps(field.default)}`"


def choices_of(field):
    literals = [each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal]
    return "".join(f" One of {', '.join(f'`{each}`' for each in get_args(literal))}." for literal in literals)


def settings_page():
    body = ast.parse(inspect.getsource(Settings)).body[0].body
    meanings = {
        field.target.id: after.value.value
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    fields = Settings.model_fields.items()
    rows = [(f"`{name}`", default_of(field), meanings[name] + choices_of(field)) for name, field in fields]
    made = f"{MADE}\n\n{table(['Setting', 'Default', 'Meaning'], rows)}\n"
    return re.sub(r"<!-- Made by.*\n\n(?:\|.*\n)*", lambda _: made, (DOCS / "settings.md").read_text())


for name, text in {"commands.md": commands_page(), "settings.md": settings_page()}.items():
    if "--check" not in sys.argv:
        (DOCS / name).write_text(text)
    elif (DOCS / name).read_text() != text:
        sys.exit(f"docs/{name} is out of date. Run `uv run docs/reference.py`.")
