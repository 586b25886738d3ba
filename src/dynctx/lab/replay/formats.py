"""Reads the runs of Claude Code, mini-swe-agent, any agent that writes ATIF, and our own."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from dynctx import events
from dynctx.config.files import TooDeep, read_text, shallow
from dynctx.errors import DynctxError
from dynctx.events import Share, Text, Thinking
from dynctx.lab.replay.recording import Recording, Step
from dynctx.store.journal import read_journal

_LARGEST_FILE = 500_000_000
_DEEPEST_NESTING = 100
_ACTION = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)


def read_recordings(path: Path, warn: Callable[[str], None]) -> list[Recording]:
    """Read the run in a file. If the run compacted itself, each stretch between compactions is its own recording."""
    try:
        recordings = [each for each in _read_any_format(path, _read_json(path, warn)) if each.steps]
    except TooDeep as error:
        raise DynctxError(f"{path}: {error}.") from error
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise DynctxError(f"{path} is malformed: {type(error).__name__} {str(error)[:200]}") from error
    if not recordings:
        raise DynctxError(f"{path} holds no run of Claude Code, mini-swe-agent, ATIF or dynctx.")
    return recordings


def _read_json(path: Path, warn: Callable[[str], None]) -> list[Any]:
    """Read a file as one JSON document, or else as one on each line.

    Lines that are not JSON are skipped with a warning, unless they are half or more, in which case nothing is
    returned.
    """
    text = read_text(path, _LARGEST_FILE)
    try:
        whole = shallow(json.loads, text, _DEEPEST_NESTING)
        return whole if isinstance(whole, list) else [whole]
    except json.JSONDecodeError:
        pass
    documents = []
    skipped = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            documents.append(shallow(json.loads, line, _DEEPEST_NESTING))
        except json.JSONDecodeError:
            skipped.append(number)
    if len(documents) <= len(skipped):
        return []
    if skipped:
        warn(f"{path}: skipped {len(skipped)} lines that are not JSON, the first being line {skipped[0]}.")
    return documents


def _read_any_format(path: Path, documents: list[Any]) -> list[Recording]:
    """Tell from the documents which agent wrote them, and read them in its format."""
    first = documents[0] if documents else {}
    if str(first.get("schema_version")).startswith("ATIF"):
        return [_read_atif(path, first)]
    if "messages" in first or "role" in first:
        return [_read_mini_swe_agent(path, first.get("messages", documents), first.get("info", {}))]
    if any(line.get("type") == "response" for line in documents):
        return [_read_dynctx(path)]
    stretches = groupby(documents, lambda line: line.get("subtype") == "compact_boundary")
    return [_read_claude_code(path, list(lines)) for boundary, lines in stretches if not boundary]


def _text(content: Any) -> str:
    """Return a message's content as text. A block with no text is shown as its tool's name or its type."""
    if isinstance(content, list):
        return "\n".join(block.get("text") or f"[{block.get('tool_name') or block.get('type')}]" for block in content)
    return str(content or "")


def _time(value: str | float | None) -> datetime | None:
    if isinstance(value, str):
        return datetime.fromisoformat(value).astimezone(UTC)
    return datetime.fromtimestamp(value, UTC) if value else None


def _read_claude_code(path: Path, lines: list[Any]) -> Recording:
    """Read Claude Code's log, in which each block of a message is a line of its own.

    A subagent has its own context, so its lines are left out, unless the log is that subagent's own.
    """
    recording = Recording(str(path), "Claude Code")
    steps_by_message: dict[str, Step] = {}
    steps_by_call: dict[str, Step] = {}
    now = None
    is_subagent_log = all(line.get("isSidechain") for line in lines if line.get("type") == "assistant")
    for line in lines:
        from_subagent = line.get("parent_tool_use_id") or (line.get("isSidechain") and not is_subagent_log)
        if from_subagent or line.get("type") not in ("user", "assistant"):
            continue
        message = line["message"]
        if message.get("model") == "<synthetic>":
            continue
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        if line["type"] == "user":
            now = _time(line.get("timestamp")) or now
            _add_user_blocks(recording, blocks, steps_by_call)
            continue
        key = message.get("id") or str(len(steps_by_message))
        if key not in steps_by_message:
            steps_by_message[key] = Step(time=now)
            recording.steps.append(steps_by_message[key])
        step = steps_by_message[key]
        recording.model = recording.model or message.get("model")
        if usage := message.get("usage"):
            step.billed = _billed_input(usage)
            if (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
                recording.cache_seconds = 3600
        for block in blocks:
            if block["type"] == "tool_use":
                step.add_call(block["id"], block["name"], block["input"])
                steps_by_call[block["id"]] = step
            elif block["type"] == "thinking":
                step.parts.append(Thinking(text=block["thinking"]))
            elif block.get("text", "").strip():
                step.parts.append(Text(text=block["text"]))
    return recording


def _add_user_blocks(recording: Recording, blocks: list[Any], steps_by_call: dict[str, Step]) -> None:
    """Add a user message of Claude Code's. Each tool result goes to the step that made the call."""
    for block in blocks:
        if block["type"] != "tool_result":
            recording.say(_text([block]))
        elif step := steps_by_call.get(block["tool_use_id"]):
            content = block.get("content")
            step.results[block["tool_use_id"]] = _text(content)
            if isinstance(content, list) and any("tool_name" in each for each in content):
                step.changes_tools = True


def _billed_input(usage: dict[str, Any]) -> Share:
    """Convert Anthropic's usage figures, whose `input_tokens` leaves out the cached ones."""
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    total = usage["input_tokens"] + read + written
    return Share(input_tokens=total, cache_read_tokens=read, cache_write_tokens=written)


def _read_mini_swe_agent(path: Path, messages: list[Any], info: dict[str, Any]) -> Recording:
    """Read a mini-swe-agent run, whose command is a block in the text or, from version 2, a tool call.

    Its usage figures are not used, because they count reasoning that is not recorded.
    """
    recording = Recording(str(path), "mini-swe-agent", info.get("config", {}).get("model", {}).get("model_name"))
    unanswered: list[str] = []
    for message in messages:
        text = _text(message.get("content"))
        extra = message.get("extra") or {}
        if message["role"] == "system":
            recording.system += text
        elif message["role"] == "assistant":
            response = extra.get("response")
            created = response.get("created") if isinstance(response, dict) else None
            step = Step(time=_time(created))
            recording.steps.append(step)
            actions = [] if message.get("tool_calls") else _ACTION.findall(text)
            thought = _ACTION.sub("", text) if len(actions) == 1 else text
            if thought.strip():
                step.parts.append(Text(text=thought.strip()))
            if len(actions) == 1:
                step.add_call(f"call_{len(recording.steps)}", "shell", {"command": actions[0]})
            for call in message.get("tool_calls") or ():
                step.add_call(call["id"], call["function"]["name"], call["function"]["arguments"])
            unanswered = [part.id for part in step.parts if part.kind == "call"]
        elif unanswered:
            recording.steps[-1].results[unanswered.pop(0)] = text
        else:
            recording.say(text)
    return recording


def _read_atif(path: Path, trajectory: dict[str, Any]) -> Recording:
    """Read an ATIF trajectory. A result that names no call goes to the step's first unanswered one."""
    agent = trajectory["agent"]
    recording = Recording(str(path), agent["name"], agent.get("model_name"))
    recording.system = json.dumps(agent["tool_definitions"]) if agent.get("tool_definitions") else ""
    for entry in trajectory["steps"]:
        text = _text(entry.get("message"))
        if entry["source"] == "system" and not recording.steps:
            recording.system += text
        elif entry["source"] != "agent":
            recording.say(text)
        else:
            step = Step(time=_time(entry.get("timestamp")))
            recording.steps.append(step)
            recording.model = recording.model or entry.get("model_name")
            if text.strip():
                step.parts.append(Text(text=text))
            for call in entry.get("tool_calls") or ():
                step.add_call(call["tool_call_id"], call["function_name"], call["arguments"])
        unanswered = [call["tool_call_id"] for call in entry.get("tool_calls") or ()]
        for result in (entry.get("observation") or {}).get("results", ()):
            call_id = result.get("source_call_id") or next(iter(unanswered), "")
            if call_id in unanswered:
                unanswered.remove(call_id)
                recording.steps[-1].results[call_id] = _text(result.get("content"))
            else:
                recording.say(_text(result.get("content")))
    return recording


def _read_dynctx(path: Path) -> Recording:
    """Read one of our journals, ignoring its folds and summaries. A long result is whole if its file is still there."""
    recording = Recording(str(path), "dynctx")
    outputs: dict[str | None, Path] = {}
    for event in read_journal(path):
        match event:
            case events.PromptSet():
                recording.system = "\n".join(section.text for section in (*event.tools, *event.instructions))
                recording.model = event.model
            case events.UserMessage() | events.Note():
                recording.say(event.text)
            case events.Response():
                recording.steps.append(Step(list(event.parts), time=event.time))
            case events.OutputOpened():
                outputs[event.id] = path.parent / f"ctx/outputs/{event.number}.txt"
            case events.ToolResult():
                file = outputs.pop(event.id, None)
                text = event.text
                if file and file.is_file() and file.stat().st_size < 1_000_000:
                    text = file.read_text("utf-8")
                recording.steps[-1].results[event.id] = text
    return recording
