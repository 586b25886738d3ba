"""What policy judges, and what it answers."""

from dataclasses import dataclass, field
from typing import Literal

ACTION_KINDS = ("read", "edit", "shell", "mcp", "agent")
"""The kinds of action whose rules name a path, a command, a server's tool or a subagent, rather than arguments."""


@dataclass(frozen=True)
class Action:
    """Something that the agent is about to do."""

    kind: str
    """`read`, `edit`, `shell`, `mcp`, `web`, or the name of another tool."""
    target: str
    """The absolute path, the command, `SERVER/TOOL`, the host, or the tool's arguments as JSON."""
    detail: str = ""
    """An edit's diff, the input for a running command, an MCP call's arguments, or a page's URL."""
    read_only: bool = False
    """Whether the tool, or its MCP server, says that it changes nothing."""
    sandboxed: bool = False
    """Whether the command runs in the sandbox."""
    reason: str = field(default="", compare=False)
    """Why it is asked about."""
    must_ask: str = field(default="", compare=False)
    """A hook's reason to ask about it, even where policy would allow it."""


@dataclass(frozen=True)
class Verdict:
    """Policy's answer about one action, with the reason for it."""

    decision: Literal["allow", "ask", "deny"]
    reason: str = ""
    remedies: tuple[str, ...] = ()
    """Command-line flags under which, together, it would not be asked about."""
    is_firm: bool = False
    """Whether an ask rule or a hook wants the question, so that only the user can answer it."""


ALLOW = Verdict("allow")
