"""Reading a SKILL.md as people really write them, and checking it against the Agent Skills standard."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from dynctx.config.files import TooDeep, read_text, shallow
from dynctx.errors import DynctxError

NAME = re.compile(r"(?=.{1,64}\Z)[^\W_]+(-[^\W_]+)*")

_FRONT = re.compile(r"(\s*---[ \t]*\n)(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_DESCRIPTION = re.compile(r"^description:(.*(?:\n+[ \t]+\S.*)*)", re.MULTILINE | re.IGNORECASE)
_HINT = re.compile(r"^((?:argument-hint|when_to_use|compatibility):).*$", re.MULTILINE)  # Free text that we don't use.
_COMPATIBILITY = re.compile(r"^compatibility:(?: +[|>][+-]?)?(.*(?:\n+[ \t]+\S.*)*)", re.MULTILINE | re.IGNORECASE)
_LINK = re.compile(r"\]\((?![a-z]+:|[#/$])([^)#\s]+)")
_LONGEST_FRONT = 20_000
_LONGEST_DESCRIPTION = 1024
_LONGEST_COMPATIBILITY = 500
_LONGEST_LINK = 250  # A longer one is not looked up as a file name.


@dataclass(frozen=True)
class Skill:
    """One skill, as read from its SKILL.md."""

    name: str
    description: str
    body: str
    file: Path
    by_request_only: bool = False
    """Its author asks that the model not choose it unprompted."""
    departures: tuple[str, ...] = ()
    """How the fields that we don't keep depart from the standard."""

    def warnings(self) -> Iterator[str]:
        """Yield each way in which the skill departs from the standard. It loads all the same."""
        if not NAME.fullmatch(self.name) or self.name != self.name.lower():
            yield "the name should be at most 64 lower-case letters, digits and single hyphens"
        if self.file.name != "SKILL.md":
            yield "the file should be named SKILL.md, in those letters"
        if unicodedata.normalize("NFKC", self.name) != unicodedata.normalize("NFKC", self.file.parent.name):
            yield f"the name {self.name!r} should be that of its folder"
        if len(self.description) > _LONGEST_DESCRIPTION:
            yield f"the description should be at most {_LONGEST_DESCRIPTION} characters"
        yield from self.departures
        if not self.body:
            yield "there are no instructions after the front matter"
        without_code = re.sub(r"```.*?```|`[^`\n]*`", "", self.body, flags=re.DOTALL)
        for link in _LINK.findall(without_code):
            if len(link) < _LONGEST_LINK and not (self.file.parent / unquote(link)).exists():
                yield f"it links to {link}, which does not exist"


def read_skill(file: Path) -> Skill:
    """Read a SKILL.md, or raise with the file and the line at fault."""
    text = read_text(file, subject=f"{file}:1: it")
    if not (front := _FRONT.match(text)):
        raise DynctxError(f"{file}:1: it must start with a name and a description between two lines of ---")
    first_line = front[1].count("\n") + 1
    if len(front[2]) > _LONGEST_FRONT:
        raise DynctxError(f"{file}:{first_line}: the front matter is over {_LONGEST_FRONT:,} characters")
    fields = _fields(front[2], file, first_line)
    name = fields.get("name") or file.parent.name
    description = fields.get("description")
    if not isinstance(name, str):
        raise DynctxError(f"{file}:{first_line}: the name must be text")
    if not (isinstance(description, str) and description.strip()):
        raise DynctxError(f"{file}:{first_line}: the front matter needs a description, as text")
    flag = fields.get("disable-model-invocation")
    by_request = isinstance(flag, str) and flag.lower() in ("true", "yes", "on")
    body = text[front.end() :].strip()
    departures = tuple(_departures(fields, front[2]))
    return Skill(name.strip(), " ".join(description.split()), body, file, by_request, departures)


def _departures(fields: dict[str, Any], front: str) -> Iterator[str]:
    """Yield the departures from the standard in the fields that `Skill` doesn't keep."""
    if not fields.get("name"):
        yield "the front matter should have a name"
    if found := _COMPATIBILITY.search(front):
        compatibility = " ".join(found[1].split()).strip("\"'")
        if not 0 < len(compatibility) <= _LONGEST_COMPATIBILITY:
            yield f"compatibility should be 1 to {_LONGEST_COMPATIBILITY} characters"
    metadata = fields.get("metadata") or {}
    if not (isinstance(metadata, dict) and all(isinstance(value, str) for value in metadata.values())):
        yield "metadata should map keys to text"
    if not isinstance(fields.get("allowed-tools", ""), str):
        yield "allowed-tools should be names with spaces between them"


def _fields(front: str, file: Path, first_line: int) -> dict[str, Any]:
    """Parse the front matter, and return its fields with their keys in lower case.

    An unquoted description is taken as plain text, since YAML would misread `Do this: then that` and `Fix #12`.
    """

    def quoted(match: re.Match[str]) -> str:
        """Quote a description unless it is a block or already quoted. Later lines keep their numbers."""
        text = " ".join(match[1].split())
        if re.match(r"""[|>]|".*"( #.*)?$|'.*'( #.*)?$|"[^"]*$|'[^']*$""", text):
            return match[0]
        return f"description: {json.dumps(text, ensure_ascii=False)}" + "\n" * match[1].count("\n")

    front = _DESCRIPTION.sub(quoted, _HINT.sub(r"\1", front.replace("\xa0", " ")))
    try:
        fields = shallow(partial(yaml.load, Loader=yaml.BaseLoader), front)  # It builds only text, lists and mappings.
    except TooDeep as error:
        raise DynctxError(f"{file}:{first_line}: {error}") from error
    except yaml.YAMLError as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it has a character that is not allowed")
        line = first_line + (mark.line if mark else 0)
        raise DynctxError(f"{file}:{line}: the front matter is not valid YAML: {problem}") from error
    return {key.lower(): value for key, value in fields.items()} if isinstance(fields, dict) else {}
