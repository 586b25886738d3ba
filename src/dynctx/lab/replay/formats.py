"""Reading the runs of Claude Code, mini-swe-agent, any agent that writes ATIF, and our own."""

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

_LARGEST, _DEEPEST = 500_000_000, 100
_ACTION = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)


def read_recordings(path: Path, warn: Callable[[str], None]) -> list[Recording]:
    """One, or for a run that compacted itself, one for each stretch."""
    try:
        recordings = [each for each in _recognised(path, _documents(path, warn)) if each.steps]
    except TooDeep as error:
        raise DynctxError(f"{path}: {error}.") from error
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise DynctxError(f"{path} is malformed: {type(error).__name__} {str(error)[:200]}") from error
    if not recordings:
        raise DynctxError(f"{path} holds no run of Claude Code, mini-swe-agent, ATIF or dynctx.")
    return recordings


def _documents(path: Path, warn: Callable[[str], None]) -> list[Any]:
    """One JSON document, or one a line."""
    text = read_text(path, _LARGEST)
    try:
        whole = shallow(json.loads, text, _DEEPEST)
        return whole if isinstance(whole, list) else [whole]
    except json.JSONDecodeError:
        documents, skipped = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            documents += [shallow(json.loads, line, _DEEPEST)] if line.strip() else []
        except json.JSONDecodeError:
            skipped.append(number)
    if skipped and len(documents) > len(skipped):
        warn(f"{path}: skipped {len(skipped)} lines that are not JSON, the first being line {skipped[0]}.")
    return documents if len(documents) > len(skipped) else []


def _recognised(path: Path, documents: list[Any]) -> list[Recording]:
    first = documents[0] if documents else {}
    if str(first.get("schema_version")).startswith("ATIF"):
        return [_atif(path, first)]
    if "messages" in first or "role" in first:
        return [_mini(path, first.get("messages", documents), first.get("info", {}))]
    if any(line.get("type") == "response" for line in documents):
        return [_journal(path)]
    stretches = groupby(documents, lambda line: line.get("subtype") == "compact_boundary")
    return [_claude(path, list(lines)) for boundary, lines in stretches if not boundary]


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text") or f"[{block.get('tool_name') or block.get('type')}]" for block in content)
    return str(content or "")


def _time(value: str | float | None) -> datetime | None:
    if isinstance(value, str):
        return datetime.fromisoformat(value).astimezone(UTC)
    return datetime.fromtimestamp(value, UTC) if value else None


def _claude(path: Path, lines: list[Any]) -> Recording:
    """Each block of a message is a line of its own. A subagent has its own context, so its lines are left out."""
    recording = Recording(str(path), "Claude Code")
    steps: dict[str, Step] = {}
    owners: dict[str, Step] = {}
    now = None
    alone = all(line.get("isSidechain") for line in lines if line.get("type") == "assistant")
    for line in lines:
        inner = line.get("parent_tool_use_id") or (line.get("isSidechain") and not alone)
        if inner or line.get("type") not in ("user", "assistant") or line["message"].get("model") == "<synthetic>":
            continue
        message = line["message"]
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        if line["type"] == "user":
            now = _time(line.get("timestamp")) or now
            for block in blocks:
                if block["type"] != "tool_result":
                    recording.say(_text([block]))
                elif step := owners.get(block["tool_use_id"]):
                    step.results[block["tool_use_id"]] = _text(inside := block.get("content"))
                    step.changes_tools |= isinstance(inside, list) and any("tool_name" in each for each in inside)
            continue
        key = message.get("id") or str(len(steps))
        if not (step := steps.get(key)):
            recording.steps.append(step := steps.setdefault(key, Step(time=now)))
        recording.model = recording.model or message.get("model")
        if usage := message.get("usage"):
            read, written = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
            total = usage["input_tokens"] + read + written
            step.billed = Share(input_tokens=total, cache_read_tokens=read, cache_write_tokens=written)
            if (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
                recording.cache_seconds = 3600
        for block in blocks:
            if block["type"] == "tool_use":
                step.add_call(block["id"], block["name"], block["input"])
                owners[block["id"]] = step
            elif block["type"] == "thinking":
                step.parts.append(Thinking(text=block["thinking"]))
            elif block.get("text", "").strip():
                step.parts.append(Text(text=block["text"]))
    return recording


def _mini(path: Path, messages: list[Any], info: dict[str, Any]) -> Recording:
    """Its command is a block in the text or, from version 2, a tool call. Its usage counts unrecorded reasoning."""
    recording = Recording(str(path), "mini-swe-agent", info.get("config", {}).get("model", {}).get("model_name"))
    unanswered: list[str] = []
    for message in messages:
        text, extra = _text(message.get("content")), message.get("extra") or {}
        if message["role"] == "system":
            recording.system += text
        elif message["role"] == "assistant":
            response = extra.get("response")
            recording.steps.append(
                step := Step(time=_time(response.get("created") if isinstance(response, dict) else None))
            )
            actions = [] if message.get("tool_calls") else _ACTION.findall(text)
            thought = _ACTION.sub("", text) if len(actions) == 1 else text
            step.parts += [Text(text=thought.strip())] * bool(thought.strip())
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


def _atif(path: Path, trajectory: dict[str, Any]) -> Recording:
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
            recording.steps.append(step := Step(time=_time(entry.get("timestamp"))))
            recording.model = recording.model or entry.get("model_name")
            step.parts += [Text(text=text)] * bool(text.strip())
            for call in entry.get("tool_calls") or ():
                step.add_call(call["tool_call_id"], call["function_name"], call["arguments"])
        unanswered = [call["tool_call_id"] for call in entry.get("tool_calls") or ()]
        for result in (entry.get("observation") or {}).get("results", ()):
            if (owner := result.get("source_call_id") or next(iter(unanswered), "")) in unanswered:
                unanswered.remove(owner)
                recording.steps[-1].results[owner] = _text(result.get("content"))
            else:
                recording.say(_text(result.get("content")))
    return recording


def _journal(path: Path) -> Recording:
    """Its folds and summaries are undone. A long result is whole again if its file is still there."""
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
                small = file and file.is_file() and file.stat().st_size < 1_000_000
                recording.steps[-1].results[event.id] = file.read_text("utf-8") if file and small else event.text
    return recording
