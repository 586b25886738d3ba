"""What policy judges, and what it answers."""

from dataclasses import dataclass, field
from typing import Literal

ACTION_KINDS = ("read", "edit", "shell", "mcp")
"""The kinds of action whose rules name a path, a command or a server's tool, rather than arguments."""


@dataclass(frozen=True)
class Action:
    """Something that the agent is about to do."""

    kind: str
    """`read`, `edit`, `shell`, `mcp`, or the name of another tool."""
    target: str
    """The absolute path, the command, `SERVER/TOOL`, or the tool's arguments as JSON."""
    detail: str = ""
    """An edit's diff, the input for a running command, or an MCP call's arguments."""
    read_only: bool = False
    """Whether an MCP server says so of its tool."""
    sandboxed: bool = False
    """Whether the command runs in the sandbox."""
    reason: str = field(default="", compare=False)
    """Why it is asked about."""


@dataclass(frozen=True)
class Verdict:
    """Policy's answer about one action, with the reason for it."""

    decision: Literal["allow", "ask", "deny"]
    reason: str = ""
    remedies: tuple[str, ...] = ()
    """Command-line flags under which, together, it would not be asked about."""


ALLOW = Verdict("allow")
