"""Markdown with front matter, as people write it for other tools. It is often not valid YAML."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from dynctx.config.files import TooDeep, read_text, shallow
from dynctx.errors import DynctxError
from dynctx.workspace.instructions import FRONT_MATTER

_FIELD = re.compile(r"^([\w-]+):", re.MULTILINE)
_LOOKS_LIKE_YAML = re.compile(r"""[ \t]*(["'|>\[\n]|#.*\n)""")
_ITEM = re.compile(r"(?:\([^()]*+\)|\{[^{}]*+\}|[^,])++")
_WORD = re.compile(r"(?:\([^()]*+\)|[^,\s])++")


@dataclass(frozen=True)
class Document:
    """A file's fields and its body. A field's name is in lower case, with no hyphens or underscores."""

    fields: dict[str, Any]
    body: str
    written_names: dict[str, str]

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        return " ".join(value.split()) if isinstance(value, str) else ""

    def flag(self, name: str) -> bool:
        return self.text(name).lower().partition(" #")[0] in ("true", "yes", "on", "1")

    def items(self, name: str) -> list[str]:
        """Return a list that is written as one, or with commas."""
        return self._split(name, _ITEM)

    def words(self, name: str) -> list[str]:
        """Return a list that is written as one, or with commas or spaces."""
        return self._split(name, _WORD)

    def others(self, *known: str) -> tuple[str, ...]:
        """Return the names, as written, of the fields that have a value and are not among `known`."""
        return tuple(self.written_names[name] for name, value in self.fields.items() if value and name not in known)

    def _split(self, name: str, item: re.Pattern[str]) -> list[str]:
        value = self.fields.get(name) or []
        texts = value if isinstance(value, list) else [self.text(name).removeprefix("[").removesuffix("]")]
        found = (each.strip().strip("\"'") for text in texts if isinstance(text, str) for each in item.findall(text))
        return [each for each in found if each]


def read_document(file: Path, within: Path) -> Document:
    """Read a file, unless a link makes it one outside `within`."""
    if not file.resolve().is_relative_to(within):
        raise DynctxError(f"{file} leads outside the project.")
    text = read_text(file)
    front = FRONT_MATTER.match(text)
    pieces = _FIELD.split(front[1])[1:] if front else []
    written = {re.sub("[_-]", "", name.lower()): name for name in pieces[::2]}
    fields = {
        re.sub("[_-]", "", name.lower()): _value(rest) for name, rest in zip(pieces[::2], pieces[1::2], strict=True)
    }
    return Document(fields, text[front.end() if front else 0 :].strip(), written)


def _value(written: str) -> Any:
    """Parse one field. Anything unquoted is plain text, as YAML would misread `*.ts`, `Fix #12` and `Do: this`."""
    if _LOOKS_LIKE_YAML.match(written):
        with suppress(yaml.YAMLError, TooDeep):
            return shallow(partial(yaml.load, Loader=yaml.BaseLoader), f"value: {written}")["value"]
    return written.strip()
