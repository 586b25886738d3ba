"""What a server offers, and the cache that lets a known server wait until it is called."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from dynctx.config.paths import home, private_folder
from dynctx.mcp.launch import Launch
from dynctx.store.atomic import write_atomically

READ_RESOURCE = "resources/read"
GET_PROMPT = "prompts/get"

_LONGEST_PATH = 200  # A longer argument is not looked up as a file name.


class ToolSpec(BaseModel):
    """A tool as its server describes it. `parameters` and `returns` are JSON Schemas."""

    name: str
    description: str = ""
    parameters: dict[str, Any]
    returns: dict[str, Any] | None = None
    read_only: bool = False
    """Whether the server says that the tool changes nothing."""


class Listed(BaseModel):
    """A resource, named by its URI or template, or a prompt, named by its signature."""

    name: str
    description: str = ""


_READ = ToolSpec(
    name=READ_RESOURCE,
    description="Read a resource. resources.md lists them.",
    parameters={"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
    read_only=True,
)
_GET = ToolSpec(
    name=GET_PROMPT,
    description="Get a prompt's text. prompts.md lists them.",
    parameters={
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": {"type": "string"}},
        },
        "required": ["name"],
    },
    read_only=True,
)


class Catalogue(BaseModel):
    """Everything that one server offers: its instructions, tools, resources and prompts."""

    version: Literal[1] = 1
    instructions: str = ""
    tools: list[ToolSpec] = []
    resources: list[Listed] = []
    prompts: list[Listed] = []
    faults: list[str] = []
    """What was left out, and why."""

    def callable(self) -> dict[str, ToolSpec]:
        """Return the tools by name, with two more that read the server's resources and prompts, if it has any."""
        tools = {tool.name: tool for tool in self.tools}
        if self.resources:
            tools.setdefault(READ_RESOURCE, _READ)
        if self.prompts:
            tools.setdefault(GET_PROMPT, _GET)
        return tools


class CatalogueCache:
    """Stores one server's catalogue on disk.

    Projects share the stored copy, unless the server's command names something in the project.
    """

    def __init__(self, launch: Launch, root: Path) -> None:
        words = (word for word in (launch.command, launch.cwd, *launch.args) if word and not word.startswith("/"))
        identity = launch.model_dump_json()
        if any(len(word) < _LONGEST_PATH and (root / word).exists() for word in words):
            identity += str(root)
        key = hashlib.sha256(identity.encode(errors="replace"))
        self._path = home() / "cache" / "mcp" / f"{key.hexdigest()[:32]}.json"

    def load(self) -> Catalogue | None:
        """Return the stored catalogue, or None if it is missing or can't be read."""
        with suppress(OSError, ValidationError):
            return Catalogue.model_validate_json(self._path.read_bytes())
        return None

    def save(self, catalogue: Catalogue) -> None:
        private_folder(self._path.parent)
        write_atomically(self._path, catalogue.model_dump_json().encode(), 0o600)
