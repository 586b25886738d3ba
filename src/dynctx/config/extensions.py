"""What users define in Markdown files, whichever tool's format they are in: commands and subagents."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PromptCommand:
    """A message with placeholders, which `/name` sends."""

    name: str
    description: str
    template: str
    file: Path
    argument_names: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    """Rules that hold for the turn which it starts, once the user has trusted them."""
    ignored: tuple[str, ...] = ()
    """What its file asks for that dynctx does not do."""


@dataclass(frozen=True)
class AgentDefinition:
    """A subagent to which the model can hand a task."""

    name: str
    description: str
    prompt: str
    file: Path
    tools: frozenset[str] | None = None
    """Our names of the tools that it gets, or None for all."""
    denied_tools: frozenset[str] = frozenset()
    mcp_tools: tuple[str, ...] = ("*",)
    """Patterns of the `SERVER/TOOL` names that it may call."""
    denied_mcp_tools: tuple[str, ...] = ()
    shell_rules: tuple[str, ...] | None = None
    """If its commands are limited, the rules for those that it may run besides the ones that only look."""
    has_own_hooks: bool = False
    """Whether its file has hooks, which may be its guards, and which dynctx does not run."""
    model: str | None = None
    steps: int | None = None
    skills: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
