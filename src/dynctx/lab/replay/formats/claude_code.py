"""Reads Claude Code's session files and its stream-json, in which each block of a message is a line of its own."""

from datetime import datetime
from pathlib import Path
from typing import Any

from dynctx.events import Text, Thinking
from dynctx.lab.replay.formats.branches import Branches
from dynctx.lab.replay.formats.values import text_of, time_of
from dynctx.lab.replay.recording import Recording, Step
from dynctx.providers.refresh import anthropic_usage


class _Conversation:
    """One context: the session's own up to a compaction, or a subagent's."""

    def __init__(self, path: Path, *, is_subagent: bool) -> None:
        self.branches = Branches(Recording(str(path), "Claude Code", is_subagent=is_subagent))
        self._steps_by_message: dict[str, Step] = {}
        self._steps_by_call: dict[str, Step] = {}
        self._now: datetime | None = None

    def add(self, line: dict[str, Any]) -> None:
        is_root = line["type"] == "user" and "uuid" in line and line.get("parentUuid", "") is None
        self.branches.go_to(line.get("parentUuid"), is_root=is_root)
        message = line["message"] if line["type"] in ("user", "assistant") else None
        if message and message.get("model") != "<synthetic>":
            content = message["content"]
            blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
            if line["type"] == "user":
                self._now = time_of(line.get("timestamp")) or self._now
                self._add_user_blocks(blocks)
            else:
                self._add_model_blocks(line, blocks)
        self.branches.leave(line.get("uuid"))

    def _add_user_blocks(self, blocks: list[Any]) -> None:
        """Add a user message. Each tool result goes to the step that made the call."""
        for block in blocks:
            if block["type"] != "tool_result":
                self.branches.say(text_of([block]))
            elif step := self._steps_by_call.get(block["tool_use_id"]):
                step.results[block["tool_use_id"]] = text_of(block.get("content"))

    def _add_model_blocks(self, line: dict[str, Any], blocks: list[Any]) -> None:
        message = line["message"]
        usage = message.get("usage")
        if not usage and self.branches.recording.is_subagent:
            return
        key = message.get("id") or str(len(self._steps_by_message))
        if key not in self._steps_by_message:
            time = self._now or time_of(line.get("timestamp"))
            self._now = None
            self._steps_by_message[key] = self.branches.new_step(
                time=time, model=message.get("model"), id=message.get("id")
            )
        step = self._steps_by_message[key]
        if usage:
            step.billed = anthropic_usage(usage)
            step.has_long_cache = bool((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"))
        for block in blocks:
            if block["type"] == "tool_use":
                step.add_call(block["id"], block["name"], block["input"])
                self._steps_by_call[block["id"]] = step
            elif block["type"] == "thinking":
                step.parts.append(Thinking(text=block["thinking"]))
            elif block.get("text", "").strip():
                step.parts.append(Text(text=block["text"]))


def read_claude_code(path: Path, lines: list[Any]) -> list[Recording]:
    """Read a file. A line that it repeats, as a resumed session does, counts once."""
    finished: list[_Conversation] = []
    open_ones: dict[str, _Conversation] = {}
    owners: dict[str, str] = {}
    """Whose conversation each line is in. The session's own has the empty name."""
    for line in lines:
        if line.get("uuid") in owners or "type" not in line:
            continue
        owner = _owner(line, owners)
        if line.get("uuid"):
            owners[line["uuid"]] = owner
        if line.get("subtype") == "compact_boundary" and owner in open_ones:
            finished.append(open_ones.pop(owner))
        if owner not in open_ones:
            open_ones[owner] = _Conversation(path, is_subagent=bool(owner))
        open_ones[owner].add(line)
    return [conversation.branches.recording for conversation in (*finished, *open_ones.values())]


def _owner(line: dict[str, Any], owners: dict[str, str]) -> str:
    """Return a name for the subagent whose line this is. Older files only chain a subagent's lines to each other."""
    if line.get("parent_tool_use_id") or not line.get("isSidechain"):
        return str(line.get("parent_tool_use_id") or "")
    return str(line.get("agentId") or owners.get(line.get("parentUuid") or "") or line.get("uuid") or "subagent")
