"""Finding, with no program run, what an edit has broken: the syntax of any file, and undefined names in Python."""

import ast
import json
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import yaml


class Finding(NamedTuple):
    """A problem in a file."""

    line: int
    message: str


def new_findings(before: Sequence[Finding], after: Sequence[Finding]) -> list[Finding]:
    """Return the findings that are new. They are compared by message, as an edit moves lines."""
    known = Counter(_without_numbers(each.message) for each in before)
    in_place = set(before)
    new = []
    for finding in sorted(after, key=lambda each: each not in in_place):
        known[key := _without_numbers(finding.message)] -= 1
        if known[key] < 0:
            new.append(finding)
    return sorted(new)


def data_error(suffix: str, text: str) -> Finding | None:
    """Return the syntax error of a JSON, TOML or YAML file, if it has one."""
    try:
        if suffix == "json":
            json.loads(text)
        elif suffix == "toml":
            tomllib.loads(text)
        elif suffix in ("yaml", "yml"):
            list(yaml.compose_all(text, yaml.SafeLoader))
    except json.JSONDecodeError as error:
        return Finding(error.lineno, error.msg)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"line (\d+)", str(error))
        return Finding(int(line[1]) if line else text.count("\n") + 1, str(error).partition(" (at ")[0])
    except yaml.MarkedYAMLError as error:
        return Finding(error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem))
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return None


def parse_python(text: str) -> ast.Module | SyntaxError | None:
    """Return the syntax tree or the error, or None if our Python can't tell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return None


def undefined_names(text: str) -> list[Finding]:
    from pyflakes import checker, messages

    if not isinstance(tree := parse_python(text), ast.Module):
        return []
    try:
        found = checker.Checker(tree).messages
    except RecursionError:
        return []
    wanted = (messages.UndefinedName, messages.UndefinedLocal)
    return [Finding(each.lineno, each.message % each.message_args) for each in found if isinstance(each, wanted)]


def _without_numbers(message: str) -> str:
    return re.sub(r"\b\d+\b", "", message)
