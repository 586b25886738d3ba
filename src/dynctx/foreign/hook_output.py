"""What a hook's exit code and JSON mean, by Claude Code's protocol."""

import json
from dataclasses import dataclass, field
from typing import Any

from dynctx.config.hooks import HookEvent
from dynctx.config.settings import Mode

BLOCKING_EXIT_CODE = 2
PERMISSION_MODES: dict[Mode, str] = {
    "read-only": "plan",
    "ask": "default",
    "auto": "acceptEdits",
    "full": "bypassPermissions",
}
PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
ENVIRONMENT_FILE_VARIABLE = "CLAUDE_ENV_FILE"

_STDOUT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_CAN_BLOCK = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop")


@dataclass
class HookOutcome:
    """What the hooks of one event have said, together."""

    blocks: list[str] = field(default_factory=list)
    """Their reasons to deny a call or a prompt, to object to a result, or to keep the model from stopping."""
    context: list[str] = field(default_factory=list)
    """For the model."""
    messages: list[str] = field(default_factory=list)
    """For the user."""
    allows: bool = False
    asks: str | None = None
    """The reason to ask the user about a call, whatever policy would say."""
    stops: str | None = None
    """The reason to end the run."""
    input: dict[str, Any] | None = None
    output: Any = None

    def add(self, event: HookEvent, name: str, exit_code: int, stdout: str, stderr: str) -> None:
        """Take in what one hook did. `name` is how the user knows it."""
        answer = self._parsed(name, stdout)
        if answer is not None:
            self._add_answer(event, name, answer)
        if exit_code == BLOCKING_EXIT_CODE and event in _CAN_BLOCK:
            self.blocks.append(stderr.strip() or f"{name} said no, and gave no reason.")
        elif exit_code:
            self.messages.append(f"{name} failed with exit code {exit_code}, and was passed over. {stderr.strip()}")
        elif answer is None and event in _STDOUT_IS_CONTEXT and stdout.strip():
            self.context.append(stdout.strip())

    def _parsed(self, name: str, stdout: str) -> dict[str, Any] | None:
        if not (stdout.lstrip().startswith("{") and stdout.rstrip().endswith("}")):
            return None
        try:
            return dict(json.loads(stdout))
        except (ValueError, RecursionError) as error:
            self.messages.append(f"{name} printed JSON that is not valid: {error}")
            return None

    def _add_answer(self, event: HookEvent, name: str, answer: dict[str, Any]) -> None:
        specific = _table(answer.get("hookSpecificOutput"))
        request = _table(specific.get("decision"))  # PermissionRequest has its answer a level deeper.
        decision = specific.get("permissionDecision") or request.get("behavior") or answer.get("decision")
        reason = specific.get("permissionDecisionReason") or request.get("message") or answer.get("reason")
        if decision in ("deny", "block") and (event in _CAN_BLOCK or event == "PermissionRequest"):
            self.blocks.append(str(reason or f"{name} said no, and gave no reason."))
        elif decision in ("ask", "defer"):
            self.asks = str(reason or name)
        elif decision in ("allow", "approve"):
            # To allow a changed call must not allow the original.
            self.allows = self.allows or "updatedInput" not in request
        elif decision:
            self.messages.append(f"{name} gave the decision {decision!r}, which has no effect on {event}.")
        if answer.get("continue") is False or request.get("interrupt") is True:
            self.stops = str(answer.get("stopReason") or reason or name)
        if text := specific.get("additionalContext") or answer.get("additionalContext"):
            self.context.append(str(text))
        if text := answer.get("systemMessage"):
            self.messages.append(str(text))
        self.input = _table(specific.get("updatedInput")) or self.input
        self.output = specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput", self.output))


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
