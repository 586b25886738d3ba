"""Reading a SKILL.md as people really write them, and checking it against the Agent Skills standard."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from dynctx.errors import DynctxError
from dynctx.workspace.text import require_text

NAME = re.compile(r"(?=.{1,64}\Z)[^\W_]+(-[^\W_]+)*")

_FRONT = re.compile(r"(\s*---[ \t]*\n)(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_DESCRIPTION = re.compile(r"^description:(.*(?:\n+[ \t]+\S.*)*)", re.MULTILINE | re.IGNORECASE)
_HINT = re.compile(r"^((?:argument-hint|when_to_use|compatibility):).*$", re.MULTILINE)  # Free text that we don't use.
_LINK = re.compile(r"\]\((?![a-z]+:|[#/$])([^)#\s]+)")
_LARGEST = 1_000_000
_LONGEST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    file: Path
    by_request_only: bool = False
    """Its author asks that the model not choose it unprompted."""

    def warnings(self) -> Iterator[str]:
        """Departures from the standard. The skill loads all the same."""
        if not NAME.fullmatch(self.name) or self.name != self.name.lower():
            yield "the name should be at most 64 lower-case letters, digits and single hyphens"
        if self.name != self.file.parent.name:
            yield f"the name {self.name!r} should be that of its folder"
        if len(self.description) > _LONGEST_DESCRIPTION:
            yield f"the description should be at most {_LONGEST_DESCRIPTION} characters"
        if not self.body:
            yield "there are no instructions after the front matter"
        for link in _LINK.findall(re.sub(r"```.*?```|`[^`\n]*`", "", self.body, flags=re.DOTALL)):
            if len(link) < 250 and not (self.file.parent / unquote(link)).exists():
                yield f"it links to {link}, which does not exist"


def read_skill(file: Path) -> Skill:
    """Raises with the file and the line at fault."""
    require_text(file, f"{file}:1: it")
    if file.stat().st_size > _LARGEST:
        raise DynctxError(f"{file}:1: it is over {_LARGEST:,} bytes. Move the detail into files beside it.")
    text = file.read_text("utf-8-sig", "backslashreplace")
    if not (front := _FRONT.match(text)):
        raise DynctxError(f"{file}:1: it must start with a name and a description between two lines of ---")
    first_line = front[1].count("\n") + 1
    fields = _fields(front[2], file, first_line)
    name, description = fields.get("name") or file.parent.name, fields.get("description")
    if not (isinstance(name, str) and isinstance(description, str) and description.strip()):
        raise DynctxError(f"{file}:{first_line}: the front matter needs a description, as text")
    by_request = str(fields.get("disable-model-invocation")).lower() == "true"
    return Skill(name.strip(), " ".join(description.split()), text[front.end() :].strip(), file, by_request)


def _fields(front: str, file: Path, first_line: int) -> dict[str, Any]:
    """A bare description is the text that it looks like: `Do this: then that` and `Fix #12` are not YAML's."""

    def quoted(match: re.Match[str]) -> str:
        text = " ".join(match[1].split())
        if re.match(r"""[|>]|".*"( #.*)?$|'.*'( #.*)?$|"[^"]*$|'[^']*$""", text):
            return match[0]
        return f"description: {json.dumps(text, ensure_ascii=False)}" + "\n" * match[1].count("\n")

    front = _DESCRIPTION.sub(quoted, _HINT.sub(r"\1", front.replace("\xa0", " ")))
    try:
        fields = yaml.load(front, yaml.BaseLoader)  # It builds only text, lists and mappings.
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it has a character or nesting that is not allowed")
        line = first_line + (mark.line if mark else 0)
        raise DynctxError(f"{file}:{line}: the front matter is not valid YAML: {problem}") from error
    return {key.lower(): value for key, value in fields.items()} if isinstance(fields, dict) else {}
