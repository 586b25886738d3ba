"""The linters that a project may have, how to tell that it uses one, and how to run it on standard input."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dynctx.workspace.findings import Finding

_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
_ROW = re.compile(r"^.*?:(\d+):\d+:? (?:(?:warning|error|note): )?(.+?)$", re.MULTILINE)


def _from_rows(output: str) -> list[Finding]:
    return [Finding(int(line), message.replace(" [*]", "")) for line, message in _ROW.findall(output)]


def _from_eslint(output: str) -> list[Finding]:
    try:
        problems = [each for file in json.loads(output) for each in file["messages"] if each.get("ruleId")]
        return [Finding(each["line"], f"{each['message']} ({each['ruleId']})") for each in problems]
    except (ValueError, LookupError, TypeError):
        return []


@dataclass(frozen=True)
class Linter:
    """A linter that reads a file's text from standard input, and changes nothing."""

    program: str
    suffixes: str
    arguments: str
    """`{}` stands for the file's path."""
    settings: tuple[str, ...]
    """The files that show that a project uses it: a glob, and after a space any text that the file must hold."""
    findings: Callable[[str], list[Finding]] = _from_rows


LINTERS = (
    Linter(
        "ruff",
        "py pyi",
        "check --no-fix --no-fix-only --no-cache --quiet --force-exclude --output-format=concise --stdin-filename={} -",
        ("ruff.toml", ".ruff.toml", "pyproject.toml [tool.ruff"),
    ),
    Linter(
        "flake8",
        "py",
        "--format=default --stdin-display-name={} -",
        (".flake8", "setup.cfg [flake8]", "tox.ini [flake8]"),
    ),
    Linter(
        "eslint",
        "js jsx mjs cjs ts tsx mts cts vue",
        "--format=json --stdin --stdin-filename={}",
        ("eslint.config.*", ".eslintrc*", "package.json eslintConfig"),
        _from_eslint,
    ),
    Linter("rubocop", "rb rake", "--format=emacs --force-exclusion --cache=false --stdin={}", (".rubocop.yml",)),
    Linter("shellcheck", "sh bash", "--format=gcc -", (".shellcheckrc",)),
)


def linter_for(file: Path, root: Path) -> tuple[Linter, list[str]] | None:
    """Return the linter that the project has set up and installed for a file, and its command, to run in `root`."""
    if not file.is_relative_to(root):
        return None
    folders = [folder for folder in file.parents if folder.is_relative_to(root)]
    for linter in LINTERS:
        if file.suffix[1:].lower() not in linter.suffixes.split():
            continue
        if any(_shows_use(folder, sign) for folder in folders for sign in linter.settings):
            own = (folder / name / linter.program for folder in folders for name in _PROGRAM_FOLDERS)
            program = next((f"./{each.relative_to(root)}" for each in own if each.is_file()), linter.program)
            if program != linter.program or shutil.which(program):
                name = str(file.relative_to(root))
                return linter, [program, *(word.replace("{}", name) for word in linter.arguments.split())]
    return None


def _shows_use(folder: Path, sign: str) -> bool:
    glob, _, text = sign.partition(" ")
    return any(each.is_file() and text.encode() in each.read_bytes() for each in folder.glob(glob))
