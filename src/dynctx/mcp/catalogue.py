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


class ToolSpec(BaseModel):
    name: str
    description: str = ""
    parameters: dict[str, Any]
    returns: dict[str, Any] | None = None
    read_only: bool = False
    """What the server says of it."""


class Listed(BaseModel):
    """A resource by its URI or template, or a prompt by its signature."""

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
    version: Literal[1] = 1
    instructions: str = ""
    tools: list[ToolSpec] = []
    resources: list[Listed] = []
    prompts: list[Listed] = []
    faults: list[str] = []
    """What was left out, and why."""

    def callable(self) -> dict[str, ToolSpec]:
        """The tools, and the two that stand for its resources and prompts."""
        own = {tool.name: tool for tool in self.tools}
        extra = [_READ] * bool(self.resources) + [_GET] * bool(self.prompts)
        return own | {tool.name: tool for tool in extra if tool.name not in own}


class CatalogueCache:
    def __init__(self, launch: Launch, root: Path) -> None:
        """Projects share a server's catalogue, unless its command names something in the project."""
        words = (word for word in (launch.command, launch.cwd, *launch.args) if word and not word.startswith("/"))
        local = any(len(word) < 200 and (root / word).exists() for word in words)
        key = hashlib.sha256(f"{launch.model_dump_json()}{root if local else ''}".encode(errors="replace"))
        self._path = home() / "cache" / "mcp" / f"{key.hexdigest()[:32]}.json"

    def load(self) -> Catalogue | None:
        with suppress(OSError, ValidationError):
            return Catalogue.model_validate_json(self._path.read_bytes())
        return None

    def save(self, catalogue: Catalogue) -> None:
        private_folder(self._path.parent)
        write_atomically(self._path, catalogue.model_dump_json().encode(), 0o600)
