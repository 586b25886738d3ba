"""Reads pi's session files."""

from pathlib import Path
from typing import Any

from dynctx.events import Share, Text, Thinking
from dynctx.lab.replay.formats.branches import Branches
from dynctx.lab.replay.formats.values import text_of, time_of
from dynctx.lab.replay.recording import Recording, Step


def read_pi(path: Path, lines: list[Any]) -> list[Recording]:
    """Read a session. A message with no usage was stopped before the provider answered, and is no step."""
    stretches = [Branches(Recording(str(path), "pi"))]
    steps_by_call: dict[str, Step] = {}
    for line in lines:
        if line.get("type") == "compaction":
            stretches.append(Branches(Recording(str(path), "pi")))
            stretches[-1].say(line.get("summary", ""))
        branches = stretches[-1]
        branches.go_to(line.get("parentId"), is_root=line.get("type") == "message" and line.get("parentId", "") is None)
        message = line["message"] if line.get("type") == "message" else {}
        if message.get("role") == "assistant":
            if step := _step(branches, message):
                steps_by_call |= {part.id: step for part in step.parts if part.kind == "call"}
        elif message.get("role") == "toolResult":
            if step := steps_by_call.get(message["toolCallId"]):
                step.results[message["toolCallId"]] = text_of(message.get("content"))
        elif message:
            branches.say(text_of(message.get("content") or message.get("output")))
        branches.leave(line.get("id"))
    return [branches.recording for branches in stretches]


def _step(branches: Branches, message: dict[str, Any]) -> Step | None:
    usage = message.get("usage") or {}
    read = usage.get("cacheRead", 0)
    written = usage.get("cacheWrite", 0)
    total = usage.get("input", 0) + read + written
    if not total:
        return None
    billed = Share(
        input_tokens=total, output_tokens=usage.get("output", 0), cache_read_tokens=read, cache_write_tokens=written
    )
    milliseconds = message.get("timestamp")
    step = branches.new_step(
        billed=billed,
        time=time_of(milliseconds / 1000) if milliseconds else None,
        model=message.get("model"),
        id=message.get("responseId") or (f"pi at {milliseconds}" if milliseconds else None),
    )
    for block in message["content"]:
        if block["type"] == "toolCall":
            step.add_call(block["id"], block["name"], block["arguments"])
        elif block["type"] == "thinking":
            step.parts.append(Thinking(text=block["thinking"]))
        elif block.get("text", "").strip():
            step.parts.append(Text(text=block["text"]))
    return step
